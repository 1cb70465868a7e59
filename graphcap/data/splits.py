"""Gives each image one split."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b
from pathlib import Path

from pydantic import Field

from graphcap.data.joining import Key, Part
from graphcap.errors import GraphcapError
from graphcap.formats.records import COCO, SPLITS, ImageId, base_name
from graphcap.formats.split_lists import read_splits
from graphcap.settings import Settings

Images = Mapping[Key, Sequence[Part]]


class SplitConfig(Settings):
    """The seeded split. With under 90% of these sizes in all, val and test shrink in proportion."""

    seeded: bool = False
    """Make one even where the files bring their own. `--splits` still comes first."""
    seed: int = 0
    train: int = Field(default=90_000, ge=1)
    val: int = Field(default=5_000, ge=0)
    test: int = Field(default=5_000, ge=0)


def assign_splits(
    images: Images,
    given: Sequence[Path],
    inputs: Sequence[Path],
    config: SplitConfig,
    tally: Counter[str],
) -> tuple[dict[Key, str], str]:
    """The split of each image that has one, and a line on where the splits came from.

    The first of: `given`; the captions' own; `splits/` beside `inputs`; the graphs' own; a seeded
    one. An image that several lists claim is held out rather than trained on.
    """
    if given:
        claims = []
        for path in given:
            if not (listed := _listed(images, path)):
                raise GraphcapError(f"{path} lists none of the images. Give the data's own splits.")
            claims += listed
        return _settle(claims, tally), f"from {', '.join(map(str, given))}"
    if not config.seeded:
        carried = [(key, part) for key, parts in images.items() for part in parts if part.split]
        if claims := [(key, str(part.split)) for key, part in carried if part.has_captions]:
            return _settle(claims, tally), "as the caption files give them"
        folders = dict.fromkeys(path.parent / "splits" for path in inputs)
        beside = {folder: _listed(images, folder) for folder in folders if folder.is_dir()}
        if claims := [claim for listed in beside.values() for claim in listed]:
            used = ", ".join(str(folder) for folder in beside if beside[folder])
            return _settle(claims, tally), f"from the folder {used}, beside the input"
        if claims := [(key, str(part.split)) for key, part in carried]:
            return _settle(claims, tally), "as the graph files give them"
    return _seeded(images, config), f"drawn with seed {config.seed}"


def _listed(images: Images, path: Path) -> list[tuple[Key, str]]:
    """A list's numbers may be COCO's or another source's. The reading that fits best is taken."""
    splits = read_splits(path)
    readings: dict[str, list[tuple[Key, str]]] = {"identity": []}

    def claim(reading: str, key: Key, name: ImageId) -> None:
        if name in splits:
            readings.setdefault(reading, []).append((key, splits[name]))

    for key, parts in images.items():
        if key[0] == COCO or (path.is_dir() and (COCO, key[1]) not in images):
            claim("identity", key, key[1])
        for part in parts:
            if path.is_dir():  # A Karpathy file's numbers are always COCO's.
                claim(part.source, key, part.image_id)
            if part.file_name:
                claim("file name", key, base_name(part.file_name))
                claim("file stem", key, base_name(part.file_name).rpartition(".")[0])
    return max(readings.values(), key=lambda claims: len({key for key, _ in claims}))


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
    # A hash of the identity keeps the split the same for any order of files and records.
    order = sorted(keys, key=lambda key: blake2b(f"{config.seed} {key}".encode()).digest())
    total = config.train + config.val + config.test
    val, test = config.val, config.test
    if len(order) < 0.9 * total:
        least = 1 if len(order) > 2 else 0
        val, test = (max(least, round(n * len(order) / total)) if n else 0 for n in (val, test))
    names = ["test"] * test + ["val"] * val + ["train"] * len(order)
    return dict(zip(order, names, strict=False))
