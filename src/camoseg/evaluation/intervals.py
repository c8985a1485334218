"""Confidence intervals for a mean over a few images."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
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
    _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    means = np.bincount(group_of, values) / sizes
    mean, count = float(means.mean()), len(means)
    if count < 2:
        return Estimate(mean, *bounds)
    margin = float(special.stdtrit(count - 1, 0.975) * means.std(ddof=1) / np.sqrt(count))
    return Estimate(mean, max(mean - margin, bounds[0]), min(mean + margin, bounds[1]))
