"""All caption metrics, from raw text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graphcap import __version__
from graphcap.metrics.bleu import bleu, bleu_4_shares, bleu_statistics
from graphcap.metrics.cider import DocumentFrequencies, cider_d
from graphcap.metrics.frequencies import FEW_IMAGES, SCORED, Frequencies
from graphcap.metrics.ngrams import Comparison
from graphcap.metrics.rouge import rouge_l
from graphcap.runtime.errors import unknown_name
from graphcap.text.tokenizer import DEFAULT_TOKENIZER, Tokenizer

METRICS = ("bleu", "meteor", "rouge", "cider", "spice")
SCORE_KEYS = {"bleu": "bleu_4", "cider": "cider_d", "rouge": "rouge_l"}
"""The one score that stands for a metric, where its name differs."""
DEFAULT_METRICS = METRICS[:-1]


@dataclass
class CaptionScores:
    """Scores on the papers' scale, and for paired tests each image's share of them."""

    images: int
    scores: dict[str, float] = field(default_factory=dict)
    per_image: dict[str, np.ndarray] = field(default_factory=dict)
    document_frequencies: str | None = None
    notes: list[str] = field(default_factory=list)

    def as_dict(self) -> dict[str, Any]:
        return self.scores | {
            "images": self.images,
            "document_frequencies": self.document_frequencies,
            "notes": self.notes,
            "version": __version__,
        }


def parse_metrics(metrics: str | Iterable[str]) -> list[str]:
    names = metrics.split(",") if isinstance(metrics, str) else metrics
    names = [name.strip().lower() for name in names]
    for name in names:
        if name not in METRICS:
            raise unknown_name("metric", name, METRICS)
    return names


def score_captions(
    candidates: Sequence[str],
    references: Sequence[Sequence[str]],
    metrics: str | Iterable[str] = DEFAULT_METRICS,
    frequencies: Frequencies | None = None,
    *,
    tokenizer: Tokenizer = DEFAULT_TOKENIZER,
) -> CaptionScores:
    """One candidate per image. CIDEr-D's frequencies are by default those of `references`."""
    names, result = parse_metrics(metrics), CaptionScores(len(candidates))
    words = [tokenizer.tokenize(text) for text in candidates]
    truths = [[tokenizer.tokenize(text) for text in image] for image in references]
    comparison = Comparison(words, truths)

    def add_mean(key: str, values: np.ndarray) -> None:
        result.per_image[key] = 100 * values
        result.scores[key] = 100 * float(values.mean())

    for name in (name for name in METRICS if name in names):
        if name == "bleu":
            statistics = bleu_statistics(comparison)
            result.per_image["bleu_4"] = 100 * bleu_4_shares(statistics)
            for order, value in enumerate(bleu(statistics.sum(0)), 1):
                result.scores[f"bleu_{order}"] = 100 * float(value)
        elif name == "rouge":
            add_mean("rouge_l", np.fromiter(map(rouge_l, words, truths), float))
        elif name == "cider":
            if table := _usable_frequencies(frequencies, comparison, result):
                add_mean("cider_d", cider_d(comparison, table))
        else:
            from graphcap.metrics.java import Unavailable, java_metric

            try:
                result.scores[name] = 100 * java_metric(name, words, truths)
            except Unavailable as reason:
                result.notes.append(f"No {name.upper()}: {reason}.")
    return result


def _usable_frequencies(
    given: Frequencies | None, comparison: Comparison, result: CaptionScores
) -> DocumentFrequencies | None:
    given = given or Frequencies(
        SCORED, DocumentFrequencies(comparison.references, comparison.references_per_image)
    )
    images = given.table.images
    origin = f"{given.origin} ({images:,} image{'' if images == 1 else 's'})"
    if not given.table.inverse(comparison.references.key).any():
        result.notes.append(
            f"No CIDEr-D: it weighs a word by how few images use it, and {origin} tell no word "
            "from another. Give references for more images, or choose other --frequencies."
        )
        return None
    if images < FEW_IMAGES:
        result.notes.append(f"CIDEr-D's word weights rest on only {images} images.")
    result.document_frequencies = origin
    return given.table
