"""`score`: the metrics of a file of captions."""

from pathlib import Path

from graphcap.experiments.results import ScoreResult
from graphcap.metrics import results as files
from graphcap.metrics.captions import DEFAULT_METRICS
from graphcap.metrics.registry import Metrics
from graphcap.runtime.isolation import isolated


@isolated()
def score(
    results: str | Path,
    references: str | Path,
    metrics: Metrics = DEFAULT_METRICS,
    *,
    frequencies: str = "auto",
) -> ScoreResult:
    """Scores COCO results against COCO captions or a Karpathy file, on the images that they have.

    Args:
        metrics: Names as `--metrics` takes them, or functions.
        frequencies: The images that give CIDEr-D's document frequencies: "scored", as in
            pycocoevalcap, or all of the "references". "auto" is "scored" from 100 images on.
    """
    return ScoreResult(files.score(results, references, metrics, frequencies=frequencies))
