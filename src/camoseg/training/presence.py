"""Fit the presence head, which decides whether what a student marked is an object at all."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from camoseg.imaging.images import ImageFile
from camoseg.imaging.views import View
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
_DEVIATIONS = 3
_SCALE = 4  # logits for a score of 1


def find_presence(
    learner: Learner, examples: Sequence[Example], groups: Mapping[ImageFile, int]
) -> list[float]:
    """`fit_presence`, on an even sample of the examples with an object and of those without."""
    sides: dict[bool, list[View]] = {True: [], False: []}
    for example in dict.fromkeys(examples):
        target = Target.load(example.target)
        if (shows_object := bool(target.mask.max() > 0.5)) or _is_blank(target):
            sides[shows_object].append(example.view)
    if not sides[False]:
        return []
    objects, blanks = (side[:: len(side) // _MOST_OF_A_SIDE + 1] for side in sides.values())
    views = objects + blanks
    summaries = np.array([summary.numpy() for summary in learner.summaries(views)], float)
    has_object = np.arange(len(views)) < len(objects)
    return fit_presence(summaries, has_object, [groups[view.image] for view in views])


def _is_blank(target: Target) -> bool:
    """Only an all-zero target is blank: a hairline crack is faint at the target's size."""
    return not target.mask.any() and bool(target.weight.all())


def fit_presence(
    summaries: Floats, has_object: NDArray[np.bool_], groups: Sequence[int]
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
    line = min(unseen[has_object].mean() - _DEVIATIONS * unseen[has_object].std(), 0)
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
