"""Paired comparisons between systems."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit


def paired_ratio_interval(
    numerator: np.ndarray, denominator: np.ndarray, resamples: int = 2000
) -> tuple[float, float]:
    """The 95% bootstrap interval of the ratio between two means over the same images."""
    from scipy.stats import bootstrap  # Slow to import, and few commands need it.

    def ratio(above: np.ndarray, below: np.ndarray, axis: int = -1) -> np.ndarray:
        return above.sum(axis) / below.sum(axis).clip(min=1e-12)

    if len(numerator) == 1:  # Which scipy refuses to resample.
        return (float(ratio(numerator, denominator)),) * 2
    low, high = bootstrap(
        (numerator, denominator),
        ratio,
        n_resamples=resamples,
        batch=50,
        paired=True,
        method="percentile",
        random_state=np.random.default_rng(0),
    ).confidence_interval
    return float(low), float(high)


def gain_p_values(gains: np.ndarray, resamples: int = 2000) -> np.ndarray:
    """For [candidates, images] gains over one baseline, the chance of each if none were better.

    A one-sided sign-flip test, corrected for the choice among candidates by their largest
    statistic (Westfall and Young). Gains on n images alone never get under 2⁻ⁿ.
    """
    scaled = gains / np.linalg.norm(gains, axis=1, keepdims=True).clip(min=1e-9)
    generator, images = np.random.default_rng(0), gains.shape[1]
    signs = (generator.integers(2, size=images) * 2.0 - 1 for _ in range(resamples))
    largest = np.array([(scaled @ sign).max() for sign in signs])
    return (largest >= scaled.sum(1, keepdims=True) - 1e-9).mean(1)


class Difference(NamedTuple):
    """Between two systems' means, with its standard error and degrees of freedom."""

    mean: float
    error: float
    freedom: float

    @property
    def p_value(self) -> float:
        if self.error == 0:
            return float(self.mean == 0)
        return float(2 * stdtr(self.freedom, -abs(self.mean) / self.error))

    def interval(self, level: float = 0.05) -> tuple[float, float]:
        margin = float(stdtrit(self.freedom, 1 - level / 2)) * self.error
        return self.mean - margin, self.mean + margin


def difference(system: np.ndarray, baseline: np.ndarray) -> Difference:
    """Compares [seeds, images] scores, each with two or more seeds, on the same images.

    Seeds and images are crossed random effects. The variance of the difference is that of each
    system's seed means, plus that of the paired image means less the noise that the seeds already
    count. Satterthwaite's rule gives the degrees of freedom, few where the seeds dominate.
    """
    images = system.shape[1]
    terms, noise = [], 0.0
    for scores in (system, baseline):
        seeds = len(scores)
        residuals = scores - scores.mean(0) - scores.mean(1, keepdims=True) + scores.mean()
        residual = (residuals**2).sum() / ((seeds - 1) * (images - 1))
        # A few seeds can agree by luck, but never truly better than their noise allows.
        spread = max(scores.mean(1).var(ddof=1), residual / images)
        terms.append((spread / seeds, seeds - 1))
        noise += residual / seeds
    paired = (system.mean(0) - baseline.mean(0)).var(ddof=1)
    terms.append((max(paired - noise, 0) / images, images - 1))
    variance = sum(term for term, _ in terms)
    freedom = variance**2 / sum(term**2 / count for term, count in terms) if variance else 1.0
    return Difference(float(system.mean() - baseline.mean()), float(variance**0.5), float(freedom))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction for multiple comparisons."""
    order = np.argsort(p_values)
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    return np.maximum.accumulate(scaled).clip(max=1)[order.argsort()].tolist()
