"""Which of the joined images go into the store."""

from collections.abc import Callable, Sequence
from pathlib import Path

from graphcap.data.joining import Join, Key, Part
from graphcap.errors import GraphcapError, some
from graphcap.formats.records import COCO
from graphcap.vision.finder import PhotoFinder


def photo_of(key: Key, parts: Sequence[Part], finder: PhotoFinder) -> Path | None:
    names = [part.file_name for part in parts if part.file_name]
    names += [f"{key[1]:012}.jpg"] if key[0] == COCO and isinstance(key[1], int) else []
    found = next(filter(None, map(finder.find, names)), None) if finder.paths else None
    return found or next((Path(part.photo) for part in parts if part.photo), None)


def select_images(
    join: Join, keep: str, finder: PhotoFinder, joins_captions: bool
) -> dict[Key, tuple[Part, ...]]:
    """Refuses a join that matches nothing."""
    images, tally = join.images, join.context.tally
    files = some(name for name, _ in join.files)

    def having(test: Callable[[Part], bool]) -> set[Key]:
        return {key for key, parts in images.items() if any(map(test, parts))}

    def only(keys: set[Key], reason: str, cure: str) -> dict[Key, tuple[Part, ...]]:
        if not (kept := {key: parts for key, parts in images.items() if key in keys}):
            raise GraphcapError(f"{files}: every image has {reason}. {cure}")
        tally[f"images dropped: {reason}"] += len(images) - len(kept)
        return kept

    if not images:
        raise GraphcapError(f"{files}: there is no image in there. Download or write it again.")
    by_id = (
        "Files are joined on the COCO id, which for Visual Genome and GQA comes from "
        "image_data.json beside them, or else on the file name. Give files of the same images."
    )
    graphs, regions = having(lambda part: part.has_objects), having(lambda part: part.has_regions)
    labelled = having(lambda part: part.has_objects and not part.has_regions)
    if regions and labelled and not regions & labelled and not join.stores:
        only(set(), "features or a graph, but not both", by_id)
    if regions and not join.stores:
        images = only(regions, "no region features", by_id)
    if graphs and joins_captions:
        captioned = having(lambda part: part.has_captions)
        if not graphs & captioned:
            only(set(), "a graph or captions, but not both", by_id)
        images = only(graphs, "captions, but no graph", by_id)
        if keep != "all":
            images = only(captioned, "a graph, but no captions", by_id)
    if keep == "relations":
        related = having(lambda part: part.has_relations)
        images = only(related, "no annotated relations", "Give a file with relations.")
    if finder.paths or keep == "photos":
        found = {key for key, parts in images.items() if photo_of(key, parts, finder)}
        if keep == "photos" or not graphs or not found:
            cure = "Photos match by file name. Give the folder that holds them as --images."
            images = only(found, "no photo", cure)
    return images
