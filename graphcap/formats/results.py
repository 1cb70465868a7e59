"""A caption for each image. COCO's results format is written, and any table is read."""

from typing import Any

from msgspec import Struct

from graphcap.formats.columns import Columns
from graphcap.formats.entries import ask_for_columns, find_layout, read_entries
from graphcap.formats.file_names import coco_id_of
from graphcap.formats.records import BARE, ImageId, ImageRecord, as_id
from graphcap.formats.source import Source
from graphcap.formats.tables import open_table

_ORDER = "Give the results first, then the references."


class Result(Struct, gc=False):
    """`file_name` and `coco_id` find the image in references that number it otherwise."""

    image_id: ImageId
    caption: str
    file_name: str | None = None
    coco_id: int | None = None


def image_entry(
    image_id: ImageId, *, file_name: str | None, coco_id: int | None, **values: Any
) -> dict[str, Any]:
    """An image's result as it is written, with its name unless its id is evidently COCO's."""
    entry = {"image_id": image_id, **values}
    if file_name and (coco_id is None or coco_id_of(file_name) is None):
        entry |= {"file_name": file_name} | ({} if coco_id is None else {"coco_id": coco_id})
    return entry


def read_results(source: Source, columns: Columns) -> tuple[list[Result], bool]:
    """The results, and whether they have ids. Those that have none are numbered from 0."""
    is_swapped = source.json_opening == "{" and "images" in source.document
    if is_swapped and ("annotations" in source.document or "dataset" in source.document):
        raise source.error(f"these are references. {_ORDER}")
    table = open_table(source, columns)
    if table is None or not table.sample:
        raise source.error(f"this is no table of images with a caption each. {_ORDER}")
    layout = find_layout(table, columns, text="result")._replace(graph=None, split=None)
    if not layout.captions:
        raise ask_for_columns(table, "caption")
    results, seen = [], set()
    for place, entry in enumerate(read_entries(table, layout)):
        own = entry.image_id if entry.region is None else entry.region
        image_id = place if own is None else own
        name = entry.file_name if layout.id and not layout.region else None
        if len(entry.captions) != 1 or (as_id(image_id), name) in seen:
            problem = "two captions. Keep one" if entry.captions else "no caption. Give it one"
            raise source.error(f"image {image_id} has {problem}. {_ORDER}")
        seen.add((as_id(image_id), name))
        ImageRecord(BARE, image_id, captions=entry.captions).checked(source)
        coco_id = entry.coco_id if layout.coco_id else None
        results.append(Result(image_id, entry.captions[0], name, coco_id))
    return results, layout.has_images or layout.region is not None
