"""How far to doubt a prediction that nobody has checked."""

import numpy as np
from numpy.typing import NDArray

Probs = NDArray[np.float32]


def own_doubt(probs: Probs, *, expects_blanks: bool = False) -> float:
    """One less the IoU that a map expects for its own mask, were its probabilities right.

    An empty mask is taken for a miss, unless it `expects_blanks`: then it is doubted by how near it
    came to holding something.
    """
    mask = probs > 0.5
    if not mask.any():
        return 2 * float(probs.max()) if expects_blanks else 1.0
    return 1 - float(probs.sum(where=mask) / (np.count_nonzero(mask) + probs.sum(where=~mask)))
