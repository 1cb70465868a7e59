"""The built-in metrics as functions of raw text, on the papers' scale.

Each takes a caption per image, and a list of references per image.
"""

from collections.abc import Sequence
from typing import Any

from graphcap.metrics.cider import Frequencies
from graphcap.metrics.corpus import Corpus, Score
from graphcap.metrics.registry import METRICS, find_metric

References = Sequence[Sequence[str]]

register_metric = METRICS.register


def _score(name: str, corpus: Corpus) -> Score:
    (score,) = find_metric(name).scores(corpus).values()
    return score


def bleu(captions: Sequence[str], references: References) -> dict[str, float]:
    """The corpus's `bleu_1` to `bleu_4`."""
    scores = find_metric("bleu").scores(Corpus(captions, references))
    return {key: score.value for key, score in scores.items()}


def cider_d(
    captions: Sequence[str], references: References, *, corpus: References | None = None
) -> Any:
    """[captions]: each one's CIDEr-D. The document frequencies are by default the references'."""
    frequencies = None if corpus is None else Frequencies.of("the corpus", corpus)
    return _score("cider", Corpus(captions, references, frequencies=frequencies)).per_image


def rouge_l(captions: Sequence[str], references: References) -> Any:
    """[captions]: each one's ROUGE-L."""
    return _score("rouge", Corpus(captions, references)).per_image


def meteor(captions: Sequence[str], references: References) -> float:
    """The corpus's METEOR. It needs Java."""
    return _score("meteor", Corpus(captions, references)).value


def spice(captions: Sequence[str], references: References) -> Any:
    """[captions]: each one's SPICE. It needs Java."""
    return _score("spice", Corpus(captions, references)).per_image
