"""What every reader yields: one record per image, as the file had it."""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

from msgspec import Struct

from graphcap.formats.columns import Columns
from graphcap.formats.file_names import as_text, coco_id_of
from graphcap.formats.source import Source
from graphcap.graph.notation import PlainGraph
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.limits import MAX_CAPTION_CHARACTERS, MAX_OBJECTS, MAX_RELATIONS

COCO, VISUAL_GENOME, PHOTO, BARE = "coco", "visual-genome", "photo", "id"
ITEM = "item"
"""The source of a graph that is no whole photo's, as a region's is. It merges with no other."""
SPLITS = ("train", "val", "test")

ImageId = int | str
Box = tuple[float, float, float, float]
BoxFrame = Literal["auto", "upright", "stored"]

NO_BOX: Box = (0, 0, 0, 0)


class Object(Struct, array_like=True, gc=False):
    """`box` is xyxy in pixels, or `NO_BOX`. Other files refer to it by `ids`, the source's own.

    `attribute_scores` has the confidence of those attributes that are not certain.
    """

    label: str
    box: Box
    attributes: tuple[str, ...] = ()
    ids: tuple[int, ...] = ()
    score: float = 1.0
    feature_row: int = -1
    attribute_scores: dict[str, float] | None = None

    def describe(self, attribute: str, score: float = 1.0) -> None:
        self.attributes += (attribute,)
        if score != 1:
            self.attribute_scores = (self.attribute_scores or {}) | {attribute: score}

    def attribute_score(self, attribute: str) -> float:
        return self.attribute_scores.get(attribute, 1.0) if self.attribute_scores else 1.0


class Relation(Struct, array_like=True, gc=False):
    """`subject` and `object` are positions in the record's objects."""

    subject: int
    predicate: str
    object: int
    score: float = 1.0
    count: int = 1


class ImageRecord(Struct, array_like=True, gc=False):
    """One file's account of one image.

    `coco_id` is set only where the file states it, or a name has COCO's pattern. The `source` of
    any other image in a COCO-style file is `PHOTO` if it has a name, and `BARE` if not.

    `objects` and `relations` are None where the file says nothing of them, which is not the same
    as an empty list. A size of zero is unknown. `features` is an [objects, width] array, and
    `feature_map` a [channels, rows, columns] one; they move to disk as `feature_row` and `map_row`.
    `is_upright` says that the boxes are known to lie on the photo as viewers show it.
    """

    source: str
    image_id: ImageId
    coco_id: int | None = None
    file_name: str | None = None
    width: float = 0
    height: float = 0
    split: str | None = None
    objects: list[Object] | None = None
    relations: list[Relation] | None = None
    captions: list[str] = []
    features: Any = None
    feature_map: Any = None
    map_row: int = -1
    photo: str | None = None
    annotated_by: tuple[int, ...] = ()
    is_upright: bool = False

    def checked(self, source: object) -> Self:
        """The record, once it is known to be finite, within the limits and free of loose ends."""
        objects, relations = self.objects or (), self.relations or ()
        longest = max(map(len, self.captions), default=0)
        problem = None
        if len(objects) > MAX_OBJECTS:
            problem = f"has {len(objects):,} objects, over the limit of {MAX_OBJECTS:,}"
        elif len(relations) > MAX_RELATIONS:
            problem = f"has {len(relations):,} relations, over the limit of {MAX_RELATIONS:,}"
        elif longest > MAX_CAPTION_CHARACTERS:
            problem = f"has a caption over the limit of {MAX_CAPTION_CHARACTERS:,} characters"
        elif not (0 <= self.width < math.inf and 0 <= self.height < math.inf):
            problem = f"has the size {self.width} x {self.height}"
        for item in objects:
            scores = sum(item.attribute_scores.values()) if item.attribute_scores else 0
            if not math.isfinite(sum(item.box, item.score + scores)):
                problem = f"has a '{item.label}' whose box or score is not a number: {item.box}"
        nodes = range(len(objects))
        for relation in relations:
            if relation.subject not in nodes or relation.object not in nodes:
                problem = (
                    f"has a relation from object {relation.subject} to {relation.object}, "
                    f"but only {len(objects)} objects"
                )
            elif not math.isfinite(relation.score):
                problem = f"has a '{relation.predicate}' relation whose score is not a number"
        if problem:
            raise GraphcapError(
                f"{source}: image {self.image_id} {problem}. Correct or remove that record."
            )
        return self


