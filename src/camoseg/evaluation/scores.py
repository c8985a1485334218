"""Scores over a set of images."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from camoseg.evaluation.metrics import HALF, ImageScores, score_image
from camoseg.labels.masks import IGNORE, OBJECT, Mask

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

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __getitem__(self, name: str) -> Any:
        return self.as_dict()[name]

    def __str__(self) -> str:
        def shown(value: float | None) -> str:
            return (
                "-" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)
            )

        return "\n".join(f"{name:<18}{shown(value)}" for name, value in self.as_dict().items())


def outcome(
    levels: NDArray[np.uint8], truth: Mask, mask: NDArray[np.bool_] | None = None
) -> Outcome:
    """`mask` is the predicted mask, where that is not simply the map over one half."""
    if (truth == OBJECT).any():
        return score_image(levels, truth, mask)
    return bool(((levels >= HALF if mask is None else mask) & (truth != IGNORE)).any())


class Tally:
    """Running sums, so that memory does not grow with the set."""

    def __init__(self) -> None:
        self._sums: dict[str, Any] = defaultdict(float)
        self._images = self._empty_images = self._false_alarms = 0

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
            return float(over_thresholds(self.mean(name))) if self._images else None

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
        )
