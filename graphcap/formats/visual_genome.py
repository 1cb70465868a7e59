"""Visual Genome 1.2 and 1.4: its graph files, its regions and its image data."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from graphcap.formats.boxes import believable_size, boxes_of, size_of
from graphcap.formats.file_names import base_name
from graphcap.formats.records import (
    ITEM,
    NO_BOX,
    VISUAL_GENOME,
    Context,
    ImageRecord,
    Object,
    Relation,
    item_name,
)
from graphcap.formats.source import Input, Source


class ImageData(Struct, gc=False):
    width: float
    height: float
    image_id: int | None = None
    id: int | None = None
    coco_id: int | None = None
    url: str | None = None


class _Object(Struct, gc=False):
    x: float | None = None
    y: float | None = None
    w: float | None = None
    h: float | None = None
    object_id: int | None = None
    id: int | None = None
    name: str | None = None
    names: tuple[str, ...] | str | None = None
    attributes: tuple[str, ...] | None = None
    merged_object_ids: tuple[int, ...] | None = None
    attribute: "_Object | str | list[str] | None" = None  # The official driver wraps objects.
    bbox: Any = None
    box: Any = None

    def __post_init__(self) -> None:
        """An object has all of a box or none of it."""
        if self.x is None or self.y is None or self.w is None or self.h is None:
            missing = [key for key in "xywh" if getattr(self, key) is None]
            if len(missing) < 4 or self.bbox or self.box:
                raise ValueError(f"Object missing required field `{missing[0]}`")


class _Relationship(Struct, gc=False):
    predicate: str
    subject_id: int | None = None
    object_id: int | None = None
    subject: _Object | None = None
    object: _Object | None = None


class _Image(Struct, gc=False):
    image_id: int | None = None
    id: int | None = None
    objects: list[_Object] | None = None
    attributes: list[_Object] | None = None
    relationships: list[_Relationship] | None = None


class _Region(_Image, gc=False):
    phrase: str = ""
    region_id: int | None = None


class _Regions(_Image, gc=False):
    regions: tuple[_Region, ...] = ()


def read_image_data(path: Input) -> dict[int, ImageData]:
    """Sizes and COCO ids by Visual Genome id, in the file's order."""
    source = Source.of(path)
    images = {}
    for position, value in source.records():
        image = source.convert(value, ImageData, f"record {position}")
        images[_id_of(image, source, position)] = image
    uses = Counter(base_name(image.url or "") for image in images.values())
    for image in images.values():
        # A server's folders are not the user's, so they are kept only to tell names apart.
        if image.url and "://" in image.url and uses[base_name(image.url)] == 1:
            image.url = base_name(image.url)
    return images


def image_data_for(source: Source, context: Context) -> dict[int, ImageData]:
    found = context.image_data or source.companion("image_data*.json")
    if not found and source.folder_name == "by-id":  # The official driver's, below its downloads.
        found = Source(source.path.absolute().parent).companion("image_data*.json")
    return read_image_data(found) if found else {}


def genome_record(image_id: int, image_data: dict[int, ImageData]) -> ImageRecord:
    data = image_data.get(image_id) or ImageData(0, 0)
    name = data.url or f"{image_id}.jpg"
    return ImageRecord(VISUAL_GENOME, image_id, data.coco_id, name, data.width, data.height)


def read_visual_genome(path: Input, context: Context | None = None) -> Iterator[ImageRecord]:
    """Streams any of the four graph files, or the official driver's files of one image each.

    Of several names, an object takes the first.
    """
    source, context = Source.of(path), context or Context()
    image_data = image_data_for(source, context)
    for file in map(Source, files_by_id(source)) if source.is_folder else [source]:
        for position, value in file.records() if file.json_opening == "[" else [(1, file.document)]:
            image = file.convert(value, _Image, _describe(position, value))
            record = genome_record(_id_of(image, file, position), image_data)
            _fill(record, image, context.tally)
            yield record.checked(file)


def files_by_id(folder: Source) -> list[Path]:
    """`1.json`, `2.json` and so on, as the official driver writes them into `by-id`."""
    files = [file for file in folder.path.glob("*.json") if file.stem.isdecimal()]
    return sorted(files, key=lambda file: int(file.stem))


