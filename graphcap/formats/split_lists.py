"""Which images are in which split, as plain lists."""

import re
from collections.abc import Iterator
from pathlib import Path

from graphcap.formats.lists import read_column
from graphcap.formats.records import split_named
from graphcap.formats.source import Source
from graphcap.runtime.errors import GraphcapError

LIST_SUFFIXES = (".txt", ".csv", ".tsv", ".lst", ".list")


def lists_in(path: Path) -> dict[Path, str | None]:
    """The lists in a folder, or this one, each with the split that its name gives."""
    files = sorted(path.glob("[!.]*")) if path.is_dir() else [Source.of(path).path]
    lists = {f: _split_of(f) for f in files if f.suffix.lower() in LIST_SUFFIXES}
    return {file: split for file, split in lists.items() if not (split and _is_class_list(file))}


def _split_of(file: Path) -> str | None:
    """As in `val2017.txt`, `coco_test.txt` or `Flickr_8k.devImages.txt`."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", file.stem)
    splits = set(filter(None, map(split_named, words)))
    if splits == {"test", "val"} and "dev" in words:  # COCO's test-dev.
        return "test"
    return splits.pop() if len(splits) == 1 else None


def _is_class_list(file: Path) -> bool:
    """Pascal VOC has a `dog_train.txt` beside `train.txt`, which says where there are dogs."""
    whole = file.with_stem(file.stem.rpartition("_")[2])
    if whole == file or not whole.exists():
        return False
    return all(re.fullmatch(r"\S+ +(-1|0|1)", line) for _, line in Source(file).lines())


def read_splits(path: str | Path) -> dict[str, str]:
    """The split of each id or file name, as written, in a list or a folder of lists."""
    splits: dict[str, str] = {}
    for file, split in lists_in(Path(path)).items():
        if split is None:
            continue
        if not (entries := list(_entries(Source.of(file)))):
            raise GraphcapError(f"{file} lists no image. Fill it, or remove it.")
        for entry in entries:
            if splits.setdefault(entry, split) != split:
                raise GraphcapError(
                    f"{path}: image {entry} is in {splits[entry]} and {split}. Keep one."
                )
    return splits


def _entries(source: Source) -> Iterator[str]:
    for number, cell in read_column(source, "image id"):
        if cell.isdecimal() or re.fullmatch(r"\d+\.0+", cell):  # Or as a spreadsheet spells it.
            cell = cell.partition(".")[0]
        elif re.fullmatch(r"\d[\d.' \xa0\u202f]*(e\+?\d+)?", cell, re.I):
            raise source.error(f"line {number}: '{cell}' is no image id. Write it in plain digits.")
        yield cell
