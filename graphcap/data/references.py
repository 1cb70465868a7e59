"""Pairs each result with the references of its image."""

from pathlib import Path

from graphcap.data.identity import Catalog, Identity, disown_namesakes
from graphcap.formats.file_names import coco_id_of
from graphcap.formats.recognition import recognise
from graphcap.formats.records import BARE, Context, ImageId
from graphcap.formats.results import Result, read_results
from graphcap.formats.source import Source
from graphcap.runtime.errors import GraphcapError, some


def match_references(
    results: str | Path, references: str | Path
) -> tuple[list[str], list[list[str]], list[list[str]]]:
    """The results' captions, the references of each, and those of every image in the file."""
    captioned, source = read_results(results), Source.of(references)
    kind = recognise(source)
    if kind.holds != "captions" and not kind.is_captioned:
        raise source.error(f"it holds {kind.name}. Give COCO captions or a Karpathy file.")
    truths: dict[ImageId, list[str]] = {}
    images: dict[ImageId, list[Identity]] = {}
    for record in kind.read(source, Context()):
        if written := [caption for caption in record.captions if caption.strip()]:
            key = record.file_name or record.image_id
            truths.setdefault(key, []).extend(written)
            images.setdefault(key, []).append(Identity.of(record, str(source)))
    disown_namesakes([known for identities in images.values() for known in identities])
    found = Catalog(images).match([_identity(result, str(results)) for result in captioned])
    if unknown := [r.image_id for r, key in zip(captioned, found, strict=True) if key is None]:
        raise GraphcapError(
            f"{results}: {references} has no captions for image {some(unknown)}. "
            "Give the references that these results were made for."
        )
    matched: dict[ImageId, Result] = {}
    for image, result in zip(found, captioned, strict=True):
        if image is not None and matched.setdefault(image, result) is not result:
            raise GraphcapError(
                f"{results}: image {images[image][0].image_id} has two captions, as "
                f"{matched[image].image_id} and as {result.image_id}. Keep one."
            )
    captions = [result.caption for result in captioned]
    return captions, [truths[key] for key in matched], list(truths.values())


def _identity(result: Result, origin: str) -> Identity:
    coco_id = coco_id_of(result.file_name or "") if result.coco_id is None else result.coco_id
    return Identity(BARE, result.image_id, coco_id, result.file_name, origin)
