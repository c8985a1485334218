"""How far to doubt a prediction that nobody has checked."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Probs = NDArray[np.float32]

_FEWEST_KNOWN = 20


def own_doubt(probs: Probs, *, expects_blanks: bool = False) -> float:
    """One less the IoU that a map expects for its own mask, were its probabilities right.

    An empty mask is taken for a miss, unless it `expects_blanks`: then it is doubted by how near it
    came to holding something.
    """
    mask = probs > 0.5
    if not mask.any():
        return 2 * float(probs.max()) if expects_blanks else 1.0
    return 1 - float(probs.sum(where=mask) / (np.count_nonzero(mask) + probs.sum(where=~mask)))


def on_the_scale_of(known: Sequence[float], doubts: Sequence[float]) -> list[float]:
    """Give each doubt the value that has its rank among `known`, those of a like set of images.

    A student's own doubts are in a good order, but far lower than those from its teacher's view.
    """
    if len(known) < _FEWEST_KNOWN or not doubts:
        return list(doubts)
    ranks = (np.searchsorted(np.sort(doubts), doubts) + 0.5) / len(doubts)
    return [float(doubt) for doubt in np.quantile(known, ranks)]
