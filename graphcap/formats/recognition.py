"""Tells a file's format by its structure."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from graphcap.formats.bottom_up import read_bottom_up_folder, read_bottom_up_tsv
from graphcap.formats.boxes import in_pixels
from graphcap.formats.coco import read_coco
from graphcap.formats.columns import Columns
from graphcap.formats.entries import ask_for_columns, find_layout, read_table
from graphcap.formats.gqa import read_gqa
from graphcap.formats.karpathy import read_karpathy
from graphcap.formats.psg import read_psg
from graphcap.formats.records import Context, ImageRecord
from graphcap.formats.scene_graph_benchmark import read_scene_graph_benchmark
from graphcap.formats.source import Source
from graphcap.formats.tables import open_table
from graphcap.formats.vg150 import read_vg150
from graphcap.formats.visual_genome import (
    files_by_id,
    read_region_descriptions,
    read_region_graphs,
    read_visual_genome,
)
from graphcap.formats.vrd import read_vrd
from graphcap.runtime.errors import GraphcapError, some


class Format(NamedTuple):
    """`holds` is "graphs" or "captions". Some graphs bring their captions, as `is_captioned`."""

    name: str
    reader: Callable[[Source, Context], Iterator[ImageRecord]]
    holds: str = "graphs"
    is_captioned: bool = False

    def read(self, source: Source, context: Context) -> Iterator[ImageRecord]:
        return in_pixels(self.reader(source, context), source, context.tally)


_BOTTOM_UP = "bottom-up features"
GRAPH_TABLE, CAPTION_TABLE = "written graphs", "a caption table"
IMAGE_DATA = Format("Visual Genome image data", lambda source, context: iter(()))
_VISUAL_GENOME = Format("Visual Genome", read_visual_genome)
_IMAGE_DATA_FIELDS = {"image_id", "id", "width", "height", "url", "coco_id", "flickr_id"}
_KNOWN = (
    "graphcap reads COCO captions, instances and graphs, Karpathy files, Visual Genome, VG150, "
    "GQA, PSG, VRD, Scene-Graph-Benchmark predictions, bottom-up features, and tables that give "
    "an image and a caption, or a written graph, in each row."
)
_BOTTOM_UP_ROW = rb'\s*"?(image_id"?\t"?image_w|\w[^\t\r\n]*(\t"? *[\d.]+ *"?){3}\t[^\t\r\n .]{8})'
_OTHER_BOXES = {
    "Pascal VOC": rb"\s*(<[?!][^>]*>\s*)*<annotation[\s>]",
    "YOLO": rb"(\s*\d+([ \t]+[\d.e-]+){4,}[ \t]*(\r?\n|$))+[\d.e \t-]*$|(?s:.*\n)?(nc|train): ",
    "Open Images": rb"[^\n]*ImageID[^\n]*XMin",
}


def recognise(source: Source, columns: Columns | None = None, *, wanted: str = "graphs") -> Format:
    """A file that has both is read for what is `wanted`: "graphs" or "captions".

    "references" are captions, grouped as the file's graphs are.
    """
    if source.is_folder:
        return _of_folder(source)
    found = None
    if source.head.startswith(b"\x89HDF"):
        found = Format("VG150", read_vg150)
    elif re.match(_BOTTOM_UP_ROW, source.head):
        found = Format(_BOTTOM_UP, read_bottom_up_tsv)
    elif source.json_opening == "[" or re.match(rb'\s*\{\s*"\d+"', source.head):
        found = _by_first_record(source, wanted)
    elif source.json_opening:
        found = _by_keys(source)
    else:
        _refuse_other_boxes(source, source)
    found = found or _of_table(source, columns or Columns(), wanted)
    if found is None:
        raise source.error(f"this is no known kind of file. {_KNOWN}")
    return found


def image_data_among(sources: Iterable[Source]) -> Source | None:
    """The one file that is Visual Genome's image data. Only the start of each is read."""
    found = {
        str(source): source
        for source in sources
        if not source.is_folder
        and source.json_opening == "["
        and _by_first_record(source, "graphs") is IMAGE_DATA
    }
    if len(found) > 1:
        raise GraphcapError(
            f"{some(found)} all hold image data. Keep each beside its graphs as image_data.json, "
            "and name only the graphs."
        )
    return next(iter(found.values()), None)


