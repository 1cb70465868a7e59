"""Scores a results file against a references file."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from graphcap.data.references import match_references
from graphcap.metrics.captions import DEFAULT_METRICS, parse_metrics, score_captions
from graphcap.metrics.frequencies import Frequencies, choose_source


def score(
    results: str | Path,
    references: str | Path,
    metrics: str | Iterable[str] = DEFAULT_METRICS,
    *,
    frequencies: str = "auto",
) -> dict[str, Any]:
    """Scores COCO results against COCO captions or a Karpathy file.

    Results for only some images are scored on those.

    Args:
        frequencies: The images that give CIDEr-D's document frequencies: "scored", as in
            pycocoevalcap, or all of the "references". "auto" is "scored" from 100 images on.
    """
    metrics = parse_metrics(metrics)
    captions, wanted, truths = match_references(results, references)
    source = choose_source(frequencies, {"scored": wanted, "references": truths})
    of_all = source == "references" and "cider" in metrics
    scores = score_captions(
        captions, wanted, metrics, Frequencies.of("the references", truths) if of_all else None
    )
    if len(captions) < len(truths):
        scores.notes.append(f"Scored {len(captions):,} of the references' {len(truths):,} images.")
    return scores.as_dict()
