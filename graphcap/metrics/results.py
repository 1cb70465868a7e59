"""Scores a results file against a references file."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from graphcap.data.references import match_references
from graphcap.metrics.captions import DEFAULT_METRICS, Frequencies, parse_metrics, score_captions


def score(
    results: str | Path, references: str | Path, metrics: str | Iterable[str] = DEFAULT_METRICS
) -> dict[str, Any]:
    """Scores COCO results against COCO captions or a Karpathy file.

    Results for only some images are scored on those, with document frequencies from all.
    """
    metrics = parse_metrics(metrics)
    captions, wanted, truths = match_references(results, references)
    frequencies = None
    if len(captions) < len(truths) and "cider" in metrics:
        frequencies = Frequencies.of("the references", truths)
    scores = score_captions(captions, wanted, metrics, frequencies)
    if len(captions) < len(truths):
        scores.notes.append(f"Scored {len(captions):,} of the references' {len(truths):,} images.")
    return scores.as_dict()
