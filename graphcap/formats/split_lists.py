"""Which images are in which split: plain lists, or a table with a column of splits."""

import re
from collections.abc import Iterator
from pathlib import Path

from graphcap.formats.columns import Columns
from graphcap.formats.entries import ask_for_columns, find_layout, read_entries
from graphcap.formats.file_names import is_photo_name, without_caption_number
from graphcap.formats.lists import read_rows
from graphcap.formats.records import split_in_name, split_named, written_id
from graphcap.formats.source import Source
from graphcap.formats.tables import open_table
from graphcap.runtime.errors import GraphcapError

LIST_SUFFIXES = (".txt", ".csv", ".tsv", ".lst", ".list")


def lists_in(path: Path) -> dict[Path, str | None]:
    """The lists in a folder, or this one, each with the split that its name gives."""
    files = sorted(path.glob("[!.]*")) if path.is_dir() else [Source.of(path).path]
    lists = {f: split_in_name(f.stem) for f in files if f.suffix.lower() in LIST_SUFFIXES}
    return {file: split for file, split in lists.items() if not (split and _is_class_list(file))}


def _is_class_list(file: Path) -> bool:
    """Pascal VOC has a `dog_train.txt` beside `train.txt`, which says where there are dogs."""
    whole = file.with_stem(file.stem.rpartition("_")[2])
    if whole == file or not whole.exists():
        return False
    return all(re.fullmatch(r"\S+ +(-1|0|1)", line) for _, line in Source(file).lines())


def read_splits(path: str | Path, columns: Columns | None = None) -> dict[str, str]:
    """The split of each id or file name, as written, in a file or a folder of lists."""
    splits: dict[str, str] = {}
    for entry, split in _claims(Path(path), columns or Columns()):
        if splits.setdefault(entry, split) != split:
            raise GraphcapError(
                f"{path}: image {entry} is in {splits[entry]} and {split}. Keep one."
            )
    return splits


def _claims(path: Path, columns: Columns) -> Iterator[tuple[str, str]]:
    lists = {file: split for file, split in lists_in(path).items() if split}
    if not (lists or path.is_dir()):
        yield from _from_table(Source.of(path), columns)
    for file, split in lists.items():
        if not (entries := list(_entries(Source.of(file), columns))):
            raise GraphcapError(f"{file} lists no image. Fill it, or remove it.")
        yield from ((entry, split) for entry in entries)


def _from_table(source: Source, columns: Columns) -> Iterator[tuple[str, str]]:
    """Of rows with an image and its split, or of `{"train": [ids], ...}`."""
    if source.json_opening == "{" and any(map(split_named, source.document)):
        for key, ids in source.document.items():
            if split := split_named(key):
                yield from ((str(n), split) for n in source.convert(ids, list[int | str], key))
    elif (table := open_table(source, columns)) and (layout := find_layout(table, columns)).split:
        if not layout.has_images:
            raise ask_for_columns(table, "image")
        for entry in read_entries(table, layout._replace(captions=[], graph=None)):
            if entry.split:
                yield str(entry.file_name or entry.image_id), entry.split


def _entries(source: Source, columns: Columns) -> Iterator[str]:
    """Of a line with several values, the photo's name, as in `images/1.jpg xml/1.xml`."""
    for place, (number, cells) in enumerate(read_rows(source)):
        if place == 0 and all(columns.knows(cell) and not re.search(r"\d", cell) for cell in cells):
            continue  # A header.
        words = cells[0].split()
        starts = (" ".join(words[:count]) for count in range(1, len(words) + 1))
        if name := next(filter(is_photo_name, (*starts, *cells[1:])), None):
            yield without_caption_number(name)
        elif cells[1:]:
            raise source.error(f"line {number} has several values. Give one image id a line.")
        else:
            try:
                yield written_id(cells[0])
            except GraphcapError as error:
                raise source.error(f"line {number}: {error}") from None
