"""Boxes and regions of masks. A box's right and bottom sides are exclusive."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from camoseg.imaging.row_runs import RowRuns

Points = NDArray[np.float64]
"""(N, 2), as x then y."""

BoxXYXY = tuple[float, float, float, float]

_SMALLEST_REGION = 0.001  # as a share of the image's area
_MOST_REGIONS = 16


def extent(mask: NDArray[np.bool_]) -> tuple[int, int, int, int] | None:
    """The tight box around a mask's pixels, or None if the mask is empty."""
    rows = np.flatnonzero(mask.any(axis=1))
    if not len(rows):
        return None
    columns = np.flatnonzero(mask[rows[0] : rows[-1] + 1].any(axis=0))
    return int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1


def box_window(box: BoxXYXY, size_hw: Sequence[int], margin: float = 0) -> tuple[slice, slice]:
    """The rows and columns under a box, grown on each side by `margin` times its size."""

    def span(start: float, stop: float, limit: int) -> slice:
        grow = margin * (stop - start)
        return slice(max(math.floor(start - grow), 0), min(math.ceil(stop + grow), limit))

    return span(box[1], box[3], size_hw[0]), span(box[0], box[2], size_hw[1])


def box_area(box: BoxXYXY) -> float:
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)


def box_iou(first: BoxXYXY, second: BoxXYXY) -> float:
    (left, top), (right, bottom) = map(max, first[:2], second[:2]), map(min, first[2:], second[2:])
    shared = box_area((left, top, right, bottom))
    return shared / (box_area(first) + box_area(second) - shared)


def mask_iou(first: NDArray[np.bool_], second: NDArray[np.bool_]) -> float:
    """Intersection over union. Two empty masks give 1."""
    either = np.count_nonzero(first | second)
    return float(np.count_nonzero(first & second) / either) if either else 1.0


def regions(mask: NDArray[np.bool_]) -> tuple[NDArray[np.int32], list[tuple[slice, slice]]]:
    """Each pixel's 8-connected region, numbered from 1, and each region's rows and columns."""
    numbers, _ = numbered_regions(mask)
    return numbers, object_windows(numbers)


def numbered_regions(mask: NDArray[np.bool_]) -> tuple[NDArray[np.int32], int]:
    """Each pixel's 8-connected region, numbered from 1, and how many regions there are."""
    return RowRuns.of(mask.astype(bool, copy=False)).regions()


def object_windows(numbers: NDArray[np.int32]) -> list[tuple[slice, slice]]:
    """The rows and columns of each object in turn. No number from 1 to the last may be absent."""
    from scipy import ndimage  # slow to import, and reading labels does not need it

    if (box := extent(numbers > 0)) is None:
        return []
    left, top = box[:2]
    return [
        np.s_[y.start + top : y.stop + top, x.start + left : x.stop + left]
        for y, x in ndimage.find_objects(numbers[box_window(box, numbers.shape)])
    ]


def main_regions(
    mask: NDArray[np.bool_],
) -> tuple[NDArray[np.int32], list[tuple[slice, slice]], list[int]]:
    """The result of `regions`, and the indices of the main regions, largest first.

    Specks are left out, but the largest region is always included.
    """
    numbers, windows = regions(mask)
    areas = np.bincount(numbers.ravel())[1:]
    largest = np.argsort(-areas, kind="stable")[:_MOST_REGIONS].tolist()
    rest = [index for index in largest[1:] if areas[index] >= _SMALLEST_REGION * mask.size]
    return numbers, windows, largest[:1] + rest


def box_fit(mask: NDArray[np.bool_], boxes: Sequence[BoxXYXY]) -> float:
    """The IoU of the area under true boxes and the area under the boxes that a mask implies.

    Regions that mostly lie in the same true box are parts of one object, and share a box. Every
    other region gets a box of its own.
    """
    true, implied = np.zeros_like(mask), np.zeros_like(mask)
    numbers, windows = regions(mask)
    areas = np.bincount(numbers.ravel())
    strays = set(range(1, len(areas)))
    for box in boxes:
        window = box_window(box, mask.shape)
        true[window] = True
        shares = np.bincount(numbers[window].ravel(), minlength=len(areas))[1:] / areas[1:]
        parts = np.flatnonzero(shares >= 0.5) + 1
        strays -= set(parts)
        if spanned := extent(np.isin(numbers, parts)):
            implied[box_window(spanned, mask.shape)] = True
    for number in strays:
        implied[windows[number - 1]] = True
    return mask_iou(true, implied)
