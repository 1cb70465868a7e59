"""Plain text: split lists, label lists and alias files."""

import csv
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from graphcap.errors import GraphcapError
from graphcap.formats.karpathy import read_karpathy
from graphcap.formats.records import ImageId, as_id, base_name, coco_id_of, split_named
from graphcap.formats.source import Input, Source


def clean_name(name: str) -> str:
    """Labels are compared in lower case, in one Unicode form, and with single spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("\0", "").lower().split())


def _rows(source: Source) -> Iterator[tuple[int, list[str]]]:
    """The cells of each line, split at commas, semicolons or tabs as spreadsheets save them."""
    for number, line in source.lines():
        if line.startswith("#"):
            continue
        delimiter = next((mark for mark in "\t;" if mark in line), ",")
        try:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise source.error(f"line {number}: {error}. Is it the right file?") from None
        if cells := [cell.strip() for cell in cells if cell.strip()]:
            yield number, cells


def _column(source: Source, what: str) -> Iterator[tuple[int, str]]:
    for number, (cell, *others) in _rows(source):
        if others:
            raise source.error(f"line {number} has several values. Give one {what} a line.")
        yield number, cell


def read_label_list(path: Input) -> set[str]:
    """One label a line."""
    source = Source.of(path)
    if labels := {clean_name(label) for _, label in _column(source, "label")}:
        return labels
    raise source.error("the file is empty. Give one label a line.")


def read_aliases(path: Input) -> dict[str, str]:
    """Lines of names that mean the same, the one to use first: `couch,sofa,settee`."""
    source = Source.of(path)
    aliases: dict[str, str] = {}
    for _, cells in _rows(source):
        first, *others = map(clean_name, cells)
        aliases.update(dict.fromkeys(others, aliases.get(first, first)))
    if not aliases:
        raise source.error("no line has two names. Write lines such as 'couch,sofa'.")
    return aliases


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
    for number, cell in _column(source, "image id"):
        if re.fullmatch(r"\d+\.0+", cell):  # A spreadsheet's spelling of a whole number.
            cell = cell.partition(".")[0]
        elif re.fullmatch(r"\d[\d.' \xa0\u202f]*(e\+?\d+)?", cell, re.I) and not cell.isdecimal():
            raise source.error(f"line {number}: '{cell}' is no image id. Write it in plain digits.")
        coco_id = coco_id_of(cell)
        yield as_id(base_name(cell)) if coco_id is None else coco_id
