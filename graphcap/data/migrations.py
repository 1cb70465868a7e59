"""Reads a store of format 1 as one of today's."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphcap.data.identity import Identity
from graphcap.formats.file_names import coco_id_of
from graphcap.formats.records import BARE, COCO, PHOTO

_FORMATS_WITH_OWN_IDS = ("COCO", "bottom-up", "prepared store")


def are_coco_names(names: pa.ChunkedArray) -> bool:
    """A quick test that all are as in COCO's release of 2014, so that no id needs migrating."""
    matches = pc.match_substring_regex(names, r"^COCO_(train|val)2014_\d{12}\.jpg$")
    return bool(pc.all(matches, skip_nulls=False).as_py())


def with_attribute_scores(table: pa.Table) -> pa.Table:
    """Format 1 has no such column, as all its attributes are certain."""
    if table.column_names[-1:] != ["attribute_type"]:
        return table
    chunks = [
        pa.ListArray.from_arrays(chunk.offsets, np.ones(len(chunk.values), np.float32))
        for chunk in table["attribute_type"].chunks
    ]
    return table.append_column("attribute_score", pa.chunked_array(chunks, pa.list_(pa.float32())))


def migrate_identities(images: Iterable[Identity], formats: Iterable[str]) -> None:
    """Format 1 has any whole id of a COCO-style file as `coco_id`. Only a name confirms one.

    Each image keeps the id that it is reported under. `formats` are those of the store's inputs.
    """
    if not any(kind.startswith(_FORMATS_WITH_OWN_IDS) for kind in formats):
        return
    for image in images:
        is_confirmed = coco_id_of(image.file_name or "") is not None
        if image.source == COCO and image.coco_id is not None and not is_confirmed:
            image.source = PHOTO if image.file_name else BARE
            image.image_id, image.coco_id = image.coco_id, None
