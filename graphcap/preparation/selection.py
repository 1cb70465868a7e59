"""Which of the joined images go into the store."""

from collections.abc import Callable, Sequence
from pathlib import Path

from graphcap.data.grouping import Images, Key, Part, longest_name
from graphcap.data.identity import undecided
from graphcap.data.joining import Join
from graphcap.formats.file_names import (
    NameIndex,
    coco_id_of,
    normal_path,
    paths_match,
    unescape_path,
)
from graphcap.formats.records import BARE, COCO
from graphcap.preparation.config import PrepareConfig
from graphcap.runtime.errors import GraphcapError, some
from graphcap.vision.finder import PhotoFinder

_Claims = dict[Path, list[tuple[str, Key]]]
"""For each photo, the images that found it, with the name that each found it by."""


def find_photos(images: Images, finder: PhotoFinder) -> dict[Key, Path]:
    """The photo of each image that has one: from the folder, or else where its store had it."""
    claims: _Claims = {}
    for key, parts in images.items() if finder.paths else ():
        for name in _photo_names(key, parts):
            if path := finder.find(name):
                claims.setdefault(path, []).append((name, key))
                break
    photos = {
        key: Path(unescape_path(part.photo))
        for key, parts in images.items()
        for part in reversed(parts)
        if part.photo
    }
    for path, claimants in _in_their_own_folders(claims, finder).items():
        keys = [key for _, key in claimants]
        closest = NameIndex(claimants).find(str(path)) if keys[1:] else keys
        if len(closest) != 1:
            rivals = (images[key][0] for key in closest or keys)
            raise undecided(path, rivals, "Give --images the folders that the names have.")
        photos[closest[0]] = path
    return photos


def _in_their_own_folders(claims: _Claims, finder: PhotoFinder) -> _Claims:
    """If the folder of photos is the `cats` of some `cats/1.jpg`, it has no `dogs/2.jpg`."""
    above = {
        name: paths_match(name, str(path))
        for path, claimants in claims.items()
        for name, _ in claimants
        if normal_path(name).count("/") > finder.names[path].count("/")
    }
    if not any(above.values()):
        return claims
    kept = {path: [c for c in own if above.get(c[0], True)] for path, own in claims.items()}
    return {path: claimants for path, claimants in kept.items() if claimants}


def _photo_names(key: Key, parts: Sequence[Part]) -> list[str]:
    source, image_id = key
    if source not in (COCO, BARE):
        return [str(longest_name(parts))]
    names = list(dict.fromkeys(part.file_name for part in parts if part.file_name))
    if isinstance(image_id, int) and all(coco_id_of(name) is None for name in names):
        names.append(f"{image_id:012}.jpg")
    return [*names, str(image_id)] if source == BARE else names


def select_images(
    join: Join, config: PrepareConfig, finder: PhotoFinder, joins_captions: bool
) -> tuple[Images, dict[Key, Path]]:
    """The images, and their photos. Refuses a join that matches nothing."""
    images, tally, keep = join.images, join.context.tally, config.keep
    files = some(name for name, _ in join.files)

    def having(test: Callable[[Part], bool]) -> set[Key]:
        return {key for key, parts in images.items() if any(map(test, parts))}

    def only(keys: set[Key], reason: str, cure: str) -> Images:
        if not (kept := {key: parts for key, parts in images.items() if key in keys}):
            raise GraphcapError(f"{files}: every image has {reason}. {cure}")
        tally[f"images dropped: {reason}"] += len(images) - len(kept)
        return kept

    if not images:
        raise GraphcapError(f"{files}: there is no image in there. Download or write it again.")
    examples = {part.origin: part for parts in reversed(images.values()) for part in parts}
    by_id = (
        f"They are like {some(examples.values())}. Files join on the COCO id or else on the file "
        "name, and on their own ids only if one has no names. Give files of the same images. "
        "Visual Genome's images get their COCO ids from --graphs image_data.json."
    )
    graphs, regions = having(lambda part: part.has_objects), having(lambda part: part.has_regions)
    labelled = having(lambda part: part.has_objects and not part.has_regions)
    if regions and labelled and not regions & labelled and not join.stores:
        only(set(), "features or a graph, but not both", by_id)
    captioned, parses = having(lambda part: part.has_captions), config.parse.graphs
    if parses and not captioned:
        only(set(), "no caption to parse", "Give --captions.")
    if regions and not join.stores:
        images = only(regions, "no region features", by_id)
    if graphs and joins_captions:
        if not graphs & captioned:
            only(set(), "a graph or captions, but not both", by_id)
        if not parses:
            images = only(graphs, "captions, but no graph", by_id)
        if keep != "all":
            images = only(captioned, "a graph, but no captions", by_id)
    if keep == "relations":
        related = having(lambda part: part.has_relations)
        images = only(related, "no annotated relations", "Give a file with relations.")
    photos = find_photos(images, finder)
    if (finder.paths and not (graphs and photos)) or keep == "photos":
        cure = "Photos match by file name. Give the folder that holds them as --images."
        images = only(set(photos), "no photo", cure)
    elif finder.paths:
        tally["photos missing: not found under --images"] += len(images) - len(photos)
    return images, photos
