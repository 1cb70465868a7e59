"""Scores a results file against a references file."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from graphcap.errors import GraphcapError, some
from graphcap.formats.recognition import recognise
from graphcap.formats.records import Context, ImageId
from graphcap.formats.results import read_results
from graphcap.formats.source import Source
from graphcap.metrics.captions import DEFAULT_METRICS, Frequencies, parse_metrics, score_captions


def score(
    results: str | Path, references: str | Path, metrics: str | Iterable[str] = DEFAULT_METRICS
) -> dict[str, Any]:
    """Scores COCO results against COCO captions or a Karpathy file.

    Results for only some images are scored on those, with document frequencies from all.
    """
    metrics, captions, source = parse_metrics(metrics), read_results(results), Source.of(references)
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
    frequencies = None
    if len(ids) < len(truths) and "cider" in metrics:
        frequencies = Frequencies.of("the references", truths.values())
    wanted = [truths[image_id] for image_id in ids if image_id is not None]
    scores = score_captions(list(captions.values()), wanted, metrics, frequencies)
    if len(ids) < len(truths):
        scores.notes.append(f"Scored {len(ids):,} of the references' {len(truths):,} images.")
    return scores.as_dict()
