"""COCO captions and instances, and COCO-style graphs, which add `rel_annotations`."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct

from graphcap.formats.file_names import base_name, coco_id_of
from graphcap.formats.records import (
    BARE,
    COCO,
    NO_BOX,
    PHOTO,
    Box,
    Context,
    ImageId,
    ImageRecord,
    Object,
    Relation,
    as_id,
    split_named,
)
from graphcap.formats.source import Input, Source
from graphcap.formats.visual_genome import ImageData, genome_record, read_image_data


class _Image(Struct, gc=False):
    id: ImageId
    file_name: str | None = None
    width: float | None = None
    height: float | None = None
    coco_id: int | None = None
    cocoid: int | None = None
    coco_url: str | None = None
    box_frame: str | None = None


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
    is_precanned: bool | None = False
    is_rejected: bool | None = False
    score: float = 1.0
    score_for: str | None = None
    attributes: Any = None  # A list of names. Other tools put flags or ids here.
    attribute_scores: dict[str, float] | None = None


class _Relation(Struct, gc=False):
    subject_id: ImageId
    object_id: ImageId
    predicate_id: int
    id: ImageId | None = None
    score: float = 1.0
    score_for: str | None = None


def _score(item: _Annotation | _Relation, label: str) -> float:
    """A score is for the label that was predicted. One that was put in its place is certain."""
    return item.score if item.score_for in (None, label) else 1.0


def _scored(label: str, score: float) -> dict[str, Any]:
    return {"score": round(score, 7)} | ({} if score == 1 else {"score_for": label})


class _File(Struct):
    annotations: list[_Annotation]
    images: list[_Image] | None = None
    categories: list[_Category] | None = None
    rel_categories: list[_Category] | None = None
    rel_annotations: list[_Relation] | None = None


def read_coco(path: Input, context: Context | None = None) -> Iterator[ImageRecord]:
    """Drops crowd regions that no relation refers to, and the captions that VizWiz flags."""
    source, context = Source.of(path), context or Context()
    file, tally = source.convert(source.document, _File), context.tally
    image_data = read_image_data(context.image_data) if context.image_data else {}
    marks_masks = _marks_masks_as_crowds(source.document["annotations"])
    categories = {category.id: category.name for category in file.categories or ()}
    predicates = {category.id: category.name for category in file.rel_categories or ()}
    relations = file.rel_annotations or []
    related = {as_id(end) for item in relations for end in (item.subject_id, item.object_id)}
    has_boxes = file.categories is not None and not any(a.caption for a in file.annotations)
    # Graphs in this format come as train/_annotations.coco.json and so on.
    split = split_named(source.folder_name) if source.name.startswith("_annot") else None

    def record_of(image: _Image) -> ImageRecord:
        record = _identified(image, image_data)
        record.width, record.height, record.split = image.width or 0, image.height or 0, split
        record.is_upright = image.box_frame == "upright"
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
        if item.is_precanned or item.is_rejected:
            tally["captions dropped: flagged as precanned or rejected"] += 1
        elif item.caption is not None:
            record.captions.append(item.caption)
        elif record.objects is None or (item.bbox is None and file.rel_annotations is None):
            raise fault("annotations", position, item, "has no caption, nor a box and a category")
        elif item.category_id is None or item.category_id not in categories:
            raise fault("annotations", position, item, f"has unlisted category {item.category_id}")
        elif item.iscrowd and not is_related and not marks_masks:
            tally["objects dropped: crowd regions"] += 1
        else:
            if is_related and item.id is not None:
                if as_id(item.id) in places:
                    raise fault("annotations", position, item, "has the id of another annotation")
                places[as_id(item.id)] = record, len(record.objects)
            x, y, w, h = item.bbox or NO_BOX
            listed = item.attributes if isinstance(item.attributes, list) else None
            attributes = tuple(name for name in listed if isinstance(name, str)) if listed else ()
            label, box = categories[item.category_id], (x, y, x + w, y + h)
            score, scores = _score(item, label), item.attribute_scores
            record.objects.append(Object(label, box, attributes, (), score, -1, scores))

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
        record.relations.append(Relation(subject, predicate, target, _score(relation, predicate)))

    for record in records.values():
        yield record.checked(source)


def _identified(image: _Image, image_data: dict[int, ImageData]) -> ImageRecord:
    """An image's `id` is the file's own. Only a field or a name says that it is COCO's."""
    image_id, name = as_id(image.id), image.file_name or None
    coco_id = image.cocoid if image.coco_id is None else image.coco_id
    if coco_id is None:
        coco_id = coco_id_of(name or "")
    if coco_id is None and image.coco_url and "cocodataset.org" in image.coco_url:
        coco_id = coco_id_of(image.coco_url)
    if coco_id is not None:
        return ImageRecord(COCO, image_id, coco_id, name)
    if name and isinstance(image_id, int) and image_id in image_data:
        record = genome_record(image_id, image_data)
        if record.file_name == base_name(name):
            return record
    return ImageRecord(PHOTO if name else BARE, image_id, None, name)


def _marks_masks_as_crowds(annotations: list[dict[str, Any]]) -> bool:
    """Whether `iscrowd` only means "run-length mask", as in CVAT's and Datumaro's exports.

    Those give each annotation `attributes`. In COCO, crowds are about 1% of the boxes.
    """
    crowds = [item for item in annotations if item.get("iscrowd") in (1, "1")]
    masks = [item for item in crowds if isinstance(item.get("segmentation"), dict)]
    is_cvat = bool(masks) and all("occluded" in (item.get("attributes") or ()) for item in masks)
    return is_cvat or len(masks) > len(annotations) / 2 or len(crowds) == len(annotations)


def coco_graphs(records: Iterable[ImageRecord]) -> dict[str, list[dict[str, Any]]]:
    """Records as a COCO-style graph document, with scores. A box of zeros is no box."""
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    relations: list[dict[str, Any]] = []
    categories: dict[str, int] = {}
    predicates: dict[str, int] = {}
    for record in records:
        size = {"width": int(record.width), "height": int(record.height), "box_frame": "upright"}
        images.append({"id": record.image_id, "file_name": record.file_name, **size})
        first = len(annotations) + 1
        for item in record.objects or ():
            x0, y0, x1, y1 = item.box
            scores = {name: round(own, 7) for name, own in (item.attribute_scores or {}).items()}
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": record.image_id,
                    "category_id": categories.setdefault(item.label, len(categories) + 1),
                    "bbox": [round(value, 4) for value in (x0, y0, x1 - x0, y1 - y0)],
                    "area": round((x1 - x0) * (y1 - y0), 2),
                    "iscrowd": 0,
                }
                | _scored(item.label, item.score)
                | ({"attributes": list(item.attributes)} if item.attributes else {})
                | ({"attribute_scores": scores} if scores else {})
            )
        for relation in record.relations or ():
            relations.append(
                {
                    "id": len(relations) + 1,
                    "image_id": record.image_id,
                    "subject_id": first + relation.subject,
                    "object_id": first + relation.object,
                    "predicate_id": predicates.setdefault(relation.predicate, len(predicates) + 1),
                }
                | _scored(relation.predicate, relation.score)
            )
    return {
        "images": images,
        "categories": [{"id": number, "name": name} for name, number in categories.items()],
        "annotations": annotations,
        "rel_categories": [{"id": number, "name": name} for name, number in predicates.items()],
        "rel_annotations": relations,
    }
