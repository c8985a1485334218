"""Masks as polygons."""

import numpy as np
from contourpy import FillType, contour_generator
from numpy.typing import NDArray

from camoseg.imaging.geometry import Points


def outlines(mask: NDArray[np.bool_]) -> list[list[Points]]:
    """For each part of a mask, its outer ring and then its holes. Rings do not repeat a point."""
    tracer = contour_generator(z=np.pad(mask, 1), fill_type=FillType.OuterOffset)
    # The level is just under a half, so that pixels which touch at a corner form one part.
    parts = zip(*tracer.filled(0.499, 2), strict=True)
    return [[ring[:-1] - 0.5 for ring in np.split(points, ends[1:-1])] for points, ends in parts]


def simplified(ring: Points, tolerance: float) -> Points:
    """Simplify a ring by Douglas-Peucker, moving its outline by at most `tolerance` pixels."""
    closed = ring[np.arange(len(ring) + 1) % len(ring)] @ np.array([1, 1j])
    is_kept = np.arange(len(closed)) == 0
    spans = [(0, len(ring))]
    while spans:
        start, stop = spans.pop()
        if stop - start < 2:
            continue
        chord, offsets = closed[stop] - closed[start], closed[start + 1 : stop] - closed[start]
        along = ((offsets * chord.conjugate()).real / (abs(chord) ** 2 or 1)).clip(0, 1)
        distances = np.abs(offsets - along * chord)
        if distances.max() > tolerance:
            is_kept[middle := start + 1 + int(distances.argmax())] = True
            spans += [(start, middle), (middle, stop)]
    return np.asarray(ring[is_kept[:-1]])


def bridged(rings: list[Points]) -> Points:
    """Join rings into one polygon, by a zero-width slit from the first ring to each other ring."""
    from scipy.spatial import KDTree

    first, *others = rings
    tree = KDTree(first)
    pieces = [[point[None]] for point in first]
    for ring in others:
        distances, nearest = tree.query(ring)
        entry = int(distances.argmin())
        detour = np.roll(ring, -entry, axis=0)
        pieces[nearest[entry]] += [detour, detour[:1], first[None, nearest[entry]]]
    return np.vstack([points for piece in pieces for points in piece])
