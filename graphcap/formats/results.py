"""COCO's results format: a list of `image_id` and `caption`."""

from typing import Any

from msgspec import Struct

from graphcap.formats.file_names import coco_id_of
from graphcap.formats.records import BARE, ImageId, ImageRecord, as_id
from graphcap.formats.source import Input, Source


class Result(Struct, gc=False):
    """`file_name` and `coco_id` find the image in references that number it otherwise."""

    image_id: ImageId
    caption: str
    file_name: str | None = None
    coco_id: int | None = None


def result_entry(
    image_id: ImageId, caption: str, *, file_name: str | None, coco_id: int | None
) -> dict[str, Any]:
    """A result as it is written, with its name unless its id is evidently COCO's."""
    entry = {"image_id": image_id, "caption": caption}
    if file_name and (coco_id is None or coco_id_of(file_name) is None):
        entry |= {"file_name": file_name} | ({} if coco_id is None else {"coco_id": coco_id})
    return entry


def read_results(path: Input) -> list[Result]:
    source = Source.of(path)
    if not isinstance(source.document, list) or not source.document:
        raise source.error(
            'this is not a list of {"image_id", "caption"}. Give the results first, '
            "then the references."
        )
    results, seen = source.convert(source.document, list[Result]), set()
    for result in results:
        image_id = as_id(result.image_id)
        if (image_id, result.file_name) in seen:
            raise source.error(f"image {image_id} has two captions. Keep one.")
        seen.add((image_id, result.file_name))
        ImageRecord(BARE, image_id, captions=[result.caption]).checked(source)
    return results
