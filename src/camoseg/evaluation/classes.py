"""Scores by class, and the scoring of only some classes."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from camoseg.dataset.classes import ClassChoice
from camoseg.evaluation.objects import NOTHING, Confusion, Overlaps
from camoseg.evaluation.predicted import Predicted
from camoseg.labels.masks import BACKGROUND, OBJECT, Mask
from camoseg.labels.objects import Objects

# A found object with this share of its area on a true object is a finding of that object. The share
# is low because the mask of a thin object, such as a crack, is often several times too wide.
_ON_TARGET = 0.1


class ClassScores(TypedDict):
    """Of one class's pixels, pooled over the images. None where there is nothing to divide by."""

    iou: float | None
    precision: float | None
    recall: float | None


def class_scores(by_pixel: Confusion, model_classes: Collection[str]) -> dict[str, ClassScores]:
    """Scores for each class that the truth has or that the model found.

    If the model knows none of the truth's classes, its objects count as the truth's only class. If
    the truth has several, each then has only a recall: the share of its pixels in any object.
    """
    true_names = {true for _, true in by_pixel if true}
    is_known = not true_names.isdisjoint(model_classes)
    names = true_names | {found for found, _ in by_pixel if found and is_known}
    scores = {}
    for name in sorted(names):
        shared = found_area = true_area = 0
        for (found, true), pixels in by_pixel.items():
            if true is not None:  # the class of such a true object is not known
                is_found = found == name if is_known else found != NOTHING
                shared += pixels * (is_found and true == name)
                found_area += pixels * is_found
                true_area += pixels * (true == name)
        has_precision = is_known or len(names) == 1
        scores[name] = ClassScores(
            iou=_ratio(shared, found_area + true_area - shared) if has_precision else None,
            precision=_ratio(shared, found_area) if has_precision else None,
            recall=_ratio(shared, true_area),
        )
    return scores


def class_accuracy(by_object: Confusion, model_classes: Collection[str]) -> float | None:
    """Of the found objects that lie on a true object, the share with that object's class."""
    named = [(found == true, n) for (found, true), n in by_object.items() if found and true]
    right, total = sum(n for is_right, n in named if is_right), sum(n for _, n in named)
    is_known = any(true in model_classes for _, true in by_object)
    return _ratio(right, total) if is_known and len(model_classes) > 1 else None


def only_chosen(
    predicted: Predicted, choice: ClassChoice, truth: Mask, whole_truth: Callable[[], Mask | None]
) -> Predicted:
    """Apply --classes to a prediction, so that finding another class is not a false alarm.

    A model that knows a chosen class loses its objects of other classes. Any other model loses what
    it found on true objects of other classes, which `whole_truth` reads.
    """
    keep, objects = choice.keep, predicted.separate()
    names = {n: choice.new_name(n) for n in predicted.class_names if keep is None or n in keep}
    if keep and names:
        others = [n for n, name in enumerate(objects.classes, 1) if name not in names]
        removed = np.isin(objects.numbers, others)
    elif keep and len(objects) and (whole := whole_truth()) is not None:
        removed = _on_other_classes(objects, truth, whole)
    else:
        removed = np.zeros(truth.shape, bool)
    is_narrowed = keep and not 0 < len(names) == len(predicted.class_names)
    return replace(
        predicted,
        levels=predicted.levels * ~removed,
        mask=predicted.found() & ~removed,
        objects=Objects.of_numbers(objects.numbers * ~removed, objects.classes).renamed(names),
        class_names=tuple(dict.fromkeys(names.values())),
        presence=None if is_narrowed else predicted.presence,  # presence counts every class
    )


def _on_other_classes(found: Objects, truth: Mask, whole: Mask) -> NDArray[np.bool_]:
    """The true pixels of other classes, and the found objects that are findings of those alone."""
    is_chosen, others = truth == OBJECT, (whole == OBJECT) & (truth == BACKGROUND)
    # In an unclear mask, --classes may have named the object's value, and the rest is background.
    if (whole == OBJECT).all() or (is_chosen & (whole != OBJECT)).any():
        return np.zeros(truth.shape, bool)
    on_others = Overlaps.of(found.numbers, others)
    is_finding = (on_others.true > 0) & (on_others.pixels >= _ON_TARGET * on_others.found_areas())
    findings = np.setdiff1d(on_others.found[is_finding], np.append(found.numbers[is_chosen], 0))
    return np.asarray(others | np.isin(found.numbers, findings))


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
