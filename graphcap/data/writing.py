"""Streams clean records into a store's Arrow file."""

from collections import Counter
from collections.abc import Iterable, Sequence
from hashlib import blake2b
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from graphcap.data.rows import RowFile
from graphcap.data.store import IMAGES_FILE, SCHEMA
from graphcap.formats.records import SPLITS, ImageRecord

_IMAGES_PER_CHUNK = 512


class _Indices(dict[str, int]):
    def __missing__(self, name: str) -> int:
        self[name] = len(self)
        return self[name]


class ImageWriter:
    """Numbers the labels as it meets them, and counts what each split holds."""

    def __init__(self) -> None:
        self.objects, self.predicates, self.attributes = _Indices(), _Indices(), _Indices()
        self.counts = {split: Counter[str]() for split in SPLITS}
        self._hash = blake2b(digest_size=8)

    def write(
        self, folder: Path, records: Iterable[ImageRecord], arrays: Sequence[RowFile] = ()
    ) -> dict[str, Any]:
        """Writes the file, and returns its part of the manifest. Its digest covers `arrays` too."""
        remaining = iter(records)
        with pa.ipc.new_file(str(folder / IMAGES_FILE), SCHEMA) as file:
            while chunk := list(islice(remaining, _IMAGES_PER_CHUNK)):
                batch = self._columns(chunk)
                file.write_batch(batch)
                self._hash.update(batch.drop_columns("photo").serialize())
                for record in chunk:
                    self._count(record)
        names = {
            kind: tuple(getattr(self, kind)) for kind in ("objects", "predicates", "attributes")
        }
        self._hash.update(repr(names).encode())
        for rows in arrays:
            self._hash.update(rows.digest().encode())
        columns = ("images", "objects", "relations", "attributes", "captions", "photos")
        counts = {split: {key: self.counts[split][key] for key in columns} for split in SPLITS}
        return {"digest": self._hash.hexdigest(), "counts": counts, **names}

    def _count(self, record: ImageRecord) -> None:
        counts = self.counts[str(record.split)]
        counts["images"] += 1
        counts["objects"] += len(record.objects or ())
        counts["relations"] += len(record.relations or ())
        counts["attributes"] += sum([len(item.attributes) for item in record.objects or ()])
        counts["captions"] += len(record.captions)
        counts["photos"] += record.photo is not None

    def _columns(self, records: Sequence[ImageRecord]) -> pa.RecordBatch:
        nodes = [record.objects or [] for record in records]
        edges = [record.relations or [] for record in records]
        described = [
            [(node, name, item) for node, item in enumerate(items) for name in item.attributes]
            for items in nodes
        ]
        objects, relations = list(chain(*nodes)), list(chain(*edges))
        attributes = list(chain(*described))
        node_ends, edge_ends, attribute_ends = (
            np.fromiter(accumulate(map(len, lists), initial=0), np.int32)
            for lists in (nodes, edges, described)
        )
        sizes = np.array([(record.width, record.height) * 2 for record in records], dtype=float)
        corners = chain.from_iterable([item.box for item in objects])
        boxes = np.fromiter(corners, float, 4 * len(objects)).reshape(-1, 4)
        boxes /= np.where(sizes, sizes, 1).repeat(np.diff(node_ends), axis=0)

        lists: dict[str, tuple[np.ndarray, Any]] = {
            "label": (node_ends, [self.objects[item.label] for item in objects]),
            "box": (4 * node_ends, boxes.ravel().astype(np.float32)),
            "score": (node_ends, [item.score for item in objects]),
            "feature_row": (node_ends, [item.feature_row for item in objects]),
            "edge_subject": (edge_ends, [relation.subject for relation in relations]),
            "edge_object": (edge_ends, [relation.object for relation in relations]),
            "edge_type": (edge_ends, [self.predicates[r.predicate] for r in relations]),
            "edge_score": (edge_ends, [relation.score for relation in relations]),
            "edge_count": (edge_ends, [relation.count for relation in relations]),
            "attribute_node": (attribute_ends, [node for node, _, _ in attributes]),
            "attribute_type": (attribute_ends, [self.attributes[own] for _, own, _ in attributes]),
            "attribute_score": (attribute_ends, [o.attribute_score(n) for _, n, o in attributes]),
        }
        columns: dict[str, Any] = {
            "image_id": [str(record.image_id) for record in records],
            "split": [SPLITS.index(str(record.split)) for record in records],
            "has_objects": [record.objects is not None for record in records],
            "has_relations": [record.relations is not None for record in records],
        }
        for name, (ends, values) in lists.items():
            values = pa.array(values, SCHEMA.field(name).type.value_type)
            columns[name] = pa.ListArray.from_arrays(ends, values)
        for name in set(SCHEMA.names) - set(columns):
            columns[name] = [getattr(record, name) for record in records]
        return pa.RecordBatch.from_pydict(columns, SCHEMA)
