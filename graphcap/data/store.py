"""The prepared store: a folder with a manifest, an Arrow file of images, and maybe features."""

import logging
import math
import os
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from graphcap.data.identity import Catalog, Identity
from graphcap.data.migrations import are_coco_names, migrate_identities, with_attribute_scores
from graphcap.data.rows import RowFile
from graphcap.data.spool import FEATURES_FILE, MAPS_FILE
from graphcap.formats.file_names import unescape_path
from graphcap.formats.records import COCO, SPLITS, ImageId, ImageRecord, Object, Relation, as_id
from graphcap.formats.source import Source
from graphcap.graph.labels import Labels
from graphcap.runtime.errors import GraphcapError, unknown_name
from graphcap.runtime.outputs import recover

log = logging.getLogger(__name__)

FORMAT_VERSION = 2
MANIFEST_FILE, IMAGES_FILE = "store.json", "images.arrow"

SCHEMA = pa.schema(
    {
        "source": pa.string(),
        "image_id": pa.string(),
        "coco_id": pa.int64(),
        "file_name": pa.string(),
        "photo": pa.string(),
        "width": pa.float32(),
        "height": pa.float32(),
        "split": pa.int8(),
        "has_objects": pa.bool_(),
        "has_relations": pa.bool_(),
        "map_row": pa.int64(),
        "annotated_by": pa.list_(pa.int32()),
        "captions": pa.list_(pa.string()),
        "label": pa.list_(pa.int32()),
        "box": pa.list_(pa.float32()),
        "score": pa.list_(pa.float32()),
        "feature_row": pa.list_(pa.int64()),
        "edge_subject": pa.list_(pa.int32()),
        "edge_object": pa.list_(pa.int32()),
        "edge_type": pa.list_(pa.int32()),
        "edge_score": pa.list_(pa.float32()),
        "edge_count": pa.list_(pa.int32()),
        "attribute_node": pa.list_(pa.int32()),
        "attribute_type": pa.list_(pa.int32()),
        "attribute_score": pa.list_(pa.float32()),
    }
)
_SCALARS = "file_name", "width", "height", "split", "has_objects", "has_relations", "map_row"
_EDGE_NUMBERS = "subject", "object", "score", "count"
_RECORDS_AT_ONCE = 512


class Annotation(Struct):
    """What one file annotates: these predicates, for every pair or only for one kind of subject."""

    file: str
    subject: str | None
    predicates: list[str]


class _Versioned(Struct):
    format_version: int


class Manifest(Struct, kw_only=True):
    """`extractor` names what made the features, and `recipe` says how photos became graphs.

    With `graphs_from_captions`, graphs were written or parsed from their own captions.
    """

    format_version: int = FORMAT_VERSION
    digest: str
    files: list[tuple[str, str]]
    counts: dict[str, dict[str, int]]
    changes: dict[str, int]
    annotations: list[Annotation]
    extractor: str | None = None
    feature_shape: tuple[int, ...] | None = None
    map_shape: tuple[int, ...] | None = None
    file_sizes: dict[str, int] = {}
    recipe: dict[str, Any] | None = None
    written_in: str | None = None
    """The folder that held a store with photos, so that they are found if both have moved."""
    graphs_from_captions: bool = False
    objects: tuple[str, ...]
    predicates: tuple[str, ...]
    attributes: tuple[str, ...]


def is_store(path: Path) -> bool:
    return (path / MANIFEST_FILE).is_file()


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """A manifest, if this version of graphcap can read its format."""
    source = Source.of(path)
    version = source.convert(source.document, dict[str, Any]).get("format_version")
    if version not in range(1, newest + 1):
        raise source.error(
            f"it has format version {version}, and this graphcap reads up to {newest}. "
            "Upgrade graphcap."
        )
    return source.document


