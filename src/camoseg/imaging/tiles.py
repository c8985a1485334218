"""Overlapping squares that cover a large image, so that small objects stay large enough to see."""

import math

import numpy as np

Crop = tuple[int, int, int, int]  # left, top, right, bottom

OVERLAP = 1 / 8  # the minimum between neighbours, as a share of a tile's side


def tiles(size_hw: tuple[int, int], side: int | None) -> list[Crop | None]:
    """The tiles of an image, row by row.

    The result is [None], meaning the whole image, if `side` is None or one tile covers the image.
    """
    if side is None or max(size_hw) <= side:
        return [None]
    rows, columns = (_spans(length, side) for length in size_hw)
    return [(left, top, right, bottom) for top, bottom in rows for left, right in columns]


def window(crop: Crop | None) -> tuple[slice, slice]:
    """The rows and columns of a crop, for indexing an array. None is the whole image."""
    return (
        (slice(crop[1], crop[3]), slice(crop[0], crop[2])) if crop else (slice(None), slice(None))
    )


def _spans(length: int, side: int) -> list[tuple[int, int]]:
    side = min(side, length)
    count = 1 + math.ceil((length - side) / (side * (1 - OVERLAP)))
    return [
        (start, start + side) for start in np.linspace(0, length - side, count, dtype=int).tolist()
    ]
