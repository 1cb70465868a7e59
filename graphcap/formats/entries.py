"""What a table's rows say: an image with its captions, its written graph or its split."""

import ast
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from numbers import Integral, Real
from typing import Any, NamedTuple

from msgspec import Struct

from graphcap.formats.columns import USUAL, Columns, plain_name
from graphcap.formats.delimited import is_graph
from graphcap.formats.file_names import coco_id_of, is_photo_name, without_caption_number
from graphcap.formats.records import (
    BARE,
    COCO,
    ITEM,
    PHOTO,
    Context,
    ImageId,
    ImageRecord,
    as_id,
    item_name,
    set_graph,
    split_named,
    written_id,
)
from graphcap.formats.source import Source
from graphcap.formats.tables import Table
from graphcap.graph.notation import read_notation
from graphcap.runtime.errors import GraphcapError, some


class Layout(NamedTuple):
    """The column of each part of an entry, if the table has one."""

    captions: list[str]
    name: str | None
    id: str | None
    coco_id: str | None
    region: str | None
    graph: str | None
    split: str | None

    @property
    def has_images(self) -> bool:
        return any(column is not None for column in (self.name, self.id, self.coco_id))


class Entry(Struct, gc=False):
    """One row. `image_id` is as it is written, and None in a table that names no images."""

    number: int
    image_id: ImageId | None
    file_name: str | None
    coco_id: int | None
    region: ImageId | None
    captions: list[str]
    graph: str | None
    split: str | None


def find_layout(table: Table, columns: Columns, *, text: str = "reference") -> Layout:
    """By the user's word, else by the usual names, else by what the cells hold.

    Args:
        text: Whose captions to take where a table has both: "reference" or "result".
    """
    header = table.header

    def usual(role: str) -> list[str]:
        found = ([n for n in header if plain_name(n) == known] for known in USUAL[role])
        return next(filter(None, found), [])

    def holding(test: Callable[[str], bool], taken: Sequence[str]) -> list[str]:
        cells = {n: [str(row[n]) for row in table.sample if row.get(n)] for n in header}
        return [
            n for n in header if n not in taken and 2 * sum(map(test, cells[n])) > len(cells[n])
        ]

    is_bare = len(header) <= 2 or all(name.isdecimal() for name in header)
    named = columns.named("reference", header) if text == "reference" else []
    captions = named or columns.named("caption", header)
    graph = columns.named("graph", header) or usual("graph")
    graph = graph or (holding(is_graph, captions) if is_bare else [])
    if not captions:
        other = "result" if text == "reference" else "reference"
        captions = [n for n in usual(text) or usual("caption") or usual(other) if n not in graph]
        rivals = [n for n in header if plain_name(n) in USUAL["caption"][1:] and n not in captions]
        if rivals and captions and plain_name(captions[0]) in USUAL["caption"][1:]:
            raise ask_for_columns(table, "caption")
    names, ids = usual("name"), usual("id")
    if image := columns.named("image", header):
        names, ids = image, []
    elif not names:
        names = holding(is_photo_name, captions + ids)
    names, ids = ([n for n in found if n not in captions] for found in (names, ids))
    if is_bare and not captions:
        captions = holding(lambda cell: " " in cell, names + ids + graph)
        if captions[1:]:
            raise ask_for_columns(table, "caption")
    split = columns.named("split", header) or usual("split")
    if is_bare or not split:
        split = split or holding(lambda cell: bool(split_named(cell)), captions + names)[:1]
    if is_bare and not (names or ids or usual("region")):
        ids = [name for name in header if name not in captions + graph + split]
    if names[1:] or ids[1:]:
        raise ask_for_columns(table, "image")
    single = names, ids, usual("coco_id"), usual("region"), graph, split
    return Layout(captions, *(next(iter(found), None) for found in single))


def ask_for_columns(table: Table, role: str) -> GraphcapError:
    return table.source.error(
        f"which column holds the {role}s? There are {some(table.header, 12)}. "
        f"Name it, as in --columns {role}={table.header[-1 if role == 'caption' else 0]}."
    )


def read_entries(table: Table, layout: Layout) -> Iterator[Entry]:
    for number, cells in table.rows:
        try:
            yield _entry(number, cells, layout)
        except GraphcapError as error:
            raise table.source.error(f"{table.unit} {number}: {error}") from None


