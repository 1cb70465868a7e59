"""Tells a file's format by its structure."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from graphcap.formats.bottom_up import read_bottom_up_folder, read_bottom_up_tsv
from graphcap.formats.boxes import in_pixels
from graphcap.formats.coco import read_coco
from graphcap.formats.gqa import read_gqa
from graphcap.formats.karpathy import read_karpathy
from graphcap.formats.psg import read_psg
from graphcap.formats.records import Context, ImageRecord
from graphcap.formats.scene_graph_benchmark import read_scene_graph_benchmark
from graphcap.formats.source import Source
from graphcap.formats.vg150 import read_vg150
from graphcap.formats.visual_genome import read_visual_genome
from graphcap.runtime.errors import GraphcapError, some


class Format(NamedTuple):
    name: str
    reader: Callable[[Source, Context], Iterator[ImageRecord]]
    holds: str = "graphs"

    def read(self, source: Source, context: Context) -> Iterator[ImageRecord]:
        return in_pixels(self.reader(source, context), source, context.tally)


BOTTOM_UP = "bottom-up features"
IMAGE_DATA = Format("Visual Genome image data", lambda source, context: iter(()))
_IMAGE_DATA_FIELDS = {"image_id", "id", "width", "height", "url", "coco_id", "flickr_id"}
_KNOWN = (
    "graphcap reads COCO captions, instances and graphs, Karpathy files, Visual Genome, VG150, "
    "GQA, PSG, Scene-Graph-Benchmark predictions and bottom-up features."
)


def recognise(source: Source) -> Format:
    if source.path.is_dir():
        if next(source.path.glob("*.npz"), None):
            return Format(BOTTOM_UP, read_bottom_up_folder)
        raise source.error("this is a folder without .npz features. Name a file in it.")
    head = _head(source)
    if head.startswith(b"\x89HDF"):
        return Format("VG150", read_vg150)
    if re.match(rb'(\xef\xbb\xbf)?\s*"?\w[^\t\r\n]*(\t[^\t\r\n]+){4}', head):
        return Format(BOTTOM_UP, read_bottom_up_tsv)
    if re.match(rb'(\xef\xbb\xbf)?\s*(\[|\{\s*"\d+")', head):
        found = _by_first_record(source)
    elif re.match(rb"(\xef\xbb\xbf)?\s*(\{|$)|\xff\xfe|\xfe\xff", head):
        found = _by_keys(source)
    else:
        found = None
    if found is None:
        raise source.error(f"this is no known kind of file. {_KNOWN}")
    return found


def image_data_among(sources: Iterable[Source]) -> Source | None:
    """The one file that is Visual Genome's image data. Only the start of each is read."""
    found = {
        str(source): source
        for source in sources
        if source.path.is_file()
        and re.match(rb"(\xef\xbb\xbf)?\s*\[", _head(source))
        and _by_first_record(source) is IMAGE_DATA
    }
    if len(found) > 1:
        raise GraphcapError(
            f"{some(found)} all hold image data. Keep each beside its graphs as image_data.json, "
            "and name only the graphs."
        )
    return next(iter(found.values()), None)


def _head(source: Source) -> bytes:
    with source.open("rb") as file:
        return file.read(4096)


def _by_first_record(source: Source) -> Format | None:
    """For formats with a record per image, which can be too large to load."""
    key, record = next(source.records(), (None, None))
    if key is None:
        raise source.error("the list is empty. Download or write the file again.")
    fields = set(record) if isinstance(record, dict) else set()
    if isinstance(key, str):
        if "rel_pairs" in fields:
            return Format("Scene-Graph-Benchmark predictions", read_scene_graph_benchmark)
        return Format("GQA", read_gqa) if "objects" in fields else None
    if fields & {"objects", "relationships", "attributes"}:
        return Format("Visual Genome", read_visual_genome)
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
        items = document.get(key)
        is_listed = isinstance(items, list) and items and isinstance(items[0], dict)
        return set(items[0]) if is_listed else set()

    if "predicate_classes" in document:
        return Format("PSG", read_psg)
    if first_of("images") & {"sentences", "split"} and "annotations" not in document:
        return Format("Karpathy captions", read_karpathy, "captions")
    if "caption" in first_of("annotations"):
        return Format("COCO captions", read_coco, "captions")
    if "annotations" in document and "categories" in document:
        return Format("COCO graphs" if "rel_annotations" in document else "COCO boxes", read_coco)
    return None
