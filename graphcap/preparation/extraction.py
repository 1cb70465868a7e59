"""The slow half of `prepare`: models run over the images, and their results outlive a kill."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from graphcap.data.graphs import objects_of, records_to_batch, relations_of
from graphcap.data.store import Annotation
from graphcap.formats.file_names import unescape_path
from graphcap.formats.records import NO_BOX, ImageRecord, Object
from graphcap.graph.labels import Labels
from graphcap.graph.scene_graph import SceneGraph
from graphcap.pipeline.builder import GraphBuilder
from graphcap.preparation.journal import Journal
from graphcap.relations.run import RelationRun
from graphcap.runs.folder import relation_folder
from graphcap.runs.recipe import Recipe
from graphcap.runtime.devices import pick_device
from graphcap.runtime.distributed import gather, rank_and_size
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.prefetch import HOST, to_device
from graphcap.runtime.progress import progress_bar
from graphcap.vision.photos import BATCH_SIZE, load_batches

log = logging.getLogger(__name__)

_GRAPHS_PER_BATCH, _BATCHES_PER_SAVE = 1024, 2
_BYTES_PER_BATCH, _BYTES_PER_PAIR = 1 << 25, 64


class Extraction:
    """Works in `folder`. The same `fingerprint` takes up where the last one stopped."""

    def __init__(self, folder: Path, recipe: Recipe, fingerprint: str, device: str | None) -> None:
        self.builder = builder = GraphBuilder(recipe, pick_device(device))
        self.recipe = recipe.with_relations(builder.relations.folder if builder.relations else None)
        if builder.concepts:
            self.recipe = self.recipe.with_concepts(builder.concepts.folder)
        self.extractor = None if recipe.features.kind == "none" else builder.extractor_name
        self.detects = recipe.replaces_objects
        self.reads_photos = self.detects or builder.needs_photos
        self.folder, (self.rank, self.processes) = folder, rank_and_size()
        own = folder / str(self.rank) if self.processes > 1 else folder
        self.journal = Journal(own, f"{fingerprint} / {self.processes}")

    def run(
        self, records: Iterator[ImageRecord], total: int, annotations: list[Annotation]
    ) -> Journal:
        """All records with their predictions, or none in any process but the first.

        Predicted relations are added to `annotations`.
        """
        journal, relations = self.journal, self.builder.relations
        if runs := list(filter(None, [relations, self.builder.concepts])):
            self.predicted_by = (len(annotations),)
            predicates = Labels.union(run.names for run in runs).predicates[1:]
            annotations.append(Annotation("predicted", None, list(predicates)))
        if len(journal):
            log.info(f"Resuming after {len(journal):,} images.")
        share = islice(records, self.rank + len(journal) * self.processes, None, self.processes)
        size = BATCH_SIZE if self.reads_photos else _GRAPHS_PER_BATCH
        bar = progress_bar("Building graphs", total // self.processes, len(journal))
        with journal.filling(), bar as advance:
            for number, batch in enumerate(_batches(share, size, self._is_work), 1):
                self._process(batch)
                for record in batch:
                    journal.add(record)
                advance(len(batch))
                if number % _BATCHES_PER_SAVE == 0:
                    journal.save()
        if relations and self.detects:  # Annotated labels have been through `check_labels`.
            for note in relations.audit.report(predicted=True):
                log.warning(note)
        return journal if self.processes == 1 else self._pooled(journal)

    def _pooled(self, own: Journal) -> Journal:
        own.spool.close()
        pooled = Journal(self.folder / f"pooled-{self.rank}", own.fingerprint)
        folders = gather(own.folder)
        if self.rank == 0:
            pooled.interleave([Journal(folder, own.fingerprint) for folder in folders])
        return pooled

    def _is_work(self, record: ImageRecord) -> bool:
        has_input = self.detects or record.objects is not None
        return has_input and (record.photo is not None or not self.reads_photos)

    def _process(self, records: list[ImageRecord]) -> None:
        """Puts the models' predictions into the records, and leaves the rest of them as it is."""
        work = list(filter(self._is_work, records))
        for record in records:
            self._drop_replaced(record)
        for part, photos in self._with_photos(work):
            given = None if self.detects else records_to_batch(part, features=False)
            graphs, maps = to_device(self.builder.build(photos, given), HOST)
            if self.detects:
                for record, objects in zip(part, objects_of(graphs, part), strict=True):
                    record.objects = objects
            elif self.builder.concepts:
                for record, objects in zip(part, objects_of(graphs, part), strict=True):
                    _extend(record, objects)
            if self.extractor:
                features = graphs.features.split(graphs.ptr.diff().tolist())
                for record, own in zip(part, features, strict=True):
                    record.features = own.numpy()
            if maps is not None:
                for record, own in zip(part, maps, strict=True):
                    record.feature_map = own.numpy()
            if self.builder.relations or self.builder.concepts:
                for record, relations in zip(part, relations_of(graphs), strict=True):
                    # A relation model leaves only its own in the graph, and a concept model all.
                    others = record.relations if self.builder.relations else None
                    record.relations = (others or []) + relations
                    record.annotated_by += self.predicted_by

    def _with_photos(
        self, records: list[ImageRecord]
    ) -> Iterator[tuple[list[ImageRecord], list[Image.Image]]]:
        """Some of the records at a time, with their photos. A broken one is noted and left out."""
        if not self.reads_photos:
            yield from [(records, [])] if records else []
            return
        remaining = iter(records)
        for loaded in load_batches([unescape_path(str(record.photo)) for record in records]):
            sound, photos = [], []
            for photo, record in zip(loaded, remaining, strict=False):
                if isinstance(photo, GraphcapError):
                    log.error(str(photo))
                    self.journal.broken_photos.append(str(record.photo))
                    record.photo = None
                    continue
                if self.detects or not record.width:
                    record.width, record.height = photo.size
                sound.append(record)
                photos.append(photo)
            if sound:
                yield sound, photos

    def _drop_replaced(self, record: ImageRecord) -> None:
        """Drops what the models replace: between boxes, a store never mixes gold and predicted."""
        tally, record.map_row = self.journal.tally, -1
        if self.extractor or self.detects:
            record.features = record.feature_map = None
            for item in record.objects or ():
                item.feature_row = -1
        if self.detects or self.builder.relations:
            given, objects = record.relations or [], record.objects or []
            ends = ((r, objects[r.subject].box, objects[r.object].box) for r in given)
            kept = [] if self.detects else [r for r, *boxes in ends if NO_BOX in boxes]
            tally["relations replaced: by predictions"] += len(given) - len(kept)
            tally["relations kept: an end has no box to predict from"] += len(kept)
            record.relations, record.annotated_by = (
                kept or None,
                record.annotated_by if kept else (),
            )
        if self.detects:
            tally["objects replaced: by detections or grid cells"] += len(record.objects or ())
            record.objects = None


