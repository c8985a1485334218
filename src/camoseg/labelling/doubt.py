"""How far to doubt a prediction that nobody has checked."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Probs = NDArray[np.float32]

_FEWEST_KNOWN = 20  # fewer doubts do not give reliable quantiles


def own_doubt(probs: Probs, *, expects_blanks: bool = False) -> float:
    """1 - the expected IoU of the thresholded map, assuming calibrated probabilities.

    An empty mask counts as a miss, with a doubt of 1. If the data set has empty images
    (`expects_blanks`), an empty mask's doubt is twice the highest probability instead.
    """
    mask = probs > 0.5
    if not mask.any():
        return 2 * float(probs.max()) if expects_blanks else 1.0
    return 1 - float(probs.sum(where=mask) / (np.count_nonzero(mask) + probs.sum(where=~mask)))


def prediction_doubt(probs: Probs, presence: float) -> float:
    """1 - the expected IoU, in an image that holds an object with the chance `presence`.

    So an empty mask's doubt is the chance that it is a miss.
    """
    return 1 - presence * (1 - own_doubt(probs)) if probs.max() > 0.5 else presence


def on_the_scale_of(known: Sequence[float], doubts: Sequence[float]) -> list[float]:
    """Map each of `doubts` to the same quantile of `known`, the doubts in similar images.

    A student's own doubts rank images well, but are far lower than doubts measured against the
    teacher, so the two cannot be sorted together as they are.
    """
    if len(known) < _FEWEST_KNOWN or not doubts:
        return list(doubts)
    ranks = (np.searchsorted(np.sort(doubts), doubts) + 0.5) / len(doubts)
    return [float(doubt) for doubt in np.quantile(known, ranks)]
