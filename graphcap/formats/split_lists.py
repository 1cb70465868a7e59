"""Which images are in which split, as plain lists or in a Karpathy file."""

import re
from collections.abc import Iterator
from pathlib import Path

from graphcap.errors import GraphcapError
from graphcap.formats.karpathy import read_karpathy
from graphcap.formats.lists import read_column
from graphcap.formats.records import ImageId, as_id, base_name, coco_id_of, split_named
from graphcap.formats.source import Source


def read_splits(path: str | Path) -> dict[ImageId, str]:
    """Each image's split, from a Karpathy file or a folder of train.txt, val.txt and test.txt."""
    path = Path(path)
    if path.is_dir() or path.suffix.lower() == ".txt":
        files = sorted(path.glob("*.[tT][xX][tT]")) if path.is_dir() else [path]
        named = [(file, split) for file in files if (split := split_named(file.stem))]
        listed = [(key, split) for file, split in named for key in _image_ids(Source.of(file))]
    else:
        listed = [(record.image_id, str(record.split)) for record in read_karpathy(path)]
    if not listed:
        raise GraphcapError(f"{path} lists no image. Give train.txt, val.txt and test.txt.")
    splits: dict[ImageId, str] = {}
    for key, split in listed:
        if splits.setdefault(key, split) != split:
            raise GraphcapError(f"{path}: image {key} is in {splits[key]} and {split}. Keep one.")
    return splits


def _image_ids(source: Source) -> Iterator[ImageId]:
    for number, cell in read_column(source, "image id"):
        if re.fullmatch(r"\d+\.0+", cell):  # A spreadsheet's spelling of a whole number.
            cell = cell.partition(".")[0]
        elif re.fullmatch(r"\d[\d.' \xa0\u202f]*(e\+?\d+)?", cell, re.I) and not cell.isdecimal():
            raise source.error(f"line {number}: '{cell}' is no image id. Write it in plain digits.")
        coco_id = coco_id_of(cell)
        yield as_id(base_name(cell)) if coco_id is None else coco_id
