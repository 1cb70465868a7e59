"""VRD's own `annotations_train.json` and `annotations_test.json`."""

from collections.abc import Iterator

from msgspec import Struct

from graphcap.formats.records import (
    Context,
    ImageRecord,
    Object,
    Relation,
    photo_record,
    split_in_name,
)
from graphcap.formats.source import Input, Source


class _Object(Struct, frozen=True, gc=False):
    category: int
    bbox: tuple[float, float, float, float]


class _Relation(Struct, gc=False):
    subject: _Object
    predicate: int
    object: _Object


def read_vrd(path: Input, context: Context | None = None) -> Iterator[ImageRecord]:
    """Each relation brings its own ends, so those of one category and box are one object.

    Boxes are ymin, ymax, xmin, xmax. The split comes from the file's name.
    """
    source = Source.of(path)
    labels, predicates = _names(source, "objects.json"), _names(source, "predicates.json")
    for name, value in source.document.items():
        links = source.convert(value, list[_Relation], f"image {name}")
        ends = dict.fromkeys(end for link in links for end in (link.subject, link.object))
        places = {end: place for place, end in enumerate(ends)}
        record = photo_record(name)
        record.split, record.objects = split_in_name(source.name), []
        try:
            for end in ends:
                y0, y1, x0, x1 = end.bbox
                record.objects.append(Object(labels[end.category], (x0, y0, x1, y1)))
            record.relations = [
                Relation(places[link.subject], predicates[link.predicate], places[link.object])
                for link in links
            ]
        except KeyError as error:
            raise source.error(
                f"image {name} has the unlisted category or predicate {error}. "
                "Correct or remove that record."
            ) from None
        yield record.checked(source)


def _names(source: Source, file: str) -> dict[int, str]:
    if not (names := source.companion(file)):
        raise source.error(f"VRD's labels are numbers. Put its {file} beside this file.")
    return dict(enumerate(names.convert(names.document, list[str])))
