"""Confidence intervals for a mean over a few images."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.mean:.3f} ({self.low:.3f} to {self.high:.3f})"


def estimate(
    values: Sequence[float], groups: Sequence[int], bounds: tuple[float, float] = (0, 1)
) -> Estimate:
    """The mean and its 95% t-interval. Near-duplicates, which share a group, count once."""
    means = _group_means(values, groups)
    mean, count = float(means.mean()), len(means)
    if count < 2:
        return Estimate(mean, *bounds)
    margin = float(special.stdtrit(count - 1, 0.975) * means.std(ddof=1) / np.sqrt(count))
    return Estimate(mean, max(mean - margin, bounds[0]), min(mean + margin, bounds[1]))


def estimate_rate(values: Sequence[float], groups: Sequence[int]) -> Estimate:
    """For values that are mostly 0 or 1, where a t-interval would be empty if they all agreed."""
    means = _group_means(values, groups)
    return rate(float(means.sum()), len(means))


def rate(count: float, total: int) -> Estimate:
    """A share, with its exact (Clopper-Pearson) 95% interval."""
    low = special.betaincinv(count, total - count + 1, 0.025) if count else 0
    high = special.betaincinv(count + 1, total - count, 0.975) if count < total else 1
    return Estimate(count / total, float(low), float(high))


def _group_means(values: Sequence[float], groups: Sequence[int]) -> NDArray[np.float64]:
    _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return np.asarray(np.bincount(group_of, values) / sizes)
