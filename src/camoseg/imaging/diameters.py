"""The length and width of an object, whichever way it lies."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist


def feret_diameters(pixels: NDArray[np.bool_]) -> tuple[float, float]:
    """The largest and the smallest opening of a caliper that holds the pixels, taken as squares."""
    rows = np.flatnonzero(pixels.any(axis=1))
    lefts = pixels.argmax(axis=1)[rows]
    rights = pixels.shape[1] - pixels[:, ::-1].argmax(axis=1)[rows]
    corners = np.vstack([np.c_[x, y] for x in (lefts, rights) for y in (rows, rows + 1)])
    hull = ConvexHull(corners)
    vertices = corners[hull.vertices]
    # At its smallest opening, a caliper has one jaw along an edge of the hull.
    openings = np.ptp(vertices @ hull.equations[:, :2].T, axis=0)
    return float(pdist(vertices).max()), float(openings.min())