def _of_folder(source: Source) -> Format:
    if next(source.path.glob("*.npz"), None):
        return Format(_BOTTOM_UP, read_bottom_up_folder)
    if files_by_id(source):
        return _VISUAL_GENOME
    for pattern in ("*.xml", "*.yaml", "*.txt", "*/*.xml", "labels/**/*.txt"):
        for file in islice(source.path.glob(pattern), 20):
            _refuse_other_boxes(source, Source(file))
    raise source.error("this is a folder without tables or .npz features. Name a file in it.")


def _refuse_other_boxes(source: Source, file: Source) -> None:
    for name, pattern in _OTHER_BOXES.items():
        if re.match(pattern, file.head):
            raise source.error(
                f"these are {name} annotations, which graphcap does not read. Convert them to "
                "COCO's format, as FiftyOne and Datumaro do."
            )


def _of_table(source: Source, columns: Columns, wanted: str) -> Format | None:
    table = open_table(source, columns)
    if table is None:
        return None
    if not table.sample:
        raise source.error("the table has no rows. Download or write the file again.")
    layout = find_layout(table, columns)
    if layout.graph is not None and (wanted != "captions" or not layout.captions):
        reader = partial(read_table, table, layout)
        return Format(GRAPH_TABLE, reader, is_captioned=bool(layout.captions))
    cells = (row.get(name) for row in table.sample for name in layout.captions)
    if layout.captions and not any(isinstance(cell, str | list | tuple | dict) for cell in cells):
        return None
    if layout.captions and (layout.has_images or table.header == ["caption"]):
        reader = partial(read_table, table, layout._replace(graph=None))
        return Format(CAPTION_TABLE, reader, "captions")
    if layout.captions or (wanted != "graphs" and layout.has_images):
        raise ask_for_columns(table, "image" if layout.captions else "caption")
    return None


def _by_first_record(source: Source, wanted: str) -> Format | None:
    """For formats with a record per image, which can be too large to load."""
    key, record = next(source.records(), (None, None))
    if key is None:
        raise source.error("the list is empty. Download or write the file again.")
    fields = set(record) if isinstance(record, dict) else set()
    if isinstance(key, str):
        if "rel_pairs" in fields:
            return Format("Scene-Graph-Benchmark predictions", read_scene_graph_benchmark)
        return Format("GQA", read_gqa) if "objects" in fields else _of_vrd(source)
    if "regions" in fields:
        regions = (
            r for _, image in islice(source.records(), 20) for r in _listed(image, "regions")
        )
        if wanted != "captions" and "objects" in next(regions, {}):
            return Format("Visual Genome region graphs", read_region_graphs, is_captioned=True)
        return Format("Visual Genome region descriptions", read_region_descriptions, "captions")
    has_captions = wanted != "graphs" and fields & {"caption", "captions", "text"}
    if fields & {"objects", "relationships", "attributes"} and not has_captions:
        return _VISUAL_GENOME
    return IMAGE_DATA if _is_image_data(source, record) else None


def _is_image_data(source: Source, record: Any) -> bool:
    """Other lists have sizes too, so only a file of that name may add plain fields of its own."""
    if not (isinstance(record, dict) and {"width", "height"} <= record.keys()):
        return False
    others = [record[field] for field in record.keys() - _IMAGE_DATA_FIELDS]
    is_named = source.name.startswith("image_data")
    return not others or (is_named and not any(isinstance(value, list | dict) for value in others))


def _by_keys(source: Source) -> Format | None:
    document = source.document

    def first_of(key: str) -> set[str]:
        return set(next(_listed(document, key), ()))

    if "predicate_classes" in document:
        return Format("PSG", read_psg)
    is_karpathys = {"filename", "split"} <= first_of("images") and "caption" not in first_of(
        "images"
    )
    if is_karpathys and "annotations" not in document:
        return Format("Karpathy captions", read_karpathy, "captions")
    if "caption" in first_of("annotations"):
        return Format("COCO captions", read_coco, "captions")
    if "annotations" in document and "categories" in document:
        return Format("COCO graphs" if "rel_annotations" in document else "COCO boxes", read_coco)
    if "objects" in document and document.keys() & {"image_id", "relationships"}:
        return _VISUAL_GENOME
    return _of_vrd(source)


def _of_vrd(source: Source) -> Format | None:
    first = next((item for name in source.document for item in _listed(source.document, name)), {})
    return Format("VRD", read_vrd) if {"subject", "predicate", "object"} <= first.keys() else None


def _listed(record: Any, key: str) -> Iterator[dict[str, Any]]:
    """The JSON objects that a record lists under a key."""
    items = record.get(key) if isinstance(record, dict) else None
    return (
        (item for item in items if isinstance(item, dict)) if isinstance(items, list) else iter(())
    )
