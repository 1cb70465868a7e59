"""Any table as rows of named cells: delimited text, Parquet, JSON Lines, and plain JSON."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from graphcap.formats.columns import USUAL, Columns, plain_name
from graphcap.formats.delimited import Delimited, Line, read_delimited
from graphcap.formats.file_names import is_photo_name
from graphcap.formats.records import split_named
from graphcap.formats.source import Source

Row = tuple[int, Mapping[str, Any]]
"""Its line or its place in the file, and its cells."""

_SAMPLE_ROWS = 1000


class Table:
    """`rows` can be gone through once. `sample` has the cells of the first of them.

    A table without a header has the columns "1", "2" and so on. `unit` is what rows are counted in.
    """

    def __init__(self, source: Source, rows: Iterable[Row], unit: str = "record") -> None:
        remaining = iter(rows)
        first = list(islice(remaining, _SAMPLE_ROWS))
        self.source, self.rows, self.unit = source, chain(first, remaining), unit
        self.sample = [cells for _, cells in first]
        self.header = list(
            dict.fromkeys(n for cells in self.sample for n in cells if isinstance(n, str))
        )


def open_table(source: Source, columns: Columns) -> Table | None:
    """None if the file is no table."""
    if source.head.startswith(b"PAR1"):
        return Table(source, enumerate(_parquet_rows(source), 1))
    if source.json_opening == "[":
        return Table(source, ((n, _cells(item)) for n, item in source.records()), source.unit)
    if source.json_opening == "{":
        return Table(source, enumerate(_rows_of_mapping(source.document, columns), 1))
    if re.search(rb"[\1-\x08\x1a]", source.head):  # Not text.
        return None
    if b"\0" in source.head:
        raise source.error("this is not UTF-8 text, as it has a NUL character. Save it as UTF-8.")
    text = read_delimited(source, columns)
    return text and Table(source, _named_cells(source, text), "line")


def _parquet_rows(source: Source) -> Iterator[dict[str, Any]]:
    import pyarrow.parquet as pq  # Slow to import, and seldom needed.

    with source.open("rb") as file:
        try:
            for batch in pq.ParquetFile(file).iter_batches(batch_size=256):
                for row in batch.to_pylist():  # Hugging Face holds a photo as {bytes, path}.
                    yield {k: v.get("path") if isinstance(v, dict) else v for k, v in row.items()}
        except (OSError, ValueError) as error:
            raise source.error(f"{error} Download or write it again.") from None


def _cells(item: Any) -> Mapping[str, Any]:
    """An item of a JSON list: a record, a pair of an image and its captions, or only captions."""
    if isinstance(item, dict):
        return item
    if isinstance(item, list | tuple) and len(item) > 1:
        first = str(item[0])
        if first.isdecimal() or is_photo_name(first):
            return {"image": item[0], "caption": item[1:]}
    return {"caption": item}


def _rows_of_mapping(document: dict[Any, Any], columns: Columns) -> Iterable[Mapping[str, Any]]:
    """Of `{image: captions}`, of `{column: values}`, or of a list of records under any key."""
    if columns.is_header(list(map(str, document))):
        values = [list(v.values()) if isinstance(v, dict) else v for v in document.values()]
        if not all(isinstance(column, list) and len(column) == len(values[0]) for column in values):
            return [document]
        return (dict(zip(document, row, strict=True)) for row in zip(*values, strict=True))
    lists = {key: value for key, value in document.items() if _names_images(value)}
    if lists and all(str(key).isalpha() for key in lists):  # As "data", or "train" and "test".
        return ({"split": split_named(key), **_cells(row)} for key in lists for row in lists[key])
    return (
        {"image_id": key} | value if isinstance(value, dict) else {"image": key, "caption": value}
        for key, value in document.items()
    )


def _names_images(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    names = USUAL["name"] + USUAL["id"]
    return isinstance(first, dict) and any(plain_name(str(key)) in names for key in first)


def _named_cells(source: Source, text: Delimited) -> Iterator[Row]:
    """The last column takes the rest of a line, since people leave its commas unquoted."""
    separator, header, rows = text
    if header is None:
        first = list(islice(rows, _SAMPLE_ROWS))
        rows = chain(first, rows)
        names = [str(number + 1) for number in range(_width(first, separator))]
    else:
        while not header[-1]:
            header.pop()
        uses, names = Counter[str](), []
        for name in header:
            uses[name] += 1
            names.append(name if uses[name] == 1 else f"{name} {uses[name]}")
    for number, cells, line in rows:
        if cells == header:  # Files that were joined end to end.
            continue
        if any(cells[len(names) :]):
            if line is None or separator == "\t" or (header and not _is_text(names[-1])):
                raise source.error(
                    f"line {number} has {len(cells)} values, and the table {len(names)} columns. "
                    f"Put a value that holds {separator!r} in double quotes."
                )
            cells = [cell.strip() for cell in line.split(separator, len(names) - 1)]
        yield number, dict(zip(names, cells, strict=False))


def _width(rows: Sequence[Line], separator: str) -> int:
    """How many columns rows without a header have. A comma before a space may be a caption's."""
    mark = f"{separator} "
    if separator not in ",;" or not any(mark in (row.text or "") for row in rows):
        return max(len(row.cells) for row in rows)
    tight = [row.text.partition(mark)[0].count(separator) + 1 for row in rows if row.text]
    return min(width for width in (*tight, *(len(row.cells) for row in rows)) if width > 1)


def _is_text(name: str) -> bool:
    others = ("name", "id", "coco_id", "region", "split")
    return not any(plain_name(name) in USUAL[role] for role in others)
