"""What a table's rows say: an image with its captions, its written graph or its split."""

import ast
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from graphcap.formats.columns import ROLES, USUAL, Columns, plain_name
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
    split_in_name,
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
    free = _FreeColumns(table)
    named = {role: free.take(columns.named(role, table.header)) for role in ROLES}
    graph = free.take(named["graph"] or free.usual("graph"))
    if not graph and text == "reference":
        graph = free.take(free.guess(is_graph))
    coco_id, region = free.take(free.usual("coco_id")), free.take(free.usual("region"))

    captions = (text == "reference" and named["reference"]) or named["caption"]
    if not captions:
        other = "result" if text == "reference" else "reference"
        captions = free.take(free.usual(text) or free.usual("caption") or free.usual(other))
        is_vague = captions and plain_name(captions[0]) in USUAL["caption"][1:]
        if is_vague and free.usual("caption"):
            raise ask_for_columns(table, "caption")
    splits = [name for name in free.usual("split") if name.casefold() == "split"]
    splits = splits or free.holding(split_named, free.usual("split")) or free.guess(split_named)
    split = free.take(named["split"] or splits)
    names, ids = map(free.take, (named["image"], []) if named["image"] else _image_columns(free))
    if not captions:
        last = [] if graph or split else free.guess(_has_letters)[-1:]  # Chinese has no spaces.
        captions = free.take(free.guess(lambda cell: len(cell.split()) > 1) or last)
        later = table.header[table.header.index(captions[0]) :] if captions else []
        rivals = captions + [name for name in free.guess(_has_letters) if name in later[1:]]
        if captions[1:] or (rivals[1:] and table.header[2:]):
            raise ask_for_columns(table, "caption", rivals)
    if not (names or ids or coco_id or region):
        ids = free.guess(bool)
    if names[1:] or ids[1:]:
        raise ask_for_columns(table, "image")
    single = names, ids, coco_id, region, graph, split
    return Layout(captions, *(next(iter(found), None) for found in single))


class _FreeColumns:
    """The columns of a table that have no role yet."""

    def __init__(self, table: Table) -> None:
        self.sample = table.sample
        self.names = [
            n for n in table.header if any(row.get(n) is not None for row in table.sample)
        ]
        self._is_plain = len(table.header) <= 2 or all(map(str.isdecimal, table.header))

    def take(self, names: list[str]) -> list[str]:
        self.names = [name for name in self.names if name not in names]
        return names

    def usual(self, role: str) -> list[str]:
        """Those with the most telling of the role's names, such as `caption 1` and `caption 2`."""
        found = ([n for n in self.names if plain_name(n) == known] for known in USUAL[role])
        return next(filter(None, found), [])

    def holding(self, test: Callable[[str], object], names: Sequence[str]) -> list[str]:
        """Those of `names` of whose cells at least half pass."""

        def holds(name: str) -> bool:
            cells = [row[name] for row in self.sample if isinstance(row.get(name), str | int)]
            passes = [bool(test(str(cell))) for cell in cells if cell != ""]
            return 2 * sum(passes) >= len(passes) > 0

        return list(filter(holds, names))

    def guess(self, test: Callable[[str], object]) -> list[str]:
        """By the cells alone, which is safe only without a header or with two columns."""
        return self.holding(test, self.names) if self._is_plain else []


def _has_letters(cell: str) -> bool:
    return any(map(str.isalpha, cell))


def _image_columns(free: _FreeColumns) -> tuple[list[str], list[str]]:
    """Those of file names, and those of ids."""
    names, ids = free.usual("name"), free.usual("id")
    photos = free.holding(is_photo_name, names) or free.holding(is_photo_name, free.names)
    if photos:
        return photos, [name for name in ids if name not in photos]
    if not (names and ids) or plain_name(names[0]) == "filename":
        return names, ids
    numbers_rows = plain_name(ids[0]) == "id" and plain_name(names[0]).startswith(("im", "photo"))
    return (names, []) if numbers_rows else ([], ids)


def ask_for_columns(table: Table, role: str, likely: Sequence[str] = ()) -> GraphcapError:
    names = likely or [table.header[-1 if role == "caption" else 0]]
    return table.source.error(
        f"which column holds the {role}s? There are {some(table.header, 12)}. "
        f"Say so, as in --columns {','.join(f'{role}={name}' for name in names)}."
    )


def read_entries(table: Table, layout: Layout) -> Iterator[Entry]:
    for number, cells in table.rows:
        try:
            yield _entry(number, cells, layout)
        except GraphcapError as error:
            raise table.source.error(f"{table.unit} {number}: {error}") from None


def _entry(number: int, cells: Mapping[str, Any], layout: Layout) -> Entry:
    name, image_id, coco_id, region = (
        None if column is None else _id(cells.get(column), column)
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
    captions = [text for column in layout.captions for text in as_captions(cells.get(column))]
    if layout.captions[1:]:
        captions = [text for text in captions if text]
    graph = None if layout.graph is None else cells.get(layout.graph)
    if layout.graph is not None and not isinstance(graph, str):
        raise GraphcapError("it has no graph. Write one such as (woman, feed, giraffe).")
    split = None if layout.split is None else as_split(cells.get(layout.split))
    file_name = None if name is None else str(name)
    return Entry(number, image_id, file_name, coco_id, region, captions, graph, split)


def as_split(value: Any) -> str | None:
    if value and not (isinstance(value, str) and split_in_name(value)):
        raise GraphcapError(f"it is in the split '{value}'. Change that to train, val or test.")
    return split_in_name(value) if value else None


def _id(value: Any, column: str) -> ImageId | None:
    if isinstance(value, str):
        if "#" in value and (column.isdecimal() or is_photo_name(value)):
            value = without_caption_number(value)
        return written_id(value.strip()) or None
    if isinstance(value, int | Integral) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    if value is not None:
        raise GraphcapError(f"{value!r:.40} is no image's id or file name. Correct it.")
    return None


def as_captions(value: Any) -> list[str]:
    """A cell's captions. pandas writes a list of them into a CSV as Python would print it."""
    if isinstance(value, str):
        if value[:2] in ("['", '["', "[{"):
            with suppress(ValueError, SyntaxError, MemoryError, RecursionError, TypeError):
                return as_captions(ast.literal_eval(value))
        return [value]
    if isinstance(value, list | tuple | set | np.ndarray):
        return [text for item in value for text in as_captions(item)]
    if isinstance(value, dict):
        for key in (key for key in value if plain_name(str(key)) in USUAL["caption"]):
            return as_captions(value[key])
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
