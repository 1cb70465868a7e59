"""BLEU-1..4 (Papineni et al. 2002), as the COCO evaluation computes it."""

import numpy as np

from graphcap.metrics.ngrams import ORDERS, Comparison

# The COCO evaluation's guards against zero, which show in the scores of small corpora.
_TINY, _SMALL = 1e-15, 1e-9


def bleu_statistics(comparison: Comparison) -> np.ndarray:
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


def bleu(totals: np.ndarray) -> np.ndarray:
    """[..., 4] scores in 0..1, from [..., 10] statistics summed over a corpus."""
    matched, offered, length, closest = np.split(totals, [ORDERS, 2 * ORDERS, -1], axis=-1)
    precision = ((matched + _TINY) / (offered + _SMALL)).cumprod(-1)
    brevity = np.exp(np.minimum(1 - (closest + _SMALL) / (length + _TINY), 0))
    return brevity * precision ** (1 / np.arange(1, ORDERS + 1))


def bleu_4_shares(statistics: np.ndarray) -> np.ndarray:
    """[candidates]: jackknife values whose mean is the corpus's BLEU-4, for paired tests."""
    totals = statistics.sum(0)
    without = bleu(totals - statistics)[:, -1]
    return bleu(totals)[-1] + (len(statistics) - 1) * (without.mean() - without)
