"""The slow half of `prepare`: models run over the images, and their results outlive a kill."""

import logging
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from msgspec.structs import replace
from PIL import Image

from graphcap.data.graphs import graph_to_record, records_to_batch
from graphcap.data.store import Annotation
from graphcap.formats.file_names import unescape_path
from graphcap.formats.records import ImageRecord
from graphcap.pipeline.builder import GraphBuilder
from graphcap.preparation.journal import Journal
from graphcap.runs.recipe import Recipe
from graphcap.runtime.devices import pick_device, reuse_freed_memory
from graphcap.runtime.distributed import gather, join_launch, rank_and_size
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.prefetch import HOST, to_device
from graphcap.runtime.progress import progress_bar
from graphcap.vision.photos import BATCH_SIZE, load_batches

log = logging.getLogger(__name__)

_GRAPHS_PER_BATCH, _BATCHES_PER_SAVE = 128, 2


class Extraction:
    """Works in `folder`. The same `fingerprint` takes up where the last one stopped."""

    def __init__(self, folder: Path, recipe: Recipe, fingerprint: str, device: str | None) -> None:
        self.builder = builder = GraphBuilder(recipe, pick_device(join_launch(device)))
        self.recipe = recipe.with_relations(builder.relations.folder if builder.relations else None)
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
        reuse_freed_memory()
        journal, relations = self.journal, self.builder.relations
        if relations:
            self.predicted_by = (len(annotations),)
            annotations.append(Annotation("predicted", None, list(relations.names.predicates[1:])))
        if len(journal):
            log.info(f"Resuming after {len(journal):,} images.")
        share = islice(records, self.rank + len(journal) * self.processes, None, self.processes)
        size = BATCH_SIZE if self.reads_photos else _GRAPHS_PER_BATCH
        try:
            with progress_bar("Building graphs", total // self.processes, len(journal)) as advance:
                for number, batch in enumerate(_batches(share, size, self._is_work), 1):
                    for record in self._process(batch):
                        journal.add(record)
                    advance(len(batch))
                    if number % _BATCHES_PER_SAVE == 0:
                        journal.save()
        except BaseException:
            journal.abandon()
            raise
        journal.save()
        for note in relations.audit.report(predicted=self.detects) if relations else ():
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

    def _process(self, records: list[ImageRecord]) -> list[ImageRecord]:
        results = [self._without_predictions(record) for record in records]
        places = [place for place, record in enumerate(records) if self._is_work(record)]
        for part, photos in self._with_photos(results, places):
            given = None if self.detects else records_to_batch([results[place] for place in part])
            graphs, maps = to_device(self.builder.build(photos, given), HOST)
            for number, (place, graph) in enumerate(zip(part, graphs.unbatch(), strict=True)):
                bare = results[place]
                results[place] = record = graph_to_record(graph, bare)
                if not (self.extractor or self.detects):
                    record.features = bare.features  # Some of a batch's images may have none.
                if maps is not None:
                    record.feature_map = maps[number].numpy()
                if self.builder.relations:
                    record.annotated_by = self.predicted_by
                elif bare.relations is None:
                    record.relations = None
        return results

    def _with_photos(
        self, records: list[ImageRecord], places: list[int]
    ) -> Iterator[tuple[list[int], list[Image.Image]]]:
        """Some of the places at a time, with their photos. A broken one is noted and left out."""
        if not self.reads_photos:
            yield from [(places, [])] if places else []
            return
        remaining = iter(places)
        for loaded in load_batches([unescape_path(str(records[place].photo)) for place in places]):
            sound = {}
            for photo, place in zip(loaded, remaining, strict=False):
                if isinstance(photo, GraphcapError):
                    log.error(str(photo))
                    self.journal.broken_photos.append(str(records[place].photo))
                    records[place].photo = None
                else:
                    sound[place] = photo
                    if self.detects or not records[place].width:
                        records[place].width, records[place].height = photo.size
            if sound:
                yield list(sound), list(sound.values())

    def _without_predictions(self, record: ImageRecord) -> ImageRecord:
        """The record less what the models replace: a store never mixes gold and predicted."""
        record = replace(record, map_row=-1)
        if self.recipe.features.kind != "none" or self.detects:
            record.features = record.feature_map = None
            record.objects = record.objects and [replace(o, feature_row=-1) for o in record.objects]
        if self.detects or self.builder.relations:
            self.journal.tally["relations replaced: by predictions"] += len(record.relations or ())
            record.relations, record.annotated_by = None, ()
        if self.detects:
            self.journal.tally["objects replaced: by detections or grid cells"] += len(
                record.objects or ()
            )
            record.objects = None
        return record


def _batches(
    records: Iterator[ImageRecord], size: int, is_work: Callable[[ImageRecord], bool]
) -> Iterator[list[ImageRecord]]:
    """Runs of records with `size` that need work, so that sparse photos still fill a batch."""
    batch, work = [], 0
    for record in records:
        batch.append(record)
        work += is_work(record)
        if work == size or len(batch) == 1024:
            yield batch
            batch, work = [], 0
    if batch:
        yield batch
