"""Scores a results file against a references file."""

from pathlib import Path
from typing import Any

from graphcap.data.references import match_references
from graphcap.metrics.captions import DEFAULT_METRICS, score_captions
from graphcap.metrics.cider import Frequencies
from graphcap.metrics.frequencies import choose_source
from graphcap.metrics.registry import Metrics, find_metrics


def score(
    results: str | Path,
    references: str | Path,
    metrics: Metrics = DEFAULT_METRICS,
    *,
    frequencies: str = "auto",
) -> dict[str, Any]:
    """Scores COCO results against COCO captions or a Karpathy file.

    Results for only some images are scored on those.

    Args:
        frequencies: The images that give CIDEr-D's document frequencies: "scored", as in
            pycocoevalcap, or all of the "references". "auto" is "scored" from 100 images on.
    """
    metrics = find_metrics(metrics)
    captions, wanted, truths = match_references(results, references)
    source = choose_source(frequencies, {"scored": wanted, "references": truths})
    of_all = source == "references" and any(metric.name == "cider" for metric in metrics)
    scores = score_captions(
        captions, wanted, metrics, Frequencies.of("the references", truths) if of_all else None
    )
    if len(captions) < len(truths):
        scores.notes.append(f"Scored {len(captions):,} of the references' {len(truths):,} images.")
    return scores.as_dict()
