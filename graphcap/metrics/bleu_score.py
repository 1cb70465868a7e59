"""BLEU-1..4 (Papineni et al. 2002), as the COCO evaluation computes it."""

import numpy as np

from graphcap.metrics.corpus import Corpus, Score, jackknife
from graphcap.metrics.ngrams import ORDERS, Comparison

# The COCO evaluation's guards against zero, which show in the scores of small corpora.
_TINY, _SMALL = 1e-15, 1e-9


def _statistics(comparison: Comparison) -> np.ndarray:
    """[candidates, 10]: clipped matches and n-grams by order, length, closest reference length."""
    candidates = comparison.candidates
    most = np.zeros_like(candidates.count)
    np.maximum.at(most, comparison.match_entry, comparison.match_count)
    matched = candidates.sum_by_order(np.minimum(candidates.count, most))

    lengths = comparison.references.length[comparison.pair_reference]
    distance = np.abs(lengths - candidates.length[comparison.pair_candidate])
    span = lengths.max() + 1  # Of two references equally close, the shorter counts.
    closest = np.minimum.reduceat(distance * span + lengths, comparison.first_pair) % span
    offered = candidates.sum_by_order(candidates.count)
    return np.column_stack([matched, offered, candidates.length, closest])


def _bleu(totals: np.ndarray) -> np.ndarray:
    """[..., 4] scores in 0..1, from [..., 10] statistics summed over a corpus."""
    matched, offered, length, closest = np.split(totals, [ORDERS, 2 * ORDERS, -1], axis=-1)
    precision = ((matched + _TINY) / (offered + _SMALL)).cumprod(-1)
    brevity = np.exp(np.minimum(1 - (closest + _SMALL) / (length + _TINY), 0))
    return brevity * precision ** (1 / np.arange(1, ORDERS + 1))


def corpus_bleu(corpus: Corpus) -> dict[str, Score]:
    statistics = _statistics(corpus.comparison)
    totals = statistics.sum(0)
    by_order = zip(_bleu(totals), _bleu(totals - statistics).T, _bleu(statistics).T, strict=True)
    return {f"bleu_{order}": jackknife(*scores) for order, scores in enumerate(by_order, 1)}


def sentence_bleu(corpus: Corpus) -> np.ndarray:
    """[captions]: BLEU-4 with one added to the counts of longer n-grams (Lin and Och 2004)."""
    return _bleu(_statistics(corpus.comparison) + np.array([0, 1, 1, 1, 0, 1, 1, 1, 0, 0]))[:, -1]
