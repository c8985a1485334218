"""Recognise a mask that anti-aliasing or JPEG has blurred, and make it sharp again."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from camoseg.labels.mask_pixels import Encoding, channels

LARGEST_SMALL_ID = 63  # no anti-aliased mask is this dark throughout


def is_soft(values: NDArray[Any], encoding: Encoding) -> bool:
    """Whether most values lie in thin lines, as on a blurred edge. Ids and colours fill areas."""
    peak = values.max()
    if peak <= LARGEST_SMALL_ID:
        return False
    corner = values[:-1, :-1]
    between = (corner > 0) if encoding == "colour" else (corner > 0) & (corner < peak)
    if not between.any():
        return False
    flat = (corner == values[1:, :-1]) & (corner == values[:-1, 1:]) & (corner == values[1:, 1:])
    _, level_of, counts = np.unique(corner[between], return_inverse=True, return_counts=True)
    fills_area = np.bincount(level_of, flat[between]) > counts / 2
    return bool(fills_area.mean() < 0.5)


def is_photograph(values: NDArray[Any], encoding: Encoding) -> bool:
    """Whether brightness is spread widely. Even a blurred mask has only a few common levels."""
    brightness = _brightness(values[::4]) if encoding == "colour" else values[::4]
    counts, _ = np.histogram(brightness, 32)
    return bool(np.sort(counts)[-6:].sum() < 0.6 * counts.sum())


def split_at_half(values: NDArray[Any], encoding: Encoding) -> NDArray[np.bool_]:
    """Colours are split at half of the darkest solid colour, so that dark red is an object too."""
    if encoding != "colour":
        return np.asarray(values > int(values.max()) * 128 / 255)
    brightness = _brightness(values)
    centre = brightness[2:-2, 2:-2]
    above, below = brightness[:-4, 2:-2], brightness[4:, 2:-2]
    around = above, below, brightness[2:-2, :-4], brightness[2:-2, 4:]
    solid = np.logical_and.reduce([centre > 48, *(np.abs(centre - side) < 8 for side in around)])
    darkest = np.percentile(centre[solid], 2) if solid.any() else brightness.max()
    return np.asarray(brightness > darkest / 2)


def _brightness(colours: NDArray[Any]) -> NDArray[np.int16]:
    return np.asarray(np.maximum.reduce(channels(colours)))
