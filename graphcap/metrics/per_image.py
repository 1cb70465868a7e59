"""Each image's caption and scores, as rows for JSON or a spreadsheet."""

import csv
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

Row = dict[str, Any]


def image_rows(
    entries: Iterable[Row], columns: Mapping[str, Sequence[Any]], *, from_captions: bool
) -> list[Row]:
    """Entries of COCO's results format, each with its value from every column."""
    mark = {"graphs_from_captions": True} if from_captions else {}
    return [
        entry | dict(zip(columns, values, strict=True)) | mark
        for entry, *values in zip(entries, *columns.values(), strict=True)
    ]


def csv_cell(value: Any) -> Any:
    """A list as lines. Text that a spreadsheet would run as a formula gets a leading quote."""
    if isinstance(value, list):
        value = "\n".join(" ".join(item.split()) for item in value)
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def write_rows(path: Path, rows: Sequence[Row]) -> None:
    """A JSON list with a row on each line, or CSV or TSV by the suffix."""
    if not (dialect := {".csv": "excel", ".tsv": "excel-tab"}.get(path.suffix.lower())):
        path.write_text("[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n", encoding="utf-8")
        return
    columns = list(dict.fromkeys(key for row in rows for key in row))
    # Without the byte order mark, Excel misreads all but ASCII.
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = csv.writer(file, dialect)
        writer.writerow(map(csv_cell, columns))
        writer.writerows([csv_cell(row.get(key)) for key in columns] for row in rows)
