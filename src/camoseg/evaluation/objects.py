"""Scores of separate objects. An image's objects are numbered from 1, on a background of 0."""

import numpy as np
from numpy.typing import NDArray


def matches(found: NDArray[np.int32], true: NDArray[np.int32]) -> NDArray[np.int64]:
    """(N, 2) numbers of a found object and a true object whose IoU is over one half.

    Objects do not overlap, so at that IoU each has at most one match.
    """
    found_areas, true_areas = np.bincount(found.ravel()), np.bincount(true.ravel())
    both = (found > 0) & (true > 0)
    codes = found[both].astype(np.int64) * len(true_areas) + true[both]
    codes, shared = np.unique(codes, return_counts=True)
    pairs = np.stack(np.divmod(codes, len(true_areas)), axis=1)
    either = found_areas[pairs[:, 0]] + true_areas[pairs[:, 1]] - shared
    return np.asarray(pairs[2 * shared > either])
