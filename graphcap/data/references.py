"""Pairs each result with the references of its image."""

from typing import NamedTuple

from msgspec.structs import replace

from graphcap.data.identity import Catalog, Identity, disown_namesakes
from graphcap.formats.columns import ColumnNames, Columns
from graphcap.formats.file_names import coco_id_of
from graphcap.formats.recognition import recognise
from graphcap.formats.records import BARE, ITEM, Context, ImageId, ImageRecord
from graphcap.formats.results import Result, read_results
from graphcap.formats.source import FileOrValue, Source, as_source
from graphcap.runtime.errors import GraphcapError, some


class Matches(NamedTuple):
    """The results, the references of each, and those of every image that has any.

    A result keeps its id as written. A `file_name` or `coco_id` that it lacks is its references'.
    """

    results: list[Result]
    references: list[list[str]]
    all_references: list[list[str]]
    has_ids: bool = True


def match_results(
    results: FileOrValue, references: FileOrValue, *, columns: ColumnNames = None
) -> Matches:
    """Each is a file, or what a JSON file would hold. Two lists without ids pair up in order."""
    given, source = as_source(results, "The results"), as_source(references, "the references")
    context = Context(columns=Columns(columns))
    captioned, has_ids = read_results(given, context.columns)
    records = _read_references(source, context)
    context.columns.check_used()
    are_numbered = all(record.source == ITEM and not record.file_name for record in records)
    if are_numbered and not has_ids:
        return _in_order(captioned, records, given, source)
    if not has_ids or (are_numbered and records and records[0].objects is None):
        lacking = source if has_ids else given
        raise lacking.error("the captions name no images. Give each its image's id.")
    truths: dict[ImageId, list[str]] = {}
    images: dict[ImageId, list[Identity]] = {}
    for record in records:
        if record.captions:
            key = record.file_name or record.image_id
            truths.setdefault(key, []).extend(record.captions)
            images.setdefault(key, []).append(Identity.of(record, str(source)))
    disown_namesakes([known for identities in images.values() for known in identities])
    found = Catalog(images).match([result_identity(result, str(given)) for result in captioned])
    if unknown := [r.image_id for r, key in zip(captioned, found, strict=True) if key is None]:
        raise given.error(
            f"{source} has no captions for image {some(unknown)}. "
            "Give the references that these results were made for."
        )
    matched: dict[ImageId, Result] = {}
    for image, result in zip(found, captioned, strict=True):
        assert image is not None
        known = images[image][0]
        if image in matched:
            raise given.error(
                f"image {known.image_id} has two captions, as {matched[image].image_id} and as "
                f"{result.image_id}. Keep one."
            )
        coco_id = known.coco_id if result.coco_id is None else result.coco_id
        matched[image] = replace(
            result, file_name=result.file_name or known.file_name, coco_id=coco_id
        )
    return Matches([*matched.values()], [truths[key] for key in matched], [*truths.values()])


def _read_references(source: Source, context: Context) -> list[ImageRecord]:
    kind = recognise(source, context.columns, wanted="references")
    if kind.holds != "captions" and not kind.is_captioned:
        raise source.error(f"it holds {kind.name}. Give a file of captions.")
    records = list(kind.read(source, context))
    for record in records:
        record.captions = [caption for caption in record.captions if caption.strip()]
    return records


def _in_order(
    results: list[Result], records: list[ImageRecord], given: Source, source: Source
) -> Matches:
    truths = [record.captions for record in records]
    if len(results) != len(truths) or not all(truths):
        raise GraphcapError(
            f"{given} has {len(results):,} captions without ids, and {source} has references for "
            f"{sum(map(bool, truths)):,}. Give references for each, in the same order."
        )
    return Matches(results, truths, truths, has_ids=False)


def result_identity(result: Result, origin: str) -> Identity:
    coco_id = coco_id_of(result.file_name or "") if result.coco_id is None else result.coco_id
    return Identity(BARE, result.image_id, coco_id, result.file_name, origin)
