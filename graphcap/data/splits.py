"""Gives each image one split."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace
from pydantic import Field

from graphcap.data.grouping import Images, Key, Part
from graphcap.data.identity import Catalog
from graphcap.formats.file_names import coco_id_of, is_photo_name
from graphcap.formats.karpathy import read_karpathy
from graphcap.formats.records import COCO, ITEM, SPLITS, VISUAL_GENOME, as_id, image_of_item
from graphcap.formats.source import Source
from graphcap.formats.split_lists import lists_in, read_splits
from graphcap.runtime.errors import GraphcapError, some
from graphcap.runtime.settings import Settings


class SplitConfig(Settings):
    """The seeded split. With under 90% of these sizes in all, val and test shrink in proportion."""

    seeded: bool = False
    """Make one even where the files bring their own. `--splits` still comes first."""
    seed: int = 0
    """Of the seeded split."""
    train: int = Field(default=90_000, ge=1)
    """With under 90% of these three sizes in all, val and test shrink in proportion."""
    val: int = Field(default=5_000, ge=0)
    """Images in it."""
    test: int = Field(default=5_000, ge=0)
    """Images in it."""


class _Listing(NamedTuple):
    """What a folder of lists or a Karpathy file says. An entry's key is None if it is absent."""

    path: Path
    entries: list[tuple[str, Key | None, str]]

    def claims(self, images: Container[Key]) -> list[tuple[Key, str]]:
        return [(key, split) for _, key, split in self.entries if key and key in images]


def assign_splits(
    images: Images,
    read: Images,
    given: Sequence[Path],
    inputs: Sequence[Path],
    config: SplitConfig,
    tally: Counter[str],
) -> tuple[dict[Key, str], str]:
    """The split of each of `images` that has one, and a line on where the splits came from.

    The first of: `given`; the captions' own; `splits/` beside `inputs`; the graphs' own; a seeded
    one. An image that several lists claim is held out rather than trained on. Lists may name any
    image that was `read`.
    """
    has_own = not (given or config.seeded) and any(p.split for g in images.values() for p in g)
    if not has_own and (wholes := _whole_images(read)):  # The regions of one image stay together.
        owner = {key: ("whole", part.image_id) for key, part in wholes.items()}
        every = {owner.get(k, k): (wholes[k],) if k in wholes else read[k] for k in read}
        kept = {owner.get(key, key): every[owner.get(key, key)] for key in images}
        drawn, origin = assign_splits(kept, every, given, inputs, config, tally)
        return {k: drawn[owner.get(k, k)] for k in images if owner.get(k, k) in drawn}, origin
    catalog = Catalog(read)
    if given:
        listings = [_read_listing(path, catalog, near=()) for path in given]
        for listing in listings:
            _refuse_unmatched([listing], images, "Give the data's own splits.")
        splits = _from_listings(listings, images, tally)
        # Training images that are held out as well are counted, and leak nothing.
        training = {split for one in listings for _, split in one.claims(images)} & {"train"}
        _refuse_empty_splits(listings, {*splits.values(), *training}, "Give the data's own splits.")
        _refuse_unread_lists(listings, catalog, splits)
        return splits, f"from {', '.join(map(str, given))}"
    if config.seeded:
        return _seeded(images, config), f"drawn with seed {config.seed}"

    carried = [(key, part) for key, parts in images.items() for part in parts if part.split]
    if captioned := [(key, part) for key, part in carried if part.has_captions]:
        splits = _settle(((key, str(part.split)) for key, part in captioned), tally)
        is_complete = not any(part.has_objects for _, part in captioned)  # Karpathy's, no store.
        _train_on_the_rest(splits, images, tally, only_other_files=is_complete)
        return splits, "as the caption files give them"

    cure = "Give other lists as --splits, or draw a split with --set splits.seeded=true."
    listings = _listings_beside(inputs, catalog)
    if used := [listing for listing in listings if listing.claims(images)]:
        found = {split for listing in used for _, split in listing.claims(read)}
        _refuse_empty_splits(used, found, cure)
        splits = _from_listings(used, images, tally)
        _refuse_unread_lists(used, catalog, {key for one in used for key, _ in one.claims(read)})
        _train_on_the_rest(splits, images, tally, only_other_files=True)
        folders = ", ".join(str(listing.path) for listing in used)
        return splits, f"from the folder {folders}, beside the input"
    if carried:
        splits = _settle(((key, str(part.split)) for key, part in carried), tally)
        _train_on_the_rest(splits, images, tally, only_other_files=False)
        return splits, "as the graph files give them"
    _refuse_unmatched(listings, images, cure)
    return _seeded(images, config), f"drawn with seed {config.seed}"


def _whole_images(images: Images) -> dict[Key, Part]:
    """For each item that is part of an image, a stand-in for that image."""
    wholes = {}
    for key, (part, *_) in images.items():
        if key[0] == ITEM and part.file_name:
            image = image_of_item(part.file_name)
            name = image if is_photo_name(image) else f"{image}.jpg"
            wholes[key] = replace(
                part, image_id=as_id(image), coco_id=coco_id_of(name), file_name=name
            )
    return wholes


