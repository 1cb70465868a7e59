"""Plain text: label lists and alias files."""

import csv
from collections.abc import Iterator

from graphcap.formats.source import Input, Source
from graphcap.graph.labels import clean_name


def read_rows(source: Source) -> Iterator[tuple[int, list[str]]]:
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


def read_label_list(path: Input) -> dict[str, str]:
    """The label of each name, from lines with a label and any synonyms: `couch,sofa`.

    Numbers beside a label, such as its index or count, are passed over. A JSON list does as well.
    """
    source = Source.of(path)
    if source.name.endswith(".json"):
        rows = [[label] for label in source.convert(source.document, list[str])]
    else:
        rows = [[c for c in cells if not c.isdecimal()] or cells for _, cells in read_rows(source)]
    if len(rows) == 1 and len(rows[0]) > 2:
        raise source.error("its only line has several values. Give one label a line.")
    labels = {clean_name(label): clean_name(label) for label, *_ in rows}
    synonyms: dict[str, str] = {}
    for label, *others in (map(clean_name, cells) for cells in rows):
        for name in others:
            if synonyms.setdefault(name, label) != label and name not in labels:
                raise source.error(
                    f"'{name}' follows both '{synonyms[name]}' and '{label}'. "
                    "Give one label a line, with only its synonyms after it."
                )
    if not labels:
        raise source.error("the file is empty. Give one label a line.")
    return synonyms | labels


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

    for _, cells in read_rows(source):
        first, *others = map(clean_name, cells)
        target = final(first)
        aliases.update({name: target for name in others if name != target})
    if not aliases:
        raise source.error("no line has two names. Write lines such as 'couch,sofa'.")
    return {name: final(name) for name in aliases}
