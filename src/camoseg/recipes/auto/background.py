"""Teach "nothing here" from the background of labelled images.

A student that has seen only pictures with an object marks the most striking thing in any picture.
The presence head corrects that, and learns from crops of background. Each such crop is paired with
a crop of the same size that holds an object, or the head would learn that close views are empty.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from camoseg.dataset.holdout import shuffled, varied
from camoseg.imaging.tiles import Crop
from camoseg.imaging.views import resize_map
from camoseg.labels.sample import Sample

Marks = Callable[[Sample], NDArray[np.bool_]]
"""Where an image has an object, or may have one, at its full size."""

_CELLS = 20  # along each side of an image
_SPANS = range(10, 5, -1)  # of a crop, in cells: from half of the side down
_TRIES = 3  # images tried for each pair of crops wanted, since some have too little background


def background_crops(
    samples: Sequence[Sample], count: int, seed: int, marks: Marks = Sample.marked
) -> dict[Sample, list[Crop]]:
    """For up to `count` images, a crop of background and an equal crop that holds an object."""
    chosen: dict[Sample, list[Crop]] = {}
    for sample in shuffled(varied(samples, _TRIES * count, seed), seed):
        random = np.random.default_rng((seed, *sample.image.digest.encode()))
        if len(chosen) < count and (crops := crop_pair(marks(sample), random)):
            chosen[sample] = crops
    return chosen


def crop_pair(marked: NDArray[np.bool_], random: np.random.Generator) -> list[Crop]:
    """A crop of background and an equal crop with an object, or neither.

    Places are ranked before the mask is read, so a corrected mask mostly keeps cached crops.
    """
    if min(marked.shape) < _CELLS or not marked.any():
        return []
    cells, ranks = resize_map(marked, (_CELLS, _CELLS)), random.random((_CELLS, _CELLS))
    for span in _SPANS:
        held = sliding_window_view(cells, (span, span)).sum(axis=(2, 3))
        if not held.all():
            places = np.argwhere(held == 0), np.argwhere(held >= held.max() / 2)
            return [_in_pixels(p[ranks[tuple(p.T)].argmax()], span, marked.shape) for p in places]
    return []


def _in_pixels(corner: NDArray[np.int64], span: int, size_hw: Sequence[int]) -> Crop:
    (top, left), (bottom, right) = (np.array([corner, corner + span]) * size_hw // _CELLS).tolist()
    return left, top, right, bottom
