"""The step of `prepare` that makes graphs from captions."""

import logging
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from graphcap.data.cleaning import Cleaner
from graphcap.data.store import Annotation
from graphcap.formats.records import ITEM, ImageRecord, image_of_item, item_name
from graphcap.graph.labels import UNLABELLED
from graphcap.parsing.parser import Parser
from graphcap.parsing.tying import set_parsed_graph
from graphcap.preparation.config import ParseStep
from graphcap.preparation.journal import Journal
from graphcap.runtime.progress import progress_bar

log = logging.getLogger(__name__)

_CAPTIONS_PER_SAVE = 8192


class Parsing:
    def __init__(self, step: ParseStep, device: str | None) -> None:
        self.step, self.parser = step, Parser.load(step.model, device)

    def run(
        self,
        records: Iterable[ImageRecord],
        total: int,
        folder: Path,
        fingerprint: str,
        annotations: list[Annotation],
    ) -> Journal:
        """The records with their captions' graphs, which outlive a kill.

        The same `fingerprint` takes up where the last run in `folder` stopped. The parser
        is added to `annotations`, without its predicates.
        """
        annotations.append(Annotation("parsed", None, []))
        journal, each = Journal(folder, fingerprint), self.step.graphs == "each"
        keep_given = not each if self.step.keep_given is None else self.step.keep_given
        if len(journal):
            log.info(f"Resuming after {len(journal):,} parsed graphs.")
        with journal.filling(), progress_bar("Parsing captions", total) as advance:

            def counted() -> Iterator[ImageRecord]:
                for record in records:
                    yield from _by_caption(record) if each else [record]
                    advance(1)

            for batch in _batches(islice(counted(), len(journal), None)):
                texts = [caption for record in batch for caption in record.captions]
                parses = iter(self.parser.facts(texts))
                for record in batch:
                    if own := list(islice(parses, len(record.captions))):
                        set_parsed_graph(record, own, journal.tally, keep_given=keep_given)
                        journal.tally["graphs empty: no object was parsed"] += not record.objects
                        given = record.annotated_by if keep_given else ()
                        record.annotated_by = (*given, len(annotations) - 1)
                    journal.add(record)
                journal.save()
        return journal

    @staticmethod
    def cleaned(journal: Journal, cleaner: Cleaner) -> Iterator[ImageRecord]:
        """Parsed graphs with their labels aliased and cut, as those of files are."""

        def clean(record: ImageRecord) -> ImageRecord:
            for item in (
                record.objects or ()
            ):  # A cleaner passes over regions, as they have no names.
                if item.feature_row >= 0 and item.label != UNLABELLED:
                    item.label = cleaner.objects[item.label]
            cleaner.clean(record)
            return record

        cleaner.tally.update(journal.tally)
        if cleaner.needs_counts:
            cleaner.keep_commonest(record for record in journal if record.split == "train")
        cleaner.check_remains("objects", map(clean, journal))
        return map(clean, journal)


def _by_caption(record: ImageRecord) -> Iterator[ImageRecord]:
    """An item for each caption. All keep their image's split, and its name for later splits."""
    if not record.captions or (record.source == ITEM and len(record.captions) == 1):
        yield record
        return
    image = record.file_name or record.image_id
    image = image_of_item(str(image)) or image if record.source == ITEM else image
    for number, caption in enumerate(record.captions, 1):
        yield replace(
            record,
            source=ITEM,
            image_id=f"{record.image_id}#{number}",
            coco_id=None,
            file_name=item_name(image, number),
            captions=[caption],
        )


def _batches(records: Iterator[ImageRecord]) -> Iterator[list[ImageRecord]]:
    batch, captions = [], 0
    for record in records:
        batch.append(record)
        captions += len(record.captions) or 1
        if captions >= _CAPTIONS_PER_SAVE:
            yield batch
            batch, captions = [], 0
    yield batch