def _extend(record: ImageRecord, objects: list[Object]) -> None:
    """The record's objects as a concept model described them, and then those that it added."""
    given = record.objects or []
    for old, new in zip(given, objects, strict=False):
        new.box, new.ids, new.score, new.feature_row = old.box, old.ids, old.score, old.feature_row
    if record.features is not None:
        record.features = np.pad(record.features, [(0, len(objects) - len(given)), (0, 0)])
    record.objects = objects


def check_labels(model: str, labels: set[str], count: Callable[[], Counter[str]]) -> None:
    """Warns of object labels that a relation model does not know, and refuses if most are.

    `count` goes through all graphs, so it is called only if some of the `labels` are unknown.
    """
    audit = RelationRun.load(relation_folder(model), "cpu", weights=False).audit
    if labels.issubset(audit.known.objects):
        return
    counts = count()
    label = torch.repeat_interleave(torch.tensor(list(counts.values()), dtype=torch.long))
    audit.add(SceneGraph(label, names=Labels(tuple(counts))))
    for note in audit.notes(strict=True):
        log.warning(note)


def _batches(
    records: Iterator[ImageRecord], size: int, is_work: Callable[[ImageRecord], bool]
) -> Iterator[list[ImageRecord]]:
    """Runs of records with `size` that need work, so that sparse photos still fill a batch.

    Large records make a run shorter.
    """
    batch, work, held = [], 0, 0
    for record in records:
        batch.append(record)
        work += is_work(record)
        arrays = (array for array in (record.features, record.feature_map) if array is not None)
        held += sum(a.nbytes for a in arrays) + _BYTES_PER_PAIR * len(record.objects or ()) ** 2
        if work == size or len(batch) == _GRAPHS_PER_BATCH or held > _BYTES_PER_BATCH:
            yield batch
            batch, work, held = [], 0, 0
    if batch:
        yield batch
