"""The field's metrics for one image.

A prediction has 256 levels, so every metric but weighted F follows from how often each level falls
on object and on background. Counting takes one pass over the pixels; the definitions take hundreds.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from camoseg.imaging.geometry import extent
from camoseg.labels.masks import IGNORE, OBJECT, Mask

Floats = NDArray[np.float64]

HALF = 128  # the first level above a probability of one half

_EPS = np.spacing(1)
_F_BETA_SQUARED = 0.3
_BLUR_RADIUS, _BLUR_SIGMA = 3, 5
# The reference code has two quirks that are slight in an ordinary image, and swamp a tiny one: E
# divides by one pixel too few, and weighted F takes the error beyond the border to be zero.
_TINY_SIDE = 10
_FAR = 100  # pixels from the object, past which weighted F's weight is 2 to within 1e-6


@dataclass(frozen=True)
class ImageScores:
    """The scores of an image that has an object."""

    s_measure: float
    weighted_f: float
    mae: float
    e_adaptive: float
    f_adaptive: float
    e_curve: Floats  # at each of 256 thresholds
    f_curve: Floats
    precision_curve: Floats  # at each of 256 thresholds of the unstretched map
    recall_curve: Floats
    iou: float  # this and the next two are of the predicted mask
    dice: float
    missed: bool


def to_levels(probs: NDArray[np.floating]) -> NDArray[np.uint8]:
    """Probabilities as 8 bits. Exactly one half rounds down, as `probs > 0.5` would have it."""
    levels = probs * 255
    levels -= 0.5
    return np.ceil(levels, out=levels).astype(np.uint8)


def score_image(
    levels: NDArray[np.uint8], truth: Mask, mask: NDArray[np.bool_] | None = None
) -> ImageScores:
    """Score an 8-bit map against a true mask of the same size that has an object.

    IoU, Dice and the miss are of the predicted `mask`, or without one, of the map over one half.
    """
    is_object = truth == OBJECT
    quadrants = _quadrant_counts(levels, truth, is_object)
    counts = quadrants.sum(axis=0)
    background, foreground = counts
    value = _stretched(counts.sum(axis=0))

    adaptive = value >= min(2 * (counts @ value).sum() / counts.sum(), 1)
    thresholds = np.arange(256)[:, None]
    passes = np.vstack([(value * 255).astype(np.uint8) >= thresholds, adaptive])  # (257, level)
    hits, false_hits = passes @ foreground, passes @ background
    e = e_measure(hits, false_hits, foreground.sum(), background.sum())
    f = f_measure(hits, false_hits, foreground.sum())

    all_shared, all_found = (np.cumsum(c[::-1])[::-1] for c in (foreground, counts.sum(axis=0)))
    if mask is None:
        shared, found = all_shared[HALF], all_found[HALF]
    else:
        shared, found = (np.count_nonzero(mask & part) for part in (is_object, truth != IGNORE))
    return ImageScores(
        s_measure=s_measure(quadrants, value),
        weighted_f=weighted_f(levels, truth, value, counts),
        mae=(background @ value + foreground @ (1 - value)) / counts.sum(),
        e_adaptive=e[-1],
        f_adaptive=f[-1],
        e_curve=e[:-1],
        f_curve=f[:-1],
        precision_curve=all_shared / np.maximum(all_found, 1),
        recall_curve=all_shared / foreground.sum(),
        iou=shared / (found + foreground.sum() - shared),
        dice=2 * shared / (found + foreground.sum()),
        missed=not found,
    )


def f_measure(hits: Floats, false_hits: Floats, objects: float) -> Floats:
    """From "Frequency-tuned Salient Region Detection"."""
    return (1 + _F_BETA_SQUARED) * hits / (_F_BETA_SQUARED * objects + hits + false_hits)


def e_measure(hits: Floats, false_hits: Floats, objects: float, others: float) -> Floats:
    """From "Enhanced-alignment Measure for Binary Foreground Map Evaluation"."""
    total = objects + others
    # The authors' code divides by one less, so a perfect map scores slightly over 1.
    divisor = total - 1 if total > _TINY_SIDE**2 else total
    if not others:
        return np.asarray(hits / divisor)
    enhanced = np.zeros_like(hits)
    cells = (1, 1, hits), (1, 0, false_hits), (0, 1, objects - hits), (0, 0, others - false_hits)
    for predicted, true, count in cells:
        ours, theirs = predicted - (hits + false_hits) / total, true - objects / total
        alignment = 2 * ours * theirs / (ours**2 + theirs**2 + _EPS)
        enhanced += count * (alignment + 1) ** 2 / 4
    return np.asarray(enhanced / divisor)


def s_measure(quadrants: Floats, value: Floats) -> float:
    """From "Structure-measure: A New Way to Evaluate Foreground Maps", with alpha 0.5."""
    background, foreground = quadrants.sum(axis=0)
    share = foreground.sum() / quadrants.sum()
    if share == 1:
        return float(foreground @ value / foreground.sum())
    by_object = share * _object_score(foreground, value) + (1 - share) * _object_score(
        background, 1 - value
    )
    by_region = sum(part.sum() * _ssim(part, value) for part in quadrants if part.any())
    return max(0.0, float(by_object + by_region / quadrants.sum()) / 2)


def weighted_f(levels: NDArray[np.uint8], truth: Mask, value: Floats, counts: Floats) -> float:
    """From "How to Evaluate Foreground Maps?", computed only near the object."""
    border = "constant" if min(truth.shape) > _TINY_SIDE else "nearest"
    near = _around(truth == OBJECT, _FAR)
    levels, truth = levels[near], truth[near]
    is_false = (truth == 0) & (levels >= np.argmax(value > 0))
    used = _around((truth == OBJECT) | is_false, _BLUR_RADIUS)
    levels, is_object, is_false = (
        np.ascontiguousarray(levels[used]),
        truth[used] == OBJECT,
        is_false[used],
    )
    rows, columns = ndimage.distance_transform_edt(
        ~is_object, return_distances=False, return_indices=True
    )

    # A false positive weighs 2, less a discount that fades with distance from the object.
    places = np.flatnonzero(is_false)
    y, x = np.divmod(places, levels.shape[1])
    distance = np.sqrt((rows.take(places) - y) ** 2 + (columns.take(places) - x) ** 2)
    false_weight = 2 * counts[0] @ value - value[levels.take(places)] @ np.exp2(-distance / 5)

    # An error on the object counts as the blurred error around it, where that is less.
    box = _around(is_object, _BLUR_RADIUS)
    nearest = levels.take(rows[box] * levels.shape[1] + columns[box])
    error = (1 - value).astype(np.float32).take(nearest)
    blurred = ndimage.gaussian_filter(error, _BLUR_SIGMA, radius=_BLUR_RADIUS, mode=border)
    lessened = np.minimum(error, blurred, out=blurred)[is_object[box]]
    true_weight = counts[1].sum() - lessened.sum(dtype=np.float64)

    recall, precision = (
        true_weight / counts[1].sum(),
        true_weight / (true_weight + false_weight + _EPS),
    )
    return float(2 * recall * precision / (recall + precision + _EPS))


def _around(mask: NDArray[np.bool_], margin: int) -> tuple[slice, slice]:
    left, top, right, bottom = extent(mask) or (0, 0, 0, 0)
    return np.s_[max(top - margin, 0) : bottom + margin, max(left - margin, 0) : right + margin]


def _quadrant_counts(
    levels: NDArray[np.uint8], truth: Mask, is_object: NDArray[np.bool_]
) -> Floats:
    """Pixel counts by (quadrant about the object's centre, is object, level), if not ignored."""
    row, column = (
        int(np.round(np.average(np.arange(len(sums)), weights=sums))) + 1
        for sums in (is_object.view(np.uint8).sum(axis, dtype=np.int32) for axis in (1, 0))
    )
    # Neighbouring pixels are mostly alike, so runs along the rows are counted.
    is_start = np.ones(levels.shape, bool)
    np.not_equal(levels[:, 1:], levels[:, :-1], out=is_start[:, 1:])
    is_start[:, 1:] |= truth[:, 1:] != truth[:, :-1]
    is_start[:, column : column + 1] = True
    starts, width = np.flatnonzero(is_start), levels.shape[1]
    quadrants = 2 * (starts >= row * width) + (starts % width >= column)
    codes = (3 * quadrants + np.minimum(truth.take(starts), 2)) * 256 + levels.take(starts)
    counts = np.bincount(codes, np.diff(starts, append=levels.size), minlength=4 * 3 * 256)
    return counts.reshape(4, 3, 256)[:, :2].astype(np.float64)


def _stretched(counts: Floats) -> Floats:
    """Each level's value once the map spans 0 to 1, as the protocol has it."""
    value = np.arange(256) / 255
    low, high = value[np.flatnonzero(counts)[[0, -1]]]
    return np.asarray(((value - low) / (high - low)).clip(0, 1)) if high > low else value


def _moments(counts: Floats, value: Floats) -> tuple[float, float]:
    """Mean and sample variance. Counts become shares first, so one level gives exactly 0."""
    mean = float(counts / counts.sum() @ value)
    return mean, float(counts @ (value - mean) ** 2 / (counts.sum() - 1 + _EPS))


def _object_score(counts: Floats, value: Floats) -> float:
    mean, variance = _moments(counts, value)
    return float(2 * mean / (mean**2 + 1 + np.sqrt(variance) + _EPS))


def _ssim(counts: Floats, value: Floats) -> float:
    true = np.array([0.0, 1.0])
    mean, variance = _moments(counts.sum(axis=0), value)
    true_mean, true_variance = _moments(counts.sum(axis=1), true)
    covariance = (true - true_mean) @ counts @ (value - mean) / (counts.sum() - 1 + _EPS)
    above = 4 * mean * true_mean * covariance
    below = (mean**2 + true_mean**2) * (variance + true_variance)
    return float(above / (below + _EPS)) if above else float(below == 0)
