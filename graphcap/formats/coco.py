"""COCO captions and instances, and COCO-style graphs, which add `rel_annotations`."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct

from graphcap.formats.records import (
    COCO,
    PHOTO,
    Box,
    Context,
    ImageId,
    ImageRecord,
    Object,
    Relation,
    as_id,
    coco_id_of,
    split_named,
)
from graphcap.formats.source import Input, Source


class _Image(Struct, gc=False):
    id: ImageId
    file_name: str | None = None
    width: float | None = None
    height: float | None = None


class _Category(Struct, gc=False):
    id: int
    name: str


class _Annotation(Struct, gc=False):
    image_id: ImageId
    id: ImageId | None = None
    caption: str | None = None
    bbox: Box | None = None
    category_id: int | None = None
    iscrowd: bool | None = False
    score: float = 1.0


class _Relation(Struct, gc=False):
    subject_id: ImageId
    object_id: ImageId
    predicate_id: int
    id: ImageId | None = None
    score: float = 1.0


class _File(Struct):
    annotations: list[_Annotation]
    images: list[_Image] | None = None
    categories: list[_Category] | None = None
    rel_categories: list[_Category] | None = None
    rel_annotations: list[_Relation] | None = None


def read_coco(path: Input, context: Context | None = None) -> Iterator[ImageRecord]:
    """Crowd regions are dropped, unless a relation refers to them."""
    source, tally = Source.of(path), (context or Context()).tally
    file = source.convert(source.document, _File)
    categories = {category.id: category.name for category in file.categories or ()}
    predicates = {category.id: category.name for category in file.rel_categories or ()}
    relations = file.rel_annotations or []
    related = {as_id(end) for item in relations for end in (item.subject_id, item.object_id)}
    has_boxes = file.categories is not None and not any(a.caption for a in file.annotations)
    # Graphs in this format come as train/_annotations.coco.json and so on.
    split = split_named(source.path.parent.name) if source.name.startswith("_annot") else None

    def record_of(image: _Image) -> ImageRecord:
        image_id = as_id(image.id)
        coco_id = coco_id_of(image.file_name or "")
        if coco_id is None and isinstance(image_id, int):
            coco_id = image_id
        record = ImageRecord(PHOTO if coco_id is None else COCO, image_id, coco_id, image.file_name)
        record.width, record.height, record.split = image.width or 0, image.height or 0, split
        record.objects = [] if has_boxes else None
        record.relations = [] if predicates else None
        return record

    def fault(kind: str, position: int, item: Any, problem: str) -> Exception:
        record = f"{kind}[{position}] (id {item.id})"
        return source.error(f"{record} {problem}. Correct or remove that record.")

    records: dict[ImageId, ImageRecord] = {}
    for position, image in enumerate(file.images or ()):
        record = record_of(image)
        if records.setdefault(record.image_id, record) != record:
            raise fault("images", position, image, "has the id of another image")

    places: dict[ImageId, tuple[ImageRecord, int]] = {}
    for position, item in enumerate(file.annotations):
        image_id = as_id(item.image_id)
        if image_id not in records:
            if has_boxes and file.images:
                raise fault("annotations", position, item, f"is on the unlisted image {image_id}")
            records[image_id] = record_of(_Image(image_id))
        record = records[image_id]
        is_related = item.id is not None and as_id(item.id) in related
        if item.caption is not None:
            record.captions.append(item.caption)
        elif item.bbox is None or record.objects is None:
            raise fault("annotations", position, item, "has no caption, nor a box and a category")
        elif item.category_id is None or item.category_id not in categories:
            raise fault("annotations", position, item, f"has unlisted category {item.category_id}")
        elif item.iscrowd and not is_related:
            tally["objects dropped: crowd regions"] += 1
        else:
            if is_related and item.id is not None:
                if as_id(item.id) in places:
                    raise fault("annotations", position, item, "has the id of another annotation")
                places[as_id(item.id)] = record, len(record.objects)
            x, y, w, h = item.bbox
            label = categories[item.category_id]
            record.objects.append(Object(label, (x, y, x + w, y + h), score=item.score))

    for position, relation in enumerate(relations):
        ends = as_id(relation.subject_id), as_id(relation.object_id)
        if missing := [end for end in ends if end not in places]:
            problem = f"refers to the unlisted annotation {missing[0]}"
            raise fault("rel_annotations", position, relation, problem)
        (record, subject), (other, target) = places[ends[0]], places[ends[1]]
        if record is not other:
            raise fault("rel_annotations", position, relation, "links objects of two images")
        if relation.predicate_id not in predicates or record.relations is None:
            problem = f"has unlisted predicate {relation.predicate_id}"
            raise fault("rel_annotations", position, relation, problem)
        predicate = predicates[relation.predicate_id]
        record.relations.append(Relation(subject, predicate, target, relation.score))

    for record in records.values():
        yield record.checked(source)


def coco_graphs(records: Iterable[ImageRecord]) -> dict[str, list[dict[str, Any]]]:
    """Records as a COCO-style graph document, with scores."""
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    relations: list[dict[str, Any]] = []
    categories: dict[str, int] = {}
    predicates: dict[str, int] = {}
    for record in records:
        size = {"width": int(record.width), "height": int(record.height)}
        images.append({"id": record.image_id, "file_name": record.file_name, **size})
        first = len(annotations) + 1
        for item in record.objects or ():
            x0, y0, x1, y1 = item.box
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": record.image_id,
                    "category_id": categories.setdefault(item.label, len(categories) + 1),
                    "bbox": [round(value, 4) for value in (x0, y0, x1 - x0, y1 - y0)],
                    "area": round((x1 - x0) * (y1 - y0), 2),
                    "iscrowd": 0,
                    "score": round(item.score, 7),
                }
            )
        for relation in record.relations or ():
            relations.append(
                {
                    "id": len(relations) + 1,
                    "image_id": record.image_id,
                    "subject_id": first + relation.subject,
                    "object_id": first + relation.object,
                    "predicate_id": predicates.setdefault(relation.predicate, len(predicates) + 1),
                    "score": round(relation.score, 7),
                }
            )
    return {
        "images": images,
        "categories": [{"id": number, "name": name} for name, number in categories.items()],
        "annotations": annotations,
        "rel_categories": [{"id": number, "name": name} for name, number in predicates.items()],
        "rel_annotations": relations,
    }
