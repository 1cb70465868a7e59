"""GQA's `train_sceneGraphs.json` and `val_sceneGraphs.json`."""

from collections.abc import Iterator

from msgspec import Struct

from graphcap.formats.records import Context, ImageRecord, Object, Relation, as_id, split_named
from graphcap.formats.source import Input, Source
from graphcap.formats.visual_genome import genome_record, image_data_for


class _Relation(Struct, gc=False):
    name: str
    object: str | int


class _Object(Struct, gc=False):
    name: str
    x: float
    y: float
    w: float
    h: float
    attributes: tuple[str, ...] = ()
    relations: tuple[_Relation, ...] | dict[str, _Relation] = ()


class _Image(Struct, gc=False):
    width: float
    height: float
    objects: dict[str, _Object]


def read_gqa(path: Input, context: Context | None = None) -> Iterator[ImageRecord]:
    """COCO ids come from Visual Genome's `image_data.json`, and the split from the file's name."""
    source = Source.of(path)
    image_data = image_data_for(source, context or Context())
    split = split_named(source.name.partition("_")[0])
    for key, value in source.records():
        image = source.convert(value, _Image, f"image {key}")
        image_id = as_id(key)
        if not isinstance(image_id, int):
            raise source.error(f"the key '{key}' is no Visual Genome image id. Remove that record.")
        record = genome_record(image_id, image_data)
        record.width, record.height, record.split = image.width, image.height, split
        record.objects, record.relations = [], []
        places = {object_id: place for place, object_id in enumerate(image.objects)}
        for place, item in enumerate(image.objects.values()):
            box = item.x, item.y, item.x + item.w, item.y + item.h
            record.objects.append(Object(item.name, box, item.attributes))
            links = item.relations
            for link in links.values() if isinstance(links, dict) else links:
                if str(link.object) not in places:
                    raise source.error(
                        f"image {key} has a relation to the unlisted object {link.object}. "
                        "Correct or remove that record."
                    )
                record.relations.append(Relation(place, link.name, places[str(link.object)]))
        yield record.checked(source)
