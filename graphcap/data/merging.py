"""Merges what several files say of one image, without doubling its objects."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from graphcap.formats.boxes import (
    UNIT,
    Size,
    believable_size,
    boxes_of,
    count_overruns,
    extent,
    has_boxes,
    rescale,
    size_of,
)
from graphcap.formats.records import NO_BOX, VISUAL_GENOME, Box, ImageRecord, Object
from graphcap.graph.labels import clean_name
from graphcap.graph.overlaps import pairwise_iou

SAME_OBJECT_IOU = 0.7
SAME_REGION_IOU = 0.5


def settle_sizes(
    parts: Sequence[ImageRecord], photo_size: Size | None, tally: Counter[str]
) -> Size:
    """Rescales all parts' boxes to one size, and returns it.

    Each source has its own copy of a photo, so sizes are only shared within a source and id.
    """
    known = next(filter(None, map(size_of, parts)), photo_size)
    origins: dict[object, list[ImageRecord]] = {}
    for part in sorted(parts, key=lambda part: not has_boxes(part)):
        origins.setdefault((part.source, part.image_id), []).append(part)
    size: Size | None = None
    for group in origins.values():
        recorded = next(filter(None, map(size_of, group)), None)
        for part in group:
            own = size_of(part) or recorded
            if (part.width, part.height) == UNIT:
                rescale(part, UNIT, own := known or UNIT)
            elif has_boxes(part):
                own = _size_of_boxes(part, group, own, photo_size, tally)
            if size is None:
                size = own or photo_size
            elif own and own != size:
                rescale(part, own, size)
    return size or (0, 0)


def _size_of_boxes(
    part: ImageRecord,
    group: list[ImageRecord],
    recorded: Size | None,
    photo_size: Size | None,
    tally: Counter[str],
) -> Size:
    """Visual Genome records some sizes wrongly, and there the boxes and the photo decide."""
    if recorded and part.source != VISUAL_GENOME:
        return recorded
    boxes, counts = boxes_of(*group), tally if part is group[0] else Counter()
    if photo_size and (recorded is None or _is_other_photo(photo_size, recorded, boxes)):
        counts["sizes replaced: taken from the photo"] += 1
        return photo_size
    return believable_size(boxes, recorded, counts)


def _is_other_photo(photo: Size, recorded: Size, boxes: list[Box]) -> bool:
    """Whether the boxes belong to the photo's size, and it is not a resized copy."""
    if photo == recorded or count_overruns(boxes, photo):
        return False
    if count_overruns(boxes, recorded):
        return True
    right, bottom = extent(boxes)

    def misfit(size: Size) -> float:
        return abs(np.log(max(right / size[0], bottom / size[1])))

    same_shape = abs(photo[0] * recorded[1] / (photo[1] * recorded[0]) - 1) < 0.02
    return misfit(photo) < misfit(recorded) if same_shape else photo[0] != photo[1]


def match_boxes(
    objects: Sequence[Object], targets: Sequence[Object], min_iou: float, same_label: bool = False
) -> list[int | None]:
    """Each object's place among `targets`, one to one, best overlap first."""
    places: list[int | None] = [None] * len(objects)
    if not objects or not targets:
        return places
    iou = pairwise_iou(np.array([a.box for a in objects]), np.array([b.box for b in targets]))
    rows, columns = np.nonzero(iou >= min_iou)
    order = np.argsort(-iou[rows, columns], kind="stable")
    taken = set()
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        differs = same_label and clean_name(objects[row].label) != clean_name(targets[column].label)
        if places[row] is None and column not in taken and not differs:
            places[row] = column
            taken.add(column)
    return places


def _match_names(objects: Sequence[Object], targets: Sequence[Object]) -> list[int | None]:
    """Each object's place among `targets` where one of the two has no box, and names can tell."""
    places: list[int | None] = [None] * len(objects)
    if all(item.box != NO_BOX for item in (*objects, *targets)):
        return places
    namesakes: dict[str, tuple[list[int], list[int]]] = {}
    for side, items in enumerate((objects, targets)):
        for place, item in enumerate(items):
            namesakes.setdefault(clean_name(item.label), ([], []))[side].append(place)
    for own, others in (pair for pair in namesakes.values() if len(pair[0]) == len(pair[1])):
        for place, other in zip(own, others, strict=True):
            boxes = objects[place].box, targets[other].box
            if boxes.count(NO_BOX) >= min(len(own), 2):
                places[place] = other
    return places


def merge_graph(base: ImageRecord, part: ImageRecord, tally: Counter[str]) -> None:
    """Adds `part` to `base`. Objects are the same by id, or else by label and overlap."""
    base.objects = objects = base.objects or []
    incoming = part.objects or []
    known = {key: place for place, item in enumerate(objects) for key in item.ids[1:]}
    known |= {item.ids[0]: place for place, item in enumerate(objects) if item.ids}
    same_origin = (base.source, base.image_id) == (part.source, part.image_id)
    by_id = [
        next((known[key] for key in item.ids if key in known), None) if same_origin else None
        for item in incoming
    ]
    strangers = [item for item, place in zip(incoming, by_id, strict=True) if place is None]
    by_box = match_boxes(strangers, objects, SAME_OBJECT_IOU, same_label=True)
    matches = zip(by_box, _match_names(strangers, objects), strict=True)
    by_look = (named if boxed is None else boxed for boxed, named in matches)
    places = []
    for item, place in zip(incoming, by_id, strict=True):
        if place is None and (place := next(by_look)) is None:
            place = len(objects)
            objects.append(item)
        else:
            twin = objects[place]
            twin.box = item.box if twin.box == NO_BOX else twin.box
            for name in item.attributes:
                if name not in twin.attributes:
                    twin.describe(name, item.attribute_score(name))
            if same_origin and item.ids != twin.ids:  # A later file may know it by any of these.
                twin.ids += tuple(key for key in item.ids if key not in twin.ids)
        places.append(place)
    added = len([item for item, at in zip(incoming, places, strict=True) if objects[at] is item])
    tally["objects merged: described by several files"] += len(incoming) - added
    tally["objects added: missing from the image's first file"] += added

    if part.relations is None:
        return
    base.relations = base.relations or []
    stated = {(r.subject, clean_name(r.predicate), r.object) for r in base.relations}
    for relation in part.relations:
        relation.subject, relation.object = places[relation.subject], places[relation.object]
        if stated and (relation.subject, clean_name(relation.predicate), relation.object) in stated:
            tally["relations merged: stated by several files"] += 1
        else:
            base.relations.append(relation)


def merge_captions(parts: Sequence[ImageRecord], tally: Counter[str]) -> list[str]:
    """A caption that a second file repeats is kept once. Repeats within a file all stay."""
    captions: list[str] = []
    for part in parts:
        if not part.captions:
            continue
        earlier = {clean_name(caption).rstrip(" .") for caption in captions}
        for caption in part.captions:
            if not caption.strip():
                tally["captions dropped: empty"] += 1
            elif earlier and clean_name(caption).rstrip(" .") in earlier:
                tally["captions merged: given by several files"] += 1
            else:
                captions.append(caption)
    return captions
