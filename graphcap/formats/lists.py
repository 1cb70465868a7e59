"""Plain text: label lists and alias files."""

import csv
from collections.abc import Iterator

from graphcap.formats.source import Input, Source
from graphcap.graph.labels import clean_name as clean_name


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


def read_column(source: Source, what: str) -> Iterator[tuple[int, str]]:
    for number, (cell, *others) in _rows(source):
        if others:
            raise source.error(f"line {number} has several values. Give one {what} a line.")
        yield number, cell


def read_label_list(path: Input) -> set[str]:
    """One label a line."""
    source = Source.of(path)
    if labels := {clean_name(label) for _, label in read_column(source, "label")}:
        return labels
    raise source.error("the file is empty. Give one label a line.")


def read_aliases(path: Input) -> dict[str, str]:
    """Lines of names that mean the same, the one to use first: `couch,sofa,settee`.

    Chains are followed to their end, whatever the order of the lines. Of a circle, the name that
    comes first in the file stays.
    """
    source = Source.of(path)
    aliases: dict[str, str] = {}

    def final(name: str) -> str:
        while name in aliases:
            name = aliases[name]
        return name

    for _, cells in _rows(source):
        first, *others = map(clean_name, cells)
        target = final(first)
        aliases.update({name: target for name in others if name != target})
    if not aliases:
        raise source.error("no line has two names. Write lines such as 'couch,sofa'.")
    return {name: final(name) for name in aliases}