def _listings_beside(inputs: Sequence[Path], catalog: Catalog[Key]) -> list[_Listing]:
    origins = {part.origin for parts in catalog.images.values() for part in parts}
    listings = []
    for folder in dict.fromkeys(path.parent / "splits" for path in inputs):
        if folder.is_dir() and lists_in(folder):
            beside = tuple(str(path) for path in inputs if path.parent == folder.parent)
            near = {origin for origin in origins if origin.startswith(beside)}
            listings.append(_read_listing(folder, catalog, near))
    return listings


def _read_listing(path: Path, catalog: Catalog[Key], near: Container[str]) -> _Listing:
    source = None if path.is_dir() else Source.of(path)
    if source and source.json_opening == "{" and "images" in source.document:
        entries = [
            (
                str(image.image_id),
                catalog.find(image.file_name, image.coco_id, path),
                str(image.split),
            )
            for image in read_karpathy(source)
        ]
    else:
        splits = read_splits(path)
        keys = catalog.resolve(splits, path, near=near)
        entries = [(entry, keys.get(entry), split) for entry, split in splits.items()]
    return _Listing(path, entries)


def _from_listings(listings: list[_Listing], images: Images, tally: Counter[str]) -> dict[Key, str]:
    absent = {
        key or entry for one in listings for entry, key, _ in one.entries if key not in images
    }
    tally["images absent: listed in a split, but not in the data"] += len(absent)
    return _settle((claim for listing in listings for claim in listing.claims(images)), tally)


def _refuse_unmatched(listings: list[_Listing], images: Images, cure: str) -> None:
    for listing in listings:
        if not listing.entries:
            raise GraphcapError(
                f"{listing.path} lists no image. Name the lists train.txt, val.txt and test.txt."
            )
        if not listing.claims(images):
            raise GraphcapError(
                f"{listing.path} lists none of the images: it has {listing.entries[0][0]}, and "
                f"they are like {next(iter(images.values()))[0]}. {cure}"
            )


def _refuse_empty_splits(listings: list[_Listing], filled: set[str], cure: str) -> None:
    for listing in listings:
        for split in sorted(set(SPLITS) - filled):
            if entries := [entry for entry, _, own in listing.entries if own == split]:
                raise GraphcapError(
                    f"{listing.path}: the {split} split would be empty, since its images "
                    f"({some(entries)}) are absent or held out in another split. {cure}"
                )


def _refuse_unread_lists(
    listings: list[_Listing], catalog: Catalog[Key], placed: Container[Key]
) -> None:
    """A file whose name gives no split may be a note, but must not list the images left over."""
    folders = [listing.path for listing in listings if listing.path.is_dir()]
    for file in (f for folder in folders for f, split in lists_in(folder).items() if not split):
        entries = set(file.read_text("utf-8-sig", errors="replace").splitlines()) - {""}
        keys = catalog.resolve(entries, file).values()
        if sum(key not in placed for key in keys) > len(entries) / 2:
            raise GraphcapError(
                f"{file} lists images, but its name gives no single split. Name it train.txt, "
                "val.txt or test.txt, or move it away."
            )


def _train_on_the_rest(
    splits: dict[Key, str], images: Images, tally: Counter[str], *, only_other_files: bool
) -> None:
    """Adds images to `splits`, which leaves its val and test images as they were given.

    With `only_other_files`, an image stays out if the splits cover others from all of its files.
    """
    covered = {part.origin for key in splits for part in images[key]} if only_other_files else set()
    for key, parts in images.items():
        if key not in splits and any(part.origin not in covered for part in parts):
            splits[key] = "train"
            tally["images added to train: their files give no split"] += 1


def _settle(claims: Iterable[tuple[Key, str]], tally: Counter[str]) -> dict[Key, str]:
    splits: dict[Key, str] = {}
    disputed = set()
    for key, split in claims:
        if splits.setdefault(key, split) != split:
            disputed.add(key)
            splits[key] = max(splits[key], split, key=SPLITS.index)
    tally["images held out: listed in several splits"] += len(disputed)
    return splits


def _seeded(keys: Iterable[Key], config: SplitConfig) -> dict[Key, str]:
    def draw(key: Key) -> bytes:
        """A hash keeps the split the same for any order of files and records."""
        # A number draws alike whether or not the files tell that it is COCO's.
        source = COCO if isinstance(key[1], int) and key[0] != VISUAL_GENOME else key[0]
        return blake2b(f"{config.seed} {(source, key[1])}".encode()).digest()

    order = sorted(keys, key=draw)
    total = config.train + config.val + config.test
    val, test = config.val, config.test
    if len(order) < 0.9 * total:
        least = 1 if len(order) > 2 else 0
        val, test = (max(least, round(n * len(order) / total)) if n else 0 for n in (val, test))
    names = ["test"] * test + ["val"] * val + ["train"] * len(order)
    return dict(zip(order, names, strict=False))
