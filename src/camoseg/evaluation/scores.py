"""Scores over a set of images."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from camoseg.evaluation.classes import ClassScores, class_accuracy, class_scores
from camoseg.evaluation.metrics import HALF, ImageScores, score_image
from camoseg.evaluation.objects import Confusion, ObjectScores, score_objects
from camoseg.evaluation.predicted import Predicted
from camoseg.labels.masks import IGNORE, OBJECT, Mask
from camoseg.labels.objects import Objects
from camoseg.storage.outputs import flatten

Outcome = ImageScores | bool
"""An object image's scores, or whether an empty image raised a false alarm."""


@dataclass(frozen=True)
class Scores:
    """Means over the images with an object; None where there is no image to average.

    The first nine follow the field's protocol, which stretches each map to span 0 to 1. The next
    four are of the masks that `predict` wrote; or for other maps, of the map over one half.
    """

    s_measure: float | None
    weighted_f: float | None
    mae: float | None
    e_adaptive: float | None
    e_mean: float | None
    e_max: float | None
    f_adaptive: float | None
    f_mean: float | None
    f_max: float | None
    iou: float | None
    dice: float | None
    miss_rate: float | None
    false_alarm_rate: float | None  # over the empty images
    images: int  # with an object
    empty_images: int
    object_f1: float | None = None  # objects match at an IoU over one half, whatever their classes
    count_error: float | None = None  # |found - true| / true
    exact_count_rate: float | None = None
    class_accuracy: float | None = None  # over the found objects that lie on a true object
    classes: dict[str, ClassScores] | None = None  # None if the truth has no classes
    presence_auroc: float | None = None  # how well presence ranks object images over empty ones

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __getitem__(self, name: str) -> Any:
        return self.as_dict()[name]

    def __str__(self) -> str:
        def shown(value: float | None) -> str:
            return (
                "-" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)
            )

        flat = flatten(self.as_dict())
        width = max(map(len, flat)) + 2
        return "\n".join(f"{name:<{width}}{shown(value)}" for name, value in flat.items())


class Truth(NamedTuple):
    mask: Mask
    objects: Objects


class Scored(NamedTuple):
    """All the results of one image."""

    outcome: Outcome
    objects: ObjectScores
    model_classes: tuple[str, ...]
    presence: float


def score_prediction(predicted: Predicted, truth: Truth) -> Scored:
    return Scored(
        outcome(predicted.levels, truth.mask, predicted.mask),
        score_objects(predicted.separate(), truth.objects, truth.mask),
        predicted.class_names,
        int(predicted.levels.max()) / 255 if predicted.presence is None else predicted.presence,
    )


def outcome(
    levels: NDArray[np.uint8], truth: Mask, mask: NDArray[np.bool_] | None = None
) -> Outcome:
    """`mask` is the predicted mask, where that is not simply the map over one half."""
    if (truth == OBJECT).any():
        return score_image(levels, truth, mask)
    return bool(((levels >= HALF if mask is None else mask) & (truth != IGNORE)).any())


class Tally:
    """Running sums, so that memory grows by only one number an image."""

    def __init__(self) -> None:
        self._sums: dict[str, Any] = defaultdict(float)
        self._images = self._empty_images = self._false_alarms = 0
        self._by_pixel, self._by_object = Confusion(), Confusion()
        self.model_classes: dict[str, None] = {}  # in the model's order
        self._presences: dict[bool, list[float]] = {True: [], False: []}  # by having an object

    def add_scored(self, scored: Scored) -> None:
        self.add(scored.outcome)
        self._presences[isinstance(scored.outcome, ImageScores)].append(scored.presence)
        for name, value in scored.objects.means().items():
            self._sums[name] += value
        self._by_pixel += scored.objects.by_pixel
        self._by_object += scored.objects.by_object
        self.model_classes |= dict.fromkeys(scored.model_classes)

    def add(self, result: Outcome) -> None:
        if isinstance(result, bool):
            self._empty_images += 1
            self._false_alarms += result
            return
        self._images += 1
        for name, value in vars(result).items():
            self._sums[name] += value

    def mean(self, name: str) -> Any:
        return self._sums[name] / self._images

    def scores(self) -> Scores:
        def mean(name: str, over_thresholds: Any = np.mean) -> float | None:
            return float(over_thresholds(self.mean(name))) if name in self._sums else None

        plain = ("s_measure", "weighted_f", "mae", "e_adaptive", "f_adaptive", "iou", "dice")
        return Scores(
            **{name: mean(name) for name in plain},
            e_mean=mean("e_curve"),
            e_max=mean("e_curve", np.max),
            f_mean=mean("f_curve"),
            f_max=mean("f_curve", np.max),
            miss_rate=mean("missed"),
            false_alarm_rate=self._false_alarms / self._empty_images
            if self._empty_images
            else None,
            images=self._images,
            empty_images=self._empty_images,
            object_f1=mean("object_f1"),
            count_error=mean("count_error"),
            exact_count_rate=mean("exact_count_rate"),
            class_accuracy=class_accuracy(self._by_object, self.model_classes),
            classes=class_scores(self._by_pixel, self.model_classes) or None,
            presence_auroc=auroc(self._presences[True], self._presences[False]),
        )


def auroc(objects: Sequence[float], empties: Sequence[float]) -> float | None:
    """The chance that an image with an object outranks an empty image. A tie counts as a half."""
    if not (objects and empties):
        return None
    ordered = np.sort(empties)
    under = np.searchsorted(ordered, objects, "left") + np.searchsorted(ordered, objects, "right")
    return float(under.mean() / (2 * len(empties)))
