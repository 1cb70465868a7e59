"""CSV, TSV and their kin: finds the separator and the header, and splits the rows."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from graphcap.formats.columns import Columns
from graphcap.formats.file_names import is_photo_name
from graphcap.formats.source import Source

_SEPARATORS = "\t|;,"
_SAMPLE_ROWS, _TITLE_ROWS, _LINES_IN_A_ROW = 200, 20, 100


class Line(NamedTuple):
    """A row, by the number of its first line. `text` is that line, if no cell is in quotes."""

    number: int
    cells: list[str]
    text: str | None


class Delimited(NamedTuple):
    separator: str
    header: list[str] | None
    rows: Iterator[Line]


def read_delimited(source: Source, columns: Columns) -> Delimited | None:
    """None if this is no table. Titles above the header and `#` comments are passed over."""
    with source.open() as file:
        lines = file.read().split("\n")
    samples = {mark: list(islice(_rows(lines, mark), _SAMPLE_ROWS)) for mark in _SEPARATORS + " "}

    def table(mark: str, start: int, *, has_header: bool) -> Delimited:
        header = samples[mark][start - 1].cells if has_header else None
        return Delimited(mark, header, islice(_rows(lines, mark), start, None))

    for mark in _SEPARATORS:
        for place, row in enumerate(samples[mark][:_TITLE_ROWS]):
            if columns.is_header(row.cells) and not _has_photo(row.cells):
                return table(mark, place + 1, has_header=True)
    alone = [row.cells[0] for row in samples["\t"] if len(row.cells) == 1]
    if len(alone) == len(samples["\t"]) and any(map(is_graph, alone[:2])):
        rows = islice(_rows(lines, "\t"), int(columns.knows(alone[0])), None)
        return Delimited("\t", ["graph"], rows)
    for is_data in (_has_photo, _has_id_and_text):
        for mark, sample in samples.items():
            fits = [
                is_data(row.cells) and (mark != " " or _is_long_id(row.cells[0])) for row in sample
            ]
            start = fits.index(True) if True in fits[:_TITLE_ROWS] else None
            if start is not None and sum(fits) > (len(fits) - start) * 0.6:
                above = sample[start - 1].cells if start and mark != " " else []
                return table(mark, start, has_header=len(above) > 1 and all(above[1:]))
    return None


def is_graph(cell: str) -> bool:
    return re.match(r"\([^()]*(\)\s*([,;(]|\.?$)|\(|$)", cell) is not None


def _is_id(cell: str) -> bool:
    return is_photo_name(cell) or re.fullmatch(r"[^\s\d]*\d\S*|https?://\S+", cell) is not None


def _is_long_id(cell: str) -> bool:
    """Unlike the start of the sentence "2 dogs play"."""
    return len(cell) > 2 and _is_id(cell)


def _has_photo(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and any(map(is_photo_name, cells))


def _has_id_and_text(cells: Sequence[str]) -> bool:
    words = [len(cell.split()) for cell in cells]
    has_id = any(map(_is_id, cells)) and (max(words) > 1 or not cells[-1].isascii())
    is_keyed = cells[0].isdecimal() or has_id or (words[0] == 1 and max(words) > 2)
    return len(cells) > 1 and (is_keyed or any(map(is_graph, cells)))


def _rows(lines: list[str], separator: str) -> Iterator[Line]:
    place = 0
    while place < len(lines):
        row, count = _row(lines, place, separator)
        place += count
        is_comment = re.match(r"#(\s|\D*$)", row.text or "") and not _has_photo(row.cells)
        if any(row.cells) and not is_comment:
            yield row


def _row(lines: list[str], place: int, separator: str) -> tuple[Line, int]:
    """A row and how many lines it takes. Flickr's files have stray quotes, which are just text."""
    line = lines[place]
    if separator == " ":
        return Line(place + 1, re.split(r":?\s+", line.strip(), maxsplit=1), line), 1
    plain = [cell.strip() for cell in line.split(separator)]
    if '"' in line:
        # Only the lax reader takes the spaces that people type after a closing quote.
        is_padded = re.fullmatch(rf'([^"]*"[^"]*" *({re.escape(separator)}|$))++[^"]*', line)
        own = _lines_of_row(lines, place, separator)
        reader = csv.reader(own, delimiter=separator, skipinitialspace=True, strict=not is_padded)
        with suppress(csv.Error):
            cells = [cell.strip() for cell in next(reader)]
            if cells != plain or reader.line_num > 1:
                return Line(place + 1, cells, None), reader.line_num
    return Line(place + 1, plain, line), 1


def _lines_of_row(lines: list[str], first: int, separator: str) -> Iterator[str]:
    """A line and those that may continue it, up to one that evidently starts a row."""
    starts_row = _is_id if separator == "\t" else is_photo_name
    for place in range(first, min(first + _LINES_IN_A_ROW, len(lines))):
        start, found, _ = lines[place].partition(separator)
        if place > first and found and '"' not in start and starts_row(start):
            return
        yield lines[place] + "\n"
