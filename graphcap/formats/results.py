"""COCO's results format: a list of `image_id` and `caption`."""

from msgspec import Struct

from graphcap.formats.records import COCO, ImageId, ImageRecord, as_id
from graphcap.formats.source import Input, Source


class _Result(Struct, gc=False):
    image_id: ImageId
    caption: str


def read_results(path: Input) -> dict[ImageId, str]:
    source = Source.of(path)
    if not isinstance(source.document, list) or not source.document:
        raise source.error(
            'this is not a list of {"image_id", "caption"}. Give the results first, '
            "then the references."
        )
    captions: dict[ImageId, str] = {}
    for result in source.convert(source.document, list[_Result]):
        image_id = as_id(result.image_id)
        if image_id in captions:
            raise source.error(f"image {image_id} has two captions. Keep one.")
        ImageRecord(COCO, image_id, captions=[result.caption]).checked(source)
        captions[image_id] = result.caption
    return captions