def read_region_graphs(path: Input, context: Context | None = None) -> Iterator[ImageRecord]:
    """A record for each region that has objects, with its phrase. Boxes are the whole image's."""
    source, context = Source.of(path), context or Context()
    context.graphs_from_captions = True
    for image, regions in _regions(source, context):
        records = []
        for place, region in enumerate(regions):
            if not (region.objects or region.relationships):
                context.tally["regions dropped: a phrase, but no graph"] += 1
                continue
            own = region.id if region.region_id is None else region.region_id
            item_id = f"{image.image_id}-{place}" if own is None else own
            name = item_name(image.image_id, item_id)
            records.append(record := ImageRecord(ITEM, item_id, None, name))
            record.captions, record.relations = [region.phrase.strip()], []
            _fill(record, region, context.tally)
        boxes = boxes_of(*records)
        size = believable_size(boxes, size_of(image), context.tally) if boxes else (0, 0)
        for record in records:
            record.width, record.height = size
            yield record.checked(source)


def read_region_descriptions(path: Input, context: Context | None = None) -> Iterator[ImageRecord]:
    """A record for each image, whose captions are the phrases of its regions."""
    source = Source.of(path)
    for image, regions in _regions(source, context or Context()):
        image.captions = [region.phrase.strip() for region in regions]
        yield image.checked(source)


def _regions(source: Source, context: Context) -> Iterator[tuple[ImageRecord, Sequence[_Region]]]:
    image_data = image_data_for(source, context)
    for position, value in source.records():
        image = source.convert(value, _Regions, _describe(position, value))
        if image.image_id is None and image.id is None and image.regions:
            image.image_id = image.regions[0].image_id
        yield genome_record(_id_of(image, source, position), image_data), image.regions


def _describe(position: int, value: Any) -> str:
    image_id = value.get("image_id", value.get("id")) if isinstance(value, dict) else None
    return f"record {position} (image {image_id})"


def _id_of(image: _Image | ImageData, source: Source, position: int) -> int:
    image_id = image.id if image.image_id is None else image.image_id
    if image_id is None:
        raise source.error(f"record {position} has no image_id. Correct or remove that record.")
    return image_id


def _fill(record: ImageRecord, image: _Image, tally: Counter[str]) -> None:
    objects: list[Object] = []
    places: dict[int | None, int] = {}

    def place_of(item: _Object, listed: bool = False) -> int:
        object_id = item.id if item.object_id is None else item.object_id
        if object_id in places:
            if item.attributes:
                objects[places[object_id]].attributes += item.attributes
            if listed:
                tally["objects merged: listed twice under one id"] += 1
            return places[object_id]
        names = item.names or item.name or ""
        if not isinstance(names, str):
            if len(names) > 1:
                tally["names dropped: an object keeps its first"] += len(names) - 1
            names = names[0]
        ids: tuple[int, ...] = ()
        if object_id is not None:
            ids = (object_id, *item.merged_object_ids) if item.merged_object_ids else (object_id,)
            places[object_id] = len(objects)
        x, y, box = item.x or 0, item.y or 0, NO_BOX
        if item.w is not None and item.h is not None:
            box = x, y, x + item.w, y + item.h
        objects.append(Object(names, box, item.attributes or (), ids))
        return len(objects) - 1

    for item in (*(image.objects or ()), *(image.attributes or ())):
        if isinstance(item.attribute, _Object):
            place_of(item.attribute)
        else:
            place_of(item, listed=True)
    record.objects = objects
    if image.relationships is None:
        return
    for place, known in enumerate(objects):
        for merged_id in known.ids[1:]:
            places.setdefault(merged_id, place)
    record.relations = []
    for link in image.relationships:
        subject = place_of(link.subject) if link.subject else places.get(link.subject_id)
        target = place_of(link.object) if link.object else places.get(link.object_id)
        if subject is None or target is None:
            tally["relations dropped: an end is missing from the objects"] += 1
        else:
            record.relations.append(Relation(subject, link.predicate, target))
