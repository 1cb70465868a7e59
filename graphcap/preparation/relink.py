"""`relink`: tells a store where its photos have gone."""

import os
from pathlib import Path

from graphcap.data.moved_photos import write_photos
from graphcap.data.store import Store
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.outputs import sole_writer
from graphcap.runtime.results import AttributeDict
from graphcap.vision.finder import PhotoFinder


class RelinkResult(AttributeDict):
    found: int
    missing: list[str]
    """The photos that are neither in the folder nor where they were."""


def relink(data: str | Path, images: str | Path) -> RelinkResult:
    """Finds a store's photos in the folder `images`, by name, and saves their new paths.

    Nothing else in the store changes, so its runs and ablations carry on.
    """
    before = Store(data).photos
    if not (known := sorted(set(filter(None, before)))):
        raise GraphcapError(
            f"{data} has no photos. Add them with `graphcap prepare --graphs {data} --images "
            f"{images} --out NEW`."
        )
    finder, top = PhotoFinder(Path(images)), os.path.commonpath([Path(p).parent for p in known])
    names = {photo: Path(photo).relative_to(top).as_posix() for photo in known}
    found = {photo: str(path) for photo in known if (path := finder.find(names[photo]))}
    if not found:
        raise GraphcapError(
            f"{images} has none of the photos of {data}, such as {names[known[0]]}. Give the "
            "folder that holds them."
        )
    if len(set(found.values())) < len(found):
        raise GraphcapError(
            f"Photos of {data} share a name, and {images} does not tell them apart. Give the "
            f"folder that was {top}, with its subfolders."
        )
    with sole_writer(Path(data)):
        write_photos(Path(data), [photo and found.get(photo, photo) for photo in before])
    missing = [photo for photo in known if photo not in found and not Path(photo).is_file()]
    return RelinkResult(found=len(found), missing=missing)