class Store:
    """Opens in constant time: columns are views of the mapped file, made on first use."""

    def __init__(self, root: str | Path) -> None:
        self.root = Path(root)
        recover(self.root)
        if not is_store(self.root):
            if (self.root / IMAGES_FILE).exists():
                raise self._damaged(MANIFEST_FILE, "is missing")
            raise GraphcapError(
                f"{root} is not a prepared store. Make one with `graphcap prepare`."
            )
        self.manifest = self._read_manifest()
        self.names = Labels(
            self.manifest.objects, self.manifest.predicates, self.manifest.attributes
        )
        self.features = RowFile(self.root / FEATURES_FILE, self.manifest.feature_shape)
        self.maps = RowFile(self.root / MAPS_FILE, self.manifest.map_shape)
        self.table = self._read_table()
        self._check_rows(self.features, "feature_row")
        self._check_rows(self.maps, "map_row")
        self._starts = list(accumulate(map(len, self.table["split"].chunks), initial=0))
        self._lists: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {}

    def _damaged(self, file: str, problem: str) -> GraphcapError:
        return GraphcapError(
            f"The store {self.root} is damaged: {file} {problem}. Copy or prepare it again."
        )

    def _read_manifest(self) -> Manifest:
        file = self.root / MANIFEST_FILE
        try:
            version = msgspec.json.decode(file.read_bytes(), type=_Versioned).format_version
            if version != FORMAT_VERSION:
                read_versioned(file, FORMAT_VERSION)
            return msgspec.json.decode(file.read_bytes(), type=Manifest)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise self._damaged(MANIFEST_FILE, f"is cut short or broken ({error})") from None

    def _read_table(self) -> pa.Table:
        try:
            table = pa.ipc.open_file(pa.memory_map(str(self.root / IMAGES_FILE))).read_all()
        except FileNotFoundError:
            raise self._damaged(IMAGES_FILE, "is missing") from None
        except (OSError, pa.ArrowException):
            raise self._damaged(IMAGES_FILE, "is cut short or broken") from None
        table = with_attribute_scores(table)
        images = sum(counts.get("images", 0) for counts in self.manifest.counts.values())
        if table.schema != SCHEMA or table.num_rows != images:
            raise self._damaged(IMAGES_FILE, f"is not the file that {MANIFEST_FILE} describes")
        return table

    def _check_rows(self, rows: RowFile, column: str) -> None:
        if not rows.shape:
            return
        if not rows.path.is_file():
            raise self._damaged(rows.path.name, "is missing")
        size, expected = rows.path.stat().st_size, self.manifest.file_sizes.get(rows.path.name)
        if expected is None:  # Format 1 records no sizes, so the last images' rows must tell.
            chunks = (getattr(c, "values", c) for c in reversed(self.table[column].chunks))
            needed = next(filter(None, (c.to_numpy().max(initial=-1) + 1 for c in chunks)), 0)
            if needed > len(rows) or size % (2 * math.prod(rows.shape)):
                raise self._damaged(rows.path.name, "is cut short")
        elif size != expected:
            raise self._damaged(rows.path.name, f"has {size:,} bytes, not {expected:,}")

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.root,)

    def __len__(self) -> int:
        return self.table.num_rows

    def column(self, name: str) -> np.ndarray:
        return self.table[name].to_numpy()

    def lengths(self, name: str) -> np.ndarray:
        """For each image, the length of its list in a column."""
        return np.concatenate([np.diff(chunk.offsets) for chunk in self.table[name].chunks])

    def has_boxes(self) -> np.ndarray:
        """For each image, whether any of its objects has a box."""
        found = [np.zeros(0, dtype=bool)]
        for chunk in self.table["box"].chunks:
            corners = np.flatnonzero(chunk.values.to_numpy())
            found.append(np.diff(np.searchsorted(corners, chunk.offsets)) > 0)
        return np.concatenate(found)

    def has_photos(self) -> np.ndarray:
        """For each image, whether its photo is known."""
        return np.array([photo is not None for photo in self.photos], dtype=bool)

    def has_features(self) -> np.ndarray:
        """For each image, whether its objects have features. Having no objects counts, if known."""
        if not self.features.shape:
            return np.zeros(len(self), dtype=bool)
        rows = self.gather(["feature_row"], range(len(self)))["feature_row"]
        has = self.column("has_objects") & [not len(row) or row[0] >= 0 for row in rows]
        # A caption may name nothing that has a box.
        return has | ~self.has_boxes() if self.manifest.graphs_from_captions else has

    def split(self, name: str | None) -> np.ndarray:
        """The indices of a split's images, or of all."""
        if name is None:
            return np.arange(len(self))
        if name not in SPLITS:
            raise unknown_name("split", name, SPLITS)
        return np.flatnonzero(self.column("split") == SPLITS.index(name))

    def gather(self, names: Sequence[str], indices: Sequence[int]) -> dict[str, list[np.ndarray]]:
        """For each named list column, these images' lists."""
        chunks = [bisect_right(self._starts, index) - 1 for index in indices]
        rows = [index - self._starts[chunk] for index, chunk in zip(indices, chunks, strict=True)]
        result = {}
        for name in names:
            if name not in self._lists:
                self._lists[name] = [
                    (chunk.offsets.to_numpy(), chunk.values.to_numpy())
                    for chunk in self.table[name].chunks
                ]
            views = (self._lists[name][chunk] for chunk in chunks)
            result[name] = [
                values[offsets[row] : offsets[row + 1]]
                for (offsets, values), row in zip(views, rows, strict=True)
            ]
        return result

    def values(self, name: str, indices: np.ndarray) -> np.ndarray:
        """These images' lists in a column, one after another."""
        lists = self.table[name].take(pa.array(indices, pa.int64())).combine_chunks()
        return lists.flatten().to_numpy()

    def captions(self, indices: Sequence[int] | np.ndarray) -> list[list[str]]:
        return self.table["captions"].take(pa.array(indices, pa.int64())).to_pylist()

    @cached_property
    def images(self) -> list[Identity]:
        """How each image is known."""
        names = ("source", "image_id", "coco_id", "file_name")
        rows, origin = zip(*(self.table[n].to_pylist() for n in names), strict=True), str(self.root)
        images = [Identity(source, as_id(own), n, name, origin) for source, own, n, name in rows]
        if self.manifest.format_version == 1:
            migrate_identities(images, [kind for _, kind in self.manifest.files])
        return images

    @cached_property
    def coco_ids(self) -> list[int | None]:
        """As in `images`, which takes far longer to make."""
        if self.manifest.format_version == 1 and not are_coco_names(self.table["file_name"]):
            return [image.coco_id for image in self.images]
        return self.table["coco_id"].to_pylist()

    @cached_property
    def identities(self) -> list[tuple[str, ImageId]]:
        """Each image's COCO id where it has one, otherwise its source and its id there."""
        return [
            (image.source, image.image_id) if image.coco_id is None else (COCO, image.coco_id)
            for image in self.images
        ]

    @cached_property
    def catalog(self) -> Catalog[int]:
        """Looks up indices by name or id."""
        return Catalog({index: (image,) for index, image in enumerate(self.images)})

    def same_images(self, other: "Store", indices: np.ndarray) -> np.ndarray:
        """The indices here of these images of another store."""
        if other is self or other.manifest.digest == self.manifest.digest:
            return indices
        places = self.catalog.match([other.images[index] for index in indices])
        if None in places:
            lacking = other.images[indices[places.index(None)]]
            raise GraphcapError(f"{self.root} lacks some images of {other.root}, as {lacking}.")
        return np.array(places)

    @cached_property
    def photos(self) -> list[str | None]:
        """Each image's photo: where it was, or else in the same place beside the store."""
        paths = [path and unescape_path(path) for path in self.table["photo"].to_pylist()]
        here, there = self.root.resolve().parent, unescape_path(self.manifest.written_in or "")
        if there in ("", str(here)):
            return paths

        @cache
        def moved(folder: str) -> str:
            with suppress(ValueError):  # Windows has no path from one drive to another.
                beside = (here / os.path.relpath(folder, there)).resolve()
                if beside.is_dir() and not Path(folder).is_dir():
                    return str(beside)
            return folder

        return [
            path and moved(folder := os.path.split(path)[0]) + path[len(folder) :] for path in paths
        ]

    def photo(self, index: int) -> str:
        """The path of an image's photo, which must still be there."""
        path = self.photos[index]
        if path is None or not Path(path).is_file():
            problem = f"is no longer at {path}" if path else "is not known"
            cure = f"prepare --graphs {self.root} --images FOLDER --out NEW_STORE"
            raise GraphcapError(
                f"The photo of {self.images[index]} {problem}. Say where the photos are with "
                f"`graphcap {f'relink {self.root} FOLDER' if path else cure}`."
            )
        return path

    def record(self, index: int) -> ImageRecord:
        """An image as a reader would give it."""
        return next(self._records(index, 1))

    def records(self) -> Iterator[ImageRecord]:
        """Each image's `record`."""
        for first in range(0, len(self), _RECORDS_AT_ONCE):
            yield from self._records(first, _RECORDS_AT_ONCE)

    def _records(self, first: int, count: int) -> Iterator[ImageRecord]:
        """Converts whole columns, which is many times faster than rows."""
        table, names = self.table.slice(first, count), self.names

        def values(name: str) -> np.ndarray:
            return pc.list_flatten(table[name]).to_numpy()

        def named(name: str, kind: tuple[str, ...]) -> list[str]:
            return [kind[index] for index in values(name).tolist()]

        def lengths(name: str) -> np.ndarray:
            return pc.list_value_length(table[name]).to_numpy()

        def grouped[T](items: Iterable[T], like: str) -> list[list[T]]:
            remaining = iter(items)
            return [list(islice(remaining, length)) for length in lengths(like).tolist()]

        own = {name: table[name].to_numpy().tolist() for name in _SCALARS}
        sizes = np.array([own["width"], own["height"]] * 2).T.repeat(lengths("label"), axis=0)
        boxes = zip(*(values("box").reshape(-1, 4) * sizes).T.tolist(), strict=True)
        nodes = zip(named("label", names.objects), boxes, values("score").tolist(), strict=True)
        objects = grouped((Object(label, box, (), (), s) for label, box, s in nodes), "label")
        subjects, *rest = (values(f"edge_{key}").tolist() for key in _EDGE_NUMBERS)
        edges = map(Relation, subjects, named("edge_type", names.predicates), *rest)
        relations = grouped(edges, "edge_type")
        described, scores = (values(f"attribute_{key}").tolist() for key in ("node", "score"))
        qualities = zip(described, named("attribute_type", names.attributes), scores, strict=True)
        attributes = grouped(qualities, "attribute_node")
        feature_rows, sources, captions = (
            grouped(values(name).tolist(), name)
            for name in ("feature_row", "annotated_by", "captions")
        )
        for row, image in enumerate(self.images[first : first + count]):
            for node, name, score in attributes[row]:
                objects[row][node].describe(name, score)
            record = ImageRecord(
                image.source,
                image.image_id,
                image.coco_id,
                own["file_name"][row],
                own["width"][row],
                own["height"][row],
                SPLITS[own["split"][row]],
                objects[row] if own["has_objects"][row] else None,
                relations[row] if own["has_relations"][row] else None,
                captions[row],
                photo=self.photos[first + row],
                annotated_by=tuple(sources[row]),
            )
            if max(feature_rows[row], default=-1) >= 0:
                record.features = self.features[np.array(feature_rows[row])]
            if (map_row := own["map_row"][row]) >= 0:
                record.feature_map = self.maps[np.array([map_row])][0]
            yield record


def write_manifest(folder: Path, manifest: Manifest) -> None:
    """Writes it with the sizes of the arrays, which must be in `folder` already."""
    arrays = (folder / name for name in (FEATURES_FILE, MAPS_FILE))
    manifest.file_sizes = {file.name: file.stat().st_size for file in arrays if file.exists()}
    (folder / MANIFEST_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)))
