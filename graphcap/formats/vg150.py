"""Xu et al.'s VG150: `VG-SGG.h5`, with its dictionary and `image_data.json` beside it."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from graphcap.formats.records import Context, ImageRecord, Object, Relation
from graphcap.formats.source import Input, Source
from graphcap.formats.visual_genome import genome_record, image_data_for

_CORRUPT_IMAGES = {1592, 1722, 4616, 4617}
_SPLITS = {0: "train", 1: "val", 2: "test"}
_VAL_IMAGES = 5_000
_RANGES = ("img_to_first_box", "img_to_last_box", "img_to_first_rel", "img_to_last_rel")
_KEYS = ("split", *_RANGES, "boxes_1024", "labels", "relationships", "predicates")


class _Dictionary(Struct):
    idx_to_label: dict[int, str]
    idx_to_predicate: dict[int, str]
    idx_to_attribute: dict[int, str] | None = None


def read_vg150(path: Input, context: Context | None = None) -> Iterator[ImageRecord]:
    """The file has no image ids: its rows follow `image_data.json`, less four corrupt images.

    It has no validation split either. As is usual, the first 5,000 training images that have
    relations become one (at most a tenth of them).
    """
    source, context = Source.of(path), context or Context()
    arrays = _read_arrays(source)
    found = source.companion("*dicts-with-attri.json") or source.companion("*dicts*.json")
    image_data = image_data_for(source, context)
    if found is None or not image_data:
        missing = "image_data.json" if found else "VG-SGG-dicts.json"
        raise source.error(f"it needs {missing}. Put that in the same folder.")
    names = found.convert(found.document, _Dictionary)
    image_ids = [image_id for image_id in image_data if image_id not in _CORRUPT_IMAGES]
    if len(image_ids) != len(arrays["split"]):
        raise source.error(
            f"it has {len(arrays['split']):,} images, but image_data.json has {len(image_ids):,} "
            "without the four corrupt ones. Use the image_data.json that it was built from."
        )
    split = arrays["split"].copy()
    if not (split == 1).any():
        related = np.flatnonzero((split == 0) & (arrays["img_to_first_rel"] >= 0))
        split[related[: min(_VAL_IMAGES, len(related) // 10)]] = 1

    for row, image_id in enumerate(image_ids):
        record = genome_record(image_id, image_data)
        try:
            record.split = _SPLITS[split[row]]
            _fill(record, row, arrays, names)
        except (KeyError, IndexError) as error:
            raise source.error(
                f"row {row} (image {image_id}) has the index {error}, which neither it nor "
                f"{found.name} holds. Use the dictionary that came with it."
            ) from None
        yield record.checked(source)


def _read_arrays(source: Source) -> dict[str, np.ndarray]:
    import h5py

    try:
        with source.open("rb") as file, h5py.File(file) as h5:
            if missing := [key for key in _KEYS if key not in h5]:
                raise source.error(f"it has no '{missing[0]}'. Give VG-SGG.h5, not the image file.")
            return {key: h5[key][:] for key in (*_KEYS, "attributes") if key in h5}
    except OSError:
        raise source.error("the HDF5 file is cut short or broken. Download it again.") from None


def _fill(record: ImageRecord, row: int, arrays: dict[str, np.ndarray], names: _Dictionary) -> None:
    first_box, last_box, first_relation, last_relation = (int(arrays[key][row]) for key in _RANGES)
    if last_box >= len(arrays["labels"]) or last_relation >= len(arrays["predicates"]):
        raise IndexError(max(last_box, last_relation))
    rows = slice(max(first_box, 0), last_box + 1)
    centre, size = np.hsplit(arrays["boxes_1024"][rows], 2)
    corner = centre - size // 2
    boxes = np.hstack([corner, corner + size]) * (max(record.width, record.height) / 1024)
    labels = arrays["labels"][rows].ravel().tolist()
    record.objects = [
        Object(names.idx_to_label[label], tuple(box))
        for label, box in zip(labels, boxes.tolist(), strict=True)
    ]
    if "attributes" in arrays:
        attributes = names.idx_to_attribute or {}
        for item, padded in zip(record.objects, arrays["attributes"][rows].tolist(), strict=True):
            item.attributes = tuple(attributes[index] for index in padded if index)
    rows = slice(max(first_relation, 0), last_relation + 1)
    ends = (arrays["relationships"][rows] - first_box).tolist()
    predicates = arrays["predicates"][rows].ravel().tolist()
    record.relations = [
        Relation(subject, names.idx_to_predicate[predicate], target)
        for (subject, target), predicate in zip(ends, predicates, strict=True)
    ]
