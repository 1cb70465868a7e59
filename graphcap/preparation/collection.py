"""The half of `prepare` that needs no model: files are read, joined, split and cleaned."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from graphcap.data.cleaning import Cleaner, LabelCut
from graphcap.data.grouping import Part
from graphcap.data.joining import Join
from graphcap.data.splits import assign_splits
from graphcap.data.store import is_store
from graphcap.formats.boxes import has_boxes
from graphcap.formats.columns import Columns
from graphcap.formats.records import NO_BOX, Context, ImageRecord, photo_record
from graphcap.preparation.config import PrepareConfig
from graphcap.preparation.inputs import Inputs
from graphcap.preparation.selection import select_images
from graphcap.vision.finder import PhotoFinder


class Collection:
    """The images that go into a store. Their records wait in `folder` until it is closed."""

    def __init__(self, inputs: Inputs, config: PrepareConfig, folder: Path) -> None:
        self.finder, self.tally = PhotoFinder(inputs.images), Counter[str]()
        # Parsed graphs are cut afterwards, by the names that the captions use.
        cuts = [LabelCut(aliases=c.aliases) if config.parse.graphs else c for c in config.cuts]
        cleaner = Cleaner(cuts[0], cuts[1], cuts[2], self.tally)
        self._keeps_boxes = config.boxes != "detected" and config.features.kind != "grid"
        box_frame = config.box_frame if self._keeps_boxes else None
        context = Context(
            self.tally,
            photo_size=self.finder.size,
            box_frame=box_frame,
            columns=Columns(inputs.columns),
        )
        self.join = Join(folder, cleaner, context)
        try:
            self._collect(inputs, config, cleaner)
        except BaseException:
            self.close()  # Windows could not remove the folder with the records still open.
            raise

    def _collect(self, inputs: Inputs, config: PrepareConfig, cleaner: Cleaner) -> None:
        join = self.join
        join.read(inputs.graphs, "graphs")
        if inputs.records:
            join.add_all(inputs.records)
        captions = [inputs.texts] if inputs.texts else inputs.captions
        join.read(captions, "captions")
        if inputs.images and not inputs.annotates:
            for name in self.finder.names.values():
                join.add(photo_record(name), str(inputs.images))

        self.images, join.photos = select_images(join, config, self.finder, bool(captions))
        self.has_objects = any(part.has_objects for parts in self.images.values() for part in parts)
        files = [path for path in inputs.captions + inputs.graphs if not is_store(path)]
        self.splits, self.splits_origin = assign_splits(
            self.images, join.images, inputs.splits, files, config.splits, self.tally
        )
        self.tally["images dropped: in no split"] += len(self.images) - len(self.splits)
        self.has_boxes = self.has_objects and any(map(has_boxes, join.raw_records(self.splits)))
        if cleaner.needs_counts:
            training = (key for key, split in self.splits.items() if split == "train")
            cleaner.keep_commonest(join.raw_records(training))
        if self._keeps_boxes:
            cleaner.check_remains("objects", self._graphs(lambda part: not part.has_regions))
            if not (config.relations.model or config.concepts.model):
                cleaner.check_remains("predicates", self._graphs(lambda part: part.has_relations))
            if config.attributes.list:
                cleaner.check_remains("attributes", self._graphs(lambda part: True))
            if config.relations.model and self.has_boxes:
                # Imported here, since work on annotations alone needs no torch.
                from graphcap.preparation.extraction import check_labels

                records = join.raw_records(self.splits)
                raw = {item.label for record in records for item in record.objects or ()}
                labels = {cleaner.objects[label] for label in raw}
                check_labels(config.relations.model, labels, self._label_counts)

    def _label_counts(self) -> Counter[str]:
        """Of the objects with boxes, as the store will hold them."""
        tally = self.tally.copy()
        records = self._graphs(lambda part: True)
        objects = (item for record in records for item in record.objects or ())
        counts = Counter(item.label for item in objects if item.box != NO_BOX)
        self.tally.clear()  # What is merged or dropped is counted as the store is written.
        self.tally.update(tally)
        return counts

    def _graphs(self, having: Callable[[Part], bool]) -> Iterator[ImageRecord]:
        for key in self.splits:
            if any(part.has_objects and having(part) for part in self.images[key]):
                yield self.join.merged(key)

    def records(self) -> Iterator[ImageRecord]:
        for key in self.images:
            if key in self.splits:
                record = self.join.merged(key)
                record.split = self.splits[key]
                yield record

    def close(self) -> None:
        self.join.spool.discard_records()
