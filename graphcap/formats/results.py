"""COCO's results format: a list of `image_id` and `caption`."""

from msgspec import Struct

from graphcap.formats.records import BARE, ImageId, ImageRecord, as_id
from graphcap.formats.source import Input, Source


class Result(Struct, gc=False):
    """`file_name` and `coco_id` find the image in references that number it otherwise."""

    image_id: ImageId
    caption: str
    file_name: str | None = None
    coco_id: int | None = None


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