class PhotoSize(NamedTuple):
    """Width and height once upright, and the EXIF orientation, 1 to 8, that turns it so."""

    upright: tuple[int, int]
    orientation: int = 1

    @property
    def is_sideways(self) -> bool:
        return self.orientation >= 5

    @property
    def stored(self) -> tuple[int, int]:
        return self.upright[::-1] if self.is_sideways else self.upright


@dataclass
class Context:
    """What a reader may need beside its file.

    Attributes:
        tally: Counts all that is merged, clipped or dropped, by reason.
        image_data: Visual Genome's `image_data.json`, where it is not beside the file.
        photo_size: The size of the photo with a given name or path, if there is one.
        box_frame: What boxes on turned photos were drawn on, or None if no box meets its photo.
        columns: What the user says of the columns of tables.
        graphs_from_captions: Set by a reader whose graphs were written from their captions.
    """

    tally: Counter[str] = field(default_factory=Counter)
    image_data: Source | None = None
    photo_size: Callable[[str], PhotoSize | None] = lambda name: None
    box_frame: BoxFrame | None = "auto"
    columns: Columns = field(default_factory=Columns)
    graphs_from_captions: bool = False


def as_id(value: ImageId) -> ImageId:
    """An id as a number where it is one, so that "42" and 42 are the same image."""
    if isinstance(value, int):
        return value
    value = value.strip()
    return int(value) if value.isdecimal() and len(value) < 19 else value


def written_id(cell: str) -> str:
    """An id or name from a text file, where a spreadsheet may have respelled a number."""
    if not cell[:1].isdecimal() or cell.isdecimal():
        return cell
    if re.fullmatch(r"\d+[.,]0{1,2}", cell):
        return re.split("[.,]", cell)[0]
    if re.fullmatch(r"\d{1,3}([.,' \xa0\u202f]\d{3})+|\d([.,]\d+e|e\+)\+?\d+", cell, re.I):
        raise GraphcapError(f"'{cell}' is no image id. Write it in plain digits.")
    return cell


def item_name(image: ImageId, item: ImageId) -> str:
    """The `file_name` of one of an image's graphs, which matches no photo's."""
    return f"{image} [{item}]"


def image_of_item(name: str) -> str:
    return name.rpartition(" [")[0]


def set_graph(record: ImageRecord, graph: PlainGraph) -> None:
    """Gives a record these objects, without boxes, and their relations and attributes."""
    record.objects = [Object(label, NO_BOX) for label in graph.objects]
    record.relations = [Relation(*relation) for relation in graph.relations]
    for node, name in graph.attributes:
        record.objects[node].describe(name)


def photo_record(file_name: str) -> ImageRecord:
    """The record of an image known only by its photo."""
    file_name, coco_id = as_text(file_name), coco_id_of(file_name)
    if coco_id is None:
        return ImageRecord(PHOTO, file_name, file_name=file_name)
    return ImageRecord(COCO, coco_id, coco_id, file_name)


def split_named(name: str) -> str | None:
    """The split that a word stands for. Karpathy's `restval` is training data."""
    name = name.strip().lower()
    synonyms = {"restval": "train", "training": "train", "testing": "test"}
    synonyms |= dict.fromkeys(("valid", "validation", "dev"), "val")
    return name if name in SPLITS else synonyms.get(name)


def split_in_name(file_name: str) -> str | None:
    """As in `val2017.txt`, `coco_test.csv` or `Flickr_8k.devImages.txt`."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", file_name)
    splits = set(filter(None, map(split_named, words)))
    if splits == {"test", "val"} and "dev" in words:  # COCO's test-dev.
        return "test"
    return splits.pop() if len(splits) == 1 else None
