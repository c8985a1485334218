"""Fit the presence head, which decides whether a mark is an object, and calibrate presence."""

from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from camoseg.evaluation.evidence import HeldOutPresence
from camoseg.imaging.images import ImageFile
from camoseg.imaging.views import View
from camoseg.inference.presence import Calibration
from camoseg.training.examples import Example
from camoseg.training.learner import Learner
from camoseg.training.targets import Target

Floats = NDArray[np.float64]

_MOST_OF_A_SIDE = 400
FEWEST_SCENES = 5  # on each side; near-duplicates share a group, and count once
_FOLDS = 5
_SHRINKAGE = 10  # of the ridge regression, in mean variances of a feature
# An unseen object that scores this many standard deviations below the mean must still pass. The
# margin is wide because most examples are easy images, on which student and teacher agreed.
DEVIATIONS = 2.5
_SCALE = 4  # logits for a score of 1
_SLOPES = 0.01, 4  # of a calibration: it never turns the order of images round, or flattens it


class Sightings(NamedTuple):
    """What a student marks in views with an object and in views without."""

    summaries: Floats  # (N, C)
    has_object: NDArray[np.bool_]
    groups: NDArray[np.int64]

    def line(self, without: Set[int] = frozenset(), deviations: float = DEVIATIONS) -> list[float]:
        """`fit_presence`, on all but some groups."""
        kept = ~np.isin(self.groups, list(without))
        groups = self.groups[kept].tolist()
        return fit_presence(self.summaries[kept], self.has_object[kept], groups, deviations)


def find_sightings(
    learner: Learner,
    examples: Sequence[Example],
    groups: Mapping[ImageFile, int],
    pairs: Sequence[Sequence[View]] = (),
) -> Sightings:
    """From an even sample of the examples, and from `pairs` of a blank view and an object's."""
    sides = {True: [full for _, full in pairs], False: [blank for blank, _ in pairs]}
    for example in dict.fromkeys(examples):
        target = Target.load(example.target)
        if (shows_object := bool(target.mask.max() > 0.5)) or _is_blank(target):
            sides[shows_object].append(example.view)
    objects, blanks = (side[:: len(side) // _MOST_OF_A_SIDE + 1] for side in sides.values())
    views = objects + blanks if blanks else []
    summaries = np.array([summary.numpy() for summary in learner.summaries(views)], float)
    has_object = np.arange(len(views)) < len(objects)
    return Sightings(summaries, has_object, np.array([groups[v.image] for v in views], np.int64))


def _is_blank(target: Target) -> bool:
    """Only an all-zero target is blank: a hairline crack is faint at the target's size."""
    return not target.mask.any() and bool(target.weight.all())


def fit_presence(
    summaries: Floats,
    has_object: NDArray[np.bool_],
    groups: Sequence[int],
    deviations: float = DEVIATIONS,
) -> list[float]:
    """A weight for each of the C channels of `summaries`, then a bias. Empty for too few scenes.

    The boundary lies midway between objects and blanks, and moves towards the blanks if objects
    come near it in cross-validation. So features that cannot tell the two apart reject nothing.
    """
    numbers = np.unique(groups, return_inverse=True)[1]
    sides = has_object, ~has_object
    folds = numbers % _FOLDS
    if any(len(set(numbers[s])) < FEWEST_SCENES or len(set(folds[s])) < 2 for s in sides):
        return []
    unseen = np.zeros(len(folds))
    for fold in range(_FOLDS):
        weights, bias = _ridge(summaries[folds != fold], has_object[folds != fold])
        unseen[folds == fold] = summaries[folds == fold] @ weights + bias
    line = min(unseen[has_object].mean() - deviations * unseen[has_object].std(), 0)
    weights, bias = _ridge(summaries, has_object)
    return [float(value) for value in _SCALE * np.append(weights, bias - line)]


def _ridge(summaries: Floats, has_object: NDArray[np.bool_]) -> tuple[Floats, float]:
    """Regress to 1 and -1, with the two sides counting equally."""
    shares = 0.5 / np.where(has_object, has_object.sum(), (~has_object).sum())
    centred = summaries - (middle := shares @ summaries)
    spread = centred.T @ (centred * shares[:, None])
    spread += np.eye(len(spread)) * (_SHRINKAGE * spread.diagonal().mean() + 1e-12)
    weights = np.linalg.solve(spread, centred.T @ np.where(has_object, shares, -shares))
    return np.asarray(weights), float(-middle @ weights)


def calibrate(
    objects: Sequence[float], empties: Sequence[float], *, are_crops: bool = False
) -> Calibration:
    """From the `peaks` of unseen images with an object and without, which count equally.

    The targets stop short of 0 and 1, so that a few images that separate give no certainty (Platt,
    "Probabilistic Outputs for Support Vector Machines").
    """
    slope, intercept = 1.0, 0.0
    if objects and empties:
        peaks, counts = np.array([*objects, *empties]), [len(objects), len(empties)]
        targets = np.repeat([1 - 1 / (counts[0] + 2), 1 / (counts[1] + 2)], counts)
        shares = np.repeat(1 / np.array(counts), counts)

        def loss(line: Floats) -> float:
            odds = line[0] * peaks + line[1]
            return float(shares @ (np.logaddexp(0, odds) - targets * odds))

        slope, intercept = optimize.minimize(loss, [0.1, 0], bounds=[_SLOPES, (None, None)]).x

    def presences(side: Sequence[float]) -> tuple[float, ...]:
        return tuple(special.expit(slope * np.sort(side) + intercept).tolist())

    held_out = HeldOutPresence(presences(objects), presences(empties), are_crops and bool(empties))
    return Calibration(slope=slope, intercept=intercept, held_out=held_out)
