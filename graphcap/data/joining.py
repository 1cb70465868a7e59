"""Reads annotation files, and joins their records by image."""

import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

from msgspec.structs import replace

from graphcap.data.cleaning import Cleaner
from graphcap.data.framing import Framing
from graphcap.data.grouping import Images, Key, Part, group_parts, longest_name
from graphcap.data.merging import (
    SAME_REGION_IOU,
    match_boxes,
    merge_captions,
    merge_graph,
)
from graphcap.data.spool import Spool
from graphcap.data.store import Annotation, Store, is_store
from graphcap.formats.file_names import escape_path
from graphcap.formats.recognition import (
    CAPTION_TABLE,
    GRAPH_TABLE,
    IMAGE_DATA,
    Format,
    image_data_among,
    recognise,
)
from graphcap.formats.records import (
    COCO,
    VISUAL_GENOME,
    Context,
    ImageRecord,
    split_in_name,
    split_named,
)
from graphcap.formats.source import Input, Source
from graphcap.formats.visual_genome import read_image_data
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.progress import track

IN_MEMORY = "graphs from Python"


@dataclass
class _Coverage:
    """The raw names that one file's relations use."""

    file: str
    subjects: set[str] = field(default_factory=set)
    predicates: set[str] = field(default_factory=set)


class Join:
    """Takes records, and then gives the images that they make up.

    Records wait on disk in `folder`, and memory holds only their positions. Set `photos` before
    any image is merged.
    """

    def __init__(self, folder: Path, cleaner: Cleaner, context: Context) -> None:
        self.spool, self.cleaner, self.context = Spool(folder), cleaner, context
        self.files: list[tuple[str, str]] = []
        self.stores: list[Store] = []
        self.photos: dict[Key, Path] = {}
        # Weakly, or a cycle would keep the input stores mapped until it is collected.
        self._framing = Framing(context, partial(Join._pictured, weakref.proxy(self)))
        self._parts: list[Part] = []
        self._has_own_features = False
        self._tables: set[tuple[Path, str | None]] = set()
        self._coverages: list[_Coverage] = []

    @cached_property
    def images(self) -> Images:
        """Each image's parts, once all records are added."""
        self._check_image_data_is_used()
        self.context.columns.check_used()
        return group_parts(self._parts)

    @property
    def graphs_from_captions(self) -> bool:
        """Whether any graphs were written or parsed from the captions that they come with."""
        inherited = (store.manifest.graphs_from_captions for store in self.stores)
        return self.context.graphs_from_captions or any(inherited)

    def _check_image_data_is_used(self) -> None:
        stores, given = {str(store.root) for store in self.stores}, self.context.image_data
        ids = (
            p.image_id for p in self._parts if p.source == VISUAL_GENOME and p.origin not in stores
        )
        if given and set(ids).isdisjoint(read_image_data(given)):
            raise given.error(
                "this is Visual Genome's image data, and no other file has any of its images. "
                "Give it with their graphs, or leave it out."
            )

    def read(self, paths: Sequence[Input], holds: str) -> None:
        """Reads files that hold `holds`: "graphs" or "captions"."""
        sources = [source for path in paths for source in Source.all_in(path)]
        self.context.image_data = image_data_among(sources) or self.context.image_data
        are_splits = len(set(map(_split_of, sources)) - {None}) > 1
        for path in paths:
            if holds == "graphs" and not isinstance(path, Source) and is_store(Path(path)):
                self._read_store(Store(path))
                continue
            found: list[Format] = []
            _refuse_strays(own := Source.all_in(path))
            for source in own:
                found.append(kind := recognise(source, self.context.columns, wanted=holds))
                if kind.holds == holds and kind is not IMAGE_DATA:
                    # One caption file's name says little: val2014 is mostly trained on.
                    is_split = kind.name == GRAPH_TABLE or (
                        kind.name == CAPTION_TABLE and are_splits
                    )
                    self._read_file(source, kind, _split_of(source) if is_split else None)
            if all(kind.holds != holds for kind in found):
                raise GraphcapError(
                    f"{path} holds {found[0].name}, not {holds}. Give it as --{found[0].holds}."
                )

    def _read_file(self, source: Source, kind: Format, split: str | None) -> None:
        if kind.is_captioned or kind.name in (GRAPH_TABLE, CAPTION_TABLE):  # Items never merge.
            if (place := (source.path.resolve(), source.member)) in self._tables:
                return
            self._tables.add(place)
        records = (
            r if r.split or not split else replace(r, split=split)
            for r in kind.read(source, self.context)
        )
        self.add_all(records, source.name, kind.name, origin=str(source))

    def add_all(
        self,
        records: Iterable[ImageRecord],
        name: str = "graphs",
        kind: str = IN_MEMORY,
        *,
        origin: str | None = None,
    ) -> None:
        """Adds one input, of this `name` and `kind`. `origin` is its path, if it has one."""
        coverage = _Coverage(name)
        annotated_by = (len(self._coverages),)
        self._coverages.append(coverage)
        self.files.append((name, kind))
        for record in track(records, f"Reading {name}"):
            self._has_own_features |= record.features is not None
            if record.relations is not None and record.objects is not None:
                record.annotated_by = annotated_by
                coverage.predicates.update([relation.predicate for relation in record.relations])
                if len(coverage.subjects) < 100:
                    coverage.subjects.update(
                        record.objects[relation.subject].label for relation in record.relations
                    )
            self.add(record, origin or name)

    def _read_store(self, store: Store) -> None:
        first = len(self._coverages)
        for annotation in store.manifest.annotations:
            subjects = {annotation.subject} if annotation.subject else set()
            self._coverages.append(_Coverage(annotation.file, subjects, set(annotation.predicates)))
        self.files.append((store.root.name, "prepared store"))
        self.stores.append(store)
        for record in track(store.records(), f"Reading {store.root.name}", len(store)):
            record.annotated_by = tuple(first + number for number in record.annotated_by)
            record.photo = record.photo and escape_path(record.photo)
            record.is_upright = record.photo is not None
            self.add(record, str(store.root))

    def add(self, record: ImageRecord, origin: str) -> None:
        """`origin` names the record's file."""
        has_regions = record.features is not None
        try:
            position = self.spool.add(record)
        except UnicodeEncodeError:
            problem = "text that is not valid Unicode. Correct that record"
            raise GraphcapError(f"{origin}: image {record.image_id} has {problem}.") from None
        except ValueError as error:
            problem = f"{error}. Give features from one extractor"
            raise GraphcapError(f"{origin}: image {record.image_id} has {problem}.") from None
        part = Part(
            record.source,
            record.image_id,
            record.coco_id,
            record.file_name,
            origin,
            position,
            _aspect(record.width, record.height),
            record.split,
            record.photo,
            has_captions=bool(record.captions),
            has_objects=record.objects is not None,
            has_relations=record.relations is not None,
            has_regions=has_regions,
        )
        self._parts.append(part)

    def extractor(self, of_files: str) -> str | None:
        """What made the features that were read. Files do not say, so `of_files` names theirs."""
        names = {store.manifest.extractor for store in self.stores} - {None}
        if self._has_own_features:
            names.add(of_files)
        if len(names) > 1:
            raise GraphcapError(f"The inputs hold features of several kinds: {names}. Give one.")
        return next(iter(names), None)

    def annotations(self) -> list[Annotation]:
        """What each file annotates. One whose subjects are all alike says nothing of others."""
        result = []
        for coverage in self._coverages:
            subjects = {self.cleaner.objects[name] for name in coverage.subjects}
            predicates = {self.cleaner.predicates[name] for name in coverage.predicates} - {""}
            subject = subjects.pop() if len(subjects) == 1 else None
            result.append(Annotation(coverage.file, subject, sorted(predicates)))
        return result

    def raw_records(self, keys: Iterable[Key]) -> Iterator[ImageRecord]:
        return (self.spool.get(part.position) for key in keys for part in self.images[key])

    def _pictured(self, origin: str) -> Iterator[tuple[ImageRecord, Path]]:
        for key, photo in self.photos.items():
            own = (part for part in self.images[key] if part.origin == origin and part.has_objects)
            yield from ((self.spool.get(part.position), photo) for part in own)

    def merged(self, key: Key) -> ImageRecord:
        """One clean record from all that the files say of an image."""
        tally, parts = self.context.tally, list(self.raw_records([key]))
        photo = self.photos.get(key)
        for part in parts:
            # Parts of one source and id share a size. Those that a file numbers show one copy.
            if part.source != VISUAL_GENOME and part.image_id != part.file_name:
                part.source, part.image_id = COCO, key[1]
        size = self._framing.settle(parts, [part.origin for part in self.images[key]], photo)
        if len({part.image_id for part in parts if part.source == VISUAL_GENOME}) > 1:
            tally["images merged: several ids for one COCO image"] += 1

        kinds = list(zip(parts, self.images[key], strict=True))
        regions = [part for part, kind in kinds if kind.has_regions]
        graphs = [part for part, kind in kinds if kind.has_objects and not kind.has_regions]
        graphs.sort(key=_precedence)
        record = (graphs or regions or parts)[0]
        for part in graphs[1:]:
            merge_graph(record, part, tally)
        record.width, record.height = size
        self.cleaner.clean(record)
        if regions and graphs:
            regions[0].width, regions[0].height = size
            self.cleaner.clean(regions[0])
            self._lay_over(record, regions[0])
        if regions[1:]:
            tally["feature rows dropped: a second set for one image"] += len(regions) - 1

        record.captions = merge_captions(parts, tally)
        record.annotated_by = tuple(
            {n: None for part in graphs or parts for n in part.annotated_by}
        )
        record.photo = escape_path(photo) if photo else None
        record.file_name = longest_name([record, *parts])
        record.coco_id = key[1] if key[0] == COCO and isinstance(key[1], int) else None
        if record.coco_id is None or record.source != VISUAL_GENOME:
            record.source, record.image_id = key
        return record

    def _lay_over(self, record: ImageRecord, regions: ImageRecord) -> None:
        """Makes the regions the nodes. Each takes the label and edges of the object it shows."""
        objects, nodes = record.objects or [], regions.objects or []
        places = match_boxes(objects, nodes, SAME_REGION_IOU)
        for item, place in zip(objects, places, strict=True):
            if place is None:
                self.context.tally["objects dropped: no region overlaps them"] += 1
            else:
                nodes[place].label, nodes[place].attributes = item.label, item.attributes
                nodes[place].attribute_scores = item.attribute_scores
        record.objects, record.map_row = nodes, regions.map_row
        if record.relations:
            lost = "no region overlaps an end"
            record.relations = self.cleaner.clean_relations(record.relations, places, lost)


def _split_of(table: Source) -> str | None:
    """As in `dev.csv`, or Hugging Face's `train/metadata.jsonl`."""
    is_metadata = table.name.startswith("metadata.")
    return split_named(table.folder_name) if is_metadata else split_in_name(table.name)


def _refuse_strays(sources: Sequence[Source]) -> None:
    """The test rows of an `all.csv` in a folder of splits would be trained on."""
    others = [source for source in sources if not _split_of(source)]
    if others and len(others) < len(sources) and not sources[0].member:
        raise others[0].error(
            "its name gives no split, unlike the tables beside it. Name the files to read."
        )


def _precedence(part: ImageRecord) -> tuple[bool, bool]:
    """relationships.json and attributes.json hold older copies of objects.json's objects."""
    related = part.relations is not None
    described = any(item.attributes for item in part.objects or ())
    return related and not described, described and not related


def _aspect(width: float, height: float) -> float:
    return width / height if height else 0
