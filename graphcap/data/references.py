"""Pairs each result with the references of its image."""

from pathlib import Path

from graphcap.errors import GraphcapError, some
from graphcap.formats.recognition import recognise
from graphcap.formats.records import Context, ImageId
from graphcap.formats.results import read_results
from graphcap.formats.source import Source


def match_references(
    results: str | Path, references: str | Path
) -> tuple[list[str], list[list[str]], list[list[str]]]:
    """The results' captions, the references of each, and those of every image in the file."""
    captions, source = read_results(results), Source.of(references)
    kind = recognise(source)
    if kind.holds != "captions":
        raise source.error(f"it holds {kind.name}. Give COCO captions or a Karpathy file.")
    truths: dict[ImageId, list[str]] = {}
    named: dict[ImageId, ImageId] = {}
    for record in kind.read(source, Context()):
        if written := [caption for caption in record.captions if caption.strip()]:
            truths.setdefault(record.image_id, []).extend(written)
            named[record.file_name or record.image_id] = record.image_id
    ids = [image_id if image_id in truths else named.get(image_id) for image_id in captions]
    if unknown := [given for given, found in zip(captions, ids, strict=True) if found is None]:
        raise GraphcapError(
            f"{results}: {references} has no captions for image {some(unknown)}. "
            "Give the references that these results were made for."
        )
    wanted = [truths[image_id] for image_id in ids if image_id is not None]
    return list(captions.values()), wanted, list(truths.values())