def _entry(number: int, cells: Mapping[str, Any], layout: Layout) -> Entry:
    name, image_id, coco_id, region = (
        None if column is None else _id(cells.get(column))
        for column in (layout.name, layout.id, layout.coco_id, layout.region)
    )
    if image_id is None or (name is None and is_photo_name(str(image_id))):
        image_id = name if image_id is None else image_id
        is_name = isinstance(image_id, str) and (is_photo_name(image_id) or "/" in image_id)
        name = image_id if is_name else None
    coco_id = coco_id_of(str(name or "")) if coco_id is None else as_id(coco_id)
    if isinstance(coco_id, str):
        raise GraphcapError(f"'{coco_id}' is no COCO id. Correct it.")
    image_id = coco_id if image_id is None else image_id
    if image_id is None and layout.has_images:
        raise GraphcapError("it names no image. Correct or remove it.")

    if layout.captions and not any(column in cells for column in layout.captions):
        raise GraphcapError(f"it has no value for '{layout.captions[0]}'. Correct or remove it.")
    captions = [text for column in layout.captions for text in _texts(cells.get(column))]
    if layout.captions[1:]:
        captions = [text for text in captions if text]
    graph = None if layout.graph is None else cells.get(layout.graph)
    if layout.graph is not None and not isinstance(graph, str):
        raise GraphcapError("it has no graph. Write one such as (woman, feed, giraffe).")
    split = None if layout.split is None else str(cells.get(layout.split) or "")
    if split and not split_named(split):
        raise GraphcapError(f"it is in the split '{split}'. Change that to train, val or test.")
    name, split = None if name is None else str(name), split_named(split) if split else None
    return Entry(number, image_id, name, coco_id, region, captions, graph, split)


def _id(value: Any) -> ImageId | None:
    if isinstance(value, str):
        return written_id(without_caption_number(value.strip())) or None
    if isinstance(value, Integral) or (isinstance(value, Real) and float(value).is_integer()):
        return int(value)  # type: ignore[call-overload]
    if value is not None:
        raise GraphcapError(f"{value!r:.40} is no image's id or file name. Correct it.")
    return None


def _texts(value: Any) -> list[str]:
    """A cell's captions. pandas writes a list of them into a CSV as Python would print it."""
    if isinstance(value, str):
        if value[:2] in ("['", '["'):
            with suppress(ValueError, SyntaxError, MemoryError, RecursionError):
                return _texts(ast.literal_eval(value))
        return [value]
    if isinstance(value, list | tuple):
        return [text for item in value for text in _texts(item)]
    if isinstance(value, dict):
        for key in (key for key in value if plain_name(str(key)) in USUAL["caption"]):
            return _texts(value[key])
    if value is not None:
        raise GraphcapError(f"{value!r:.40} is no caption. Correct or remove it.")
    return []


def read_table(
    table: Table, layout: Layout, source: Source, context: Context
) -> Iterator[ImageRecord]:
    """A record for each image. Where a graph is not its image's only one, one for each row."""
    entries = list(read_entries(table, layout))
    if source.name.startswith("metadata.") and split_named(source.folder_name):
        for entry in entries:  # Hugging Face's train/ and test/ may each have a 1.jpg.
            if entry.file_name and entry.image_id == entry.file_name:
                entry.image_id = entry.file_name = f"{source.folder_name}/{entry.file_name}"
    images: dict[object, list[Entry]] = {}
    for entry in entries:
        key = entry.file_name or (None if entry.image_id is None else as_id(entry.image_id))
        images.setdefault(key, []).append(entry)
    has_several = len(images) < len(entries) and layout.graph is not None and bool(layout.captions)
    if layout.region is not None or has_several or not layout.has_images:
        context.graphs_from_captions |= layout.graph is not None and bool(layout.captions)
        groups = zip(_items(entries), ([entry] for entry in entries), strict=True)
    else:
        groups = zip(_images(list(images.values())), images.values(), strict=True)
    for record, own in groups:
        record.captions = [caption for entry in own for caption in entry.captions]
        record.split, *others = {entry.split: None for entry in own if entry.split} or [None]
        if others:
            raise source.error(f"image {record.image_id} is in {record.split} and {others[0]}.")
        if layout.graph is not None:
            _add_graph(record, own, table)
        yield record.checked(source)


def _items(entries: Sequence[Entry]) -> Iterator[ImageRecord]:
    uses = Counter[ImageId]()
    for entry in entries:
        own = item_id = entry.number if entry.region is None else as_id(entry.region)
        if uses[own]:  # FACTUAL has six regions twice, each time with another graph.
            item_id = f"{own}:{uses[own]}"
        uses[own] += 1
        image = entry.file_name or entry.image_id
        yield ImageRecord(ITEM, item_id, None, None if image is None else item_name(image, item_id))


def _images(images: Sequence[Sequence[Entry]]) -> Iterator[ImageRecord]:
    """Beside file names, a column of ids may number the rows and not the images."""
    ids = {as_id(entry.image_id or 0) for entries in images for entry in entries}
    are_own = len(ids) == len(images)
    for first, *_ in images:
        name, coco_id = first.file_name, first.coco_id
        image_id = as_id(first.image_id or 0) if are_own or name is None else name
        if coco_id is None:
            yield ImageRecord(PHOTO if name else BARE, image_id, None, name)
        else:
            yield ImageRecord(COCO, coco_id if image_id == name else image_id, coco_id, name)


def _add_graph(record: ImageRecord, entries: Sequence[Entry], table: Table) -> None:
    """Rows of one image add up to one graph."""
    for entry in entries:
        try:
            graph = read_notation(str(entry.graph))
        except GraphcapError as error:
            raise table.source.error(f"{table.unit} {entry.number}: {error}") from None
    if entries[1:]:
        graph = read_notation(" ".join(str(entry.graph) for entry in entries))
    set_graph(record, graph)
