"""The panoptic scene graph data set, `psg.json`. Its masks are not read."""

from collections.abc import Iterator

from msgspec import Struct

from graphcap.formats.file_names import base_name
from graphcap.formats.records import COCO, Box, Context, ImageRecord, Object, Relation
from graphcap.formats.source import Input, Source


class _Annotation(Struct, gc=False):
    bbox: Box
    category_id: int


class _Image(Struct, gc=False):
    image_id: int
    coco_image_id: int
    file_name: str
    width: float
    height: float
    annotations: list[_Annotation]
    relations: list[tuple[int, int, int]]


class _File(Struct):
    data: list[_Image]
    thing_classes: list[str]
    stuff_classes: list[str]
    predicate_classes: list[str]
    test_image_ids: frozenset[int] = frozenset()


def read_psg(path: Input, context: Context | None = None) -> Iterator[ImageRecord]:
    """Indices start at 0, and categories count the things and then the stuff."""
    source = Source.of(path)
    file = source.convert(source.document, _File)
    labels = dict(enumerate(file.thing_classes + file.stuff_classes))
    predicates = dict(enumerate(file.predicate_classes))
    for image in file.data:
        coco_id, name = image.coco_image_id, base_name(image.file_name)
        record = ImageRecord(COCO, coco_id, coco_id, name, image.width, image.height)
        record.split = "test" if image.image_id in file.test_image_ids else "train"
        try:
            record.objects = [Object(labels[a.category_id], a.bbox) for a in image.annotations]
            record.relations = [Relation(s, predicates[p], o) for s, o, p in image.relations]
        except KeyError as error:
            raise source.error(
                f"image {image.image_id} has the unlisted category or predicate {error}. "
                "Correct or remove that record."
            ) from None
        yield record.checked(source)
