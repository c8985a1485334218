"""Scores of separate objects. An image's objects are numbered from 1, on a background of 0."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from camoseg.labels.masks import IGNORE, Mask
from camoseg.labels.objects import Objects

NOTHING = ""  # stands for the background among class names, where None is an object without a class

Confusion = Counter[tuple[str | None, str | None]]
"""A count for each pair of a found class and a true class."""


class Overlaps(NamedTuple):
    """Each pair of a found number and a true number that share pixels, and how many pixels."""

    found: NDArray[np.int64]
    true: NDArray[np.int64]
    pixels: NDArray[np.int64]

    @classmethod
    def of(cls, found: NDArray[np.int32], true: NDArray[np.int32 | np.bool_]) -> "Overlaps":
        first, second = found.ravel(), true.ravel()
        # Counting runs of pixels is far quicker than counting pixels.
        changes = np.flatnonzero((first[1:] != first[:-1]) | (second[1:] != second[:-1])) + 1
        starts = np.insert(changes, 0, 0)
        codes = first[starts].astype(np.int64) << 32 | second[starts]
        codes, pair_of = np.unique(codes, return_inverse=True)
        pixels = np.bincount(pair_of, np.diff(starts, append=found.size)).astype(np.int64)
        return cls(codes >> 32, codes & 0xFFFFFFFF, pixels)

    def found_areas(self) -> NDArray[np.int64]:
        """The whole area of each pair's found object."""
        return np.bincount(self.found, self.pixels).astype(np.int64)[self.found]

    def are_matched(self) -> NDArray[np.bool_]:
        """The pairs of objects with an IoU over one half. No object can be in two such pairs."""
        either = self.found_areas() + np.bincount(self.true, self.pixels)[self.true] - self.pixels
        return np.asarray((2 * self.pixels > either) & (self.found > 0) & (self.true > 0))


def matches(found: NDArray[np.int32], true: NDArray[np.int32]) -> NDArray[np.int64]:
    """(N, 2) numbers of a found object and a true object whose IoU is over one half."""
    overlaps = Overlaps.of(found, true)
    return np.stack([overlaps.found, overlaps.true], axis=1)[overlaps.are_matched()]


@dataclass(frozen=True)
class ObjectScores:
    """How one image's found objects compare with its true objects."""

    found: int
    true: int
    matched: int
    by_pixel: Confusion
    by_object: Confusion  # each found object, against the true object that it overlaps most

    def means(self) -> dict[str, float]:
        """The scores to average over images. An image without a true object has none."""
        if not self.true:
            return {}
        return {
            "object_f1": 2 * self.matched / (self.found + self.true),
            "count_error": abs(self.found - self.true) / self.true,
            "exact_count_rate": self.found == self.true,
        }


def score_objects(found: Objects, true: Objects, truth: Mask) -> ObjectScores:
    """`truth` gives the area to ignore. A found object that lies mostly there is not counted."""
    numbers = found.numbers
    if (ignored := truth == IGNORE).any():
        inside = Overlaps.of(numbers, ignored)
        mostly = inside.found[(inside.true > 0) & (2 * inside.pixels > inside.found_areas())]
        numbers = np.where(ignored | np.isin(numbers, mostly), 0, numbers)
    overlaps = Overlaps.of(numbers, true.numbers)
    found_classes, true_classes = (NOTHING, *found.classes), (NOTHING, *true.classes)
    by_pixel, largest = Confusion(), {}
    for pixels, ours, theirs in sorted(np.c_[overlaps.pixels, *overlaps[:2]].tolist()):
        by_pixel[pair := (found_classes[ours], true_classes[theirs])] += pixels
        if ours and theirs:
            largest[ours] = pair
    return ObjectScores(
        found=int(np.count_nonzero(np.unique(overlaps.found))),
        true=len(true),
        matched=int(overlaps.are_matched().sum()),
        by_pixel=by_pixel,
        by_object=Confusion(largest.values()),
    )
