"""A run's scores on held-out images, with their confidence intervals."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import TypeAdapter

from camoseg.evaluation.intervals import Estimate, estimate, estimate_rate
from camoseg.evaluation.metrics import ImageScores
from camoseg.storage.outputs import read_versioned, write_json

Measures = dict[str, list[tuple[float, int]]]
"""For each score's name, every image's value and its group of near-duplicates."""

EVIDENCE_FILE = "evidence.json"  # in a run's folder

CLASS_RECALL = "recall of "  # among the measures, before a class's name
THRESHOLDS = [step / 20 for step in range(1, 20)]

_FORMAT = 2  # format 1 had no scores of objects or classes, and no fields after `fell_back`
TITLES = {
    "iou": "IoU",
    "s_measure": "S-measure",
    "weighted_f": "weighted F",
    "precision": "precision",
    "recall": "recall",
    "miss_rate": "misses",
    "false_alarm_rate": "false alarms",
    "box_iou": "box IoU",
    "object_f1": "object F1",
    "count_error": "count error",
    "class_accuracy": "class right",
}
_RATES = "miss_rate", "false_alarm_rate", "class_accuracy"
_OVERLAPS = "iou", "s_measure", "weighted_f", "precision", "recall", "box_iou", "object_f1"
BETWEEN_FITS = 0.02  # how far two fits to the same labels may differ in overlap
# What a full-length fit and self-training may add to a short fit's overlap. The fine decoder learns
# more slowly: on the validation images of four fields, they added from .03 to .23.
_FULL_FIT, _FULL_FINE_FIT = 0.04, 0.1


class Shortfall(NamedTuple):
    """Why a score is missing. Near-duplicates count once."""

    kind: str  # of label: "mask", "box" or "empty"
    found: int
    needed: int


class ClassRecall(NamedTuple):
    share: float  # of the class's area, marked as that class; the mean over its scenes
    scenes: int


class CurvePoint(NamedTuple):
    labels: int  # labelled images with an object that a model learned from, on average
    score: Estimate


@dataclass(frozen=True)
class LearningCurve:
    score_name: str  # "iou", or "box_iou" without masks
    points: tuple[CurvePoint, ...]  # the fewest labels first
    gain: Estimate  # of the last point over the first, paired by image


@dataclass(frozen=True)
class HeldOutPresence:
    """The presence of images under models that had not learned from them, in ascending order.

    A group of near-duplicates gives one value.
    """

    objects: tuple[float, ...] = ()
    empties: tuple[float, ...] = ()
    empties_are_crops: bool = False  # of labelled images' background, for want of empty images
    is_second_hand: bool = False  # of a small model, whose original had learned these images


@dataclass(frozen=True)
class Evidence:
    basis: str  # what the scores were measured on, or why there are none
    scores: dict[str, dict[str, Estimate]]  # by model, then by score
    shipped: str  # what the saved model learned from
    rounds: dict[str, dict[str, Estimate]] = field(default_factory=dict)  # by round, then by score
    curves: dict[str, list[float]] = field(default_factory=dict)  # the kept model's, at THRESHOLDS
    gain: Estimate | None = None  # in IoU, of the last model over the first
    fell_back: bool = False  # the first model was saved, since the last was clearly worse
    # Release 0.1.0's "hold-out" is the default, since its files do not name a method.
    method: Literal["cross-validation", "validation", "hold-out", "none"] = "hold-out"
    scored: dict[str, int] = field(default_factory=dict)  # images, by their kind of label
    missing: dict[str, Shortfall] = field(default_factory=dict)  # by the score's name
    learning_curve: LearningCurve | None = None
    presence: HeldOutPresence = HeldOutPresence()
    class_recalls: dict[str, ClassRecall] = field(default_factory=dict)  # the kept model's

    def with_details(self, kept: Measures) -> "Evidence":
        """Add the curves and the figures by class, from the measures of the kept model."""
        return replace(self, curves=_mean_curves(kept), class_recalls=_class_recalls(kept))

    @property
    def expected(self) -> dict[str, Estimate]:
        """The scores to expect of the saved model on new images like the labelled ones."""
        return [*self.scores.values()][0 if self.fell_back else -1] if self.scores else {}

    @property
    def score_names(self) -> list[str]:
        """The scores that every model has. A model that finds nothing has no class accuracy."""
        every = list(self.scores.values())
        return [name for name in TITLES if every and all(name in scores for scores in every)]

    def __str__(self) -> str:
        return self.table({})

    def table(self, notes: Mapping[str, str]) -> str:
        """The scores as text. `notes` go beside them, by the score's name."""
        lines = [self.basis]
        if self.scores:
            lines.append(" " * 16 + "".join(f"{model:<26}" for model in self.scores))
            for name in self.score_names:
                cells = "".join(f"{scores[name]!s:<26}" for scores in self.scores.values())
                lines.append(f"  {TITLES[name]:<14}{cells}{notes.get(name, '')}")
        return "\n".join(line.rstrip() for line in [*lines, self.shipped])

    def save(self, path: Path) -> None:
        write_json(path, {"format": _FORMAT, **asdict(self)})

    @classmethod
    def load(cls, path: Path) -> "Evidence":
        return TypeAdapter(cls).validate_python(read_versioned(path, _FORMAT))


def curve_points(scores: ImageScores) -> dict[str, float]:
    """Precision and recall at one half, and as `precision@0.05` at each threshold."""
    curves = {"precision": scores.precision_curve, "recall": scores.recall_curve}
    points = {
        f"{name}@{threshold}": curve[round(threshold * 256)]
        for name, curve in curves.items()
        for threshold in THRESHOLDS
    }
    return points | {name: points[f"{name}@0.5"] for name in curves}


def _mean_curves(measures: Measures) -> dict[str, list[float]]:
    return {
        name: [estimate(*zip(*measures[f"{name}@{t}"], strict=True)).mean for t in THRESHOLDS]
        for name in ("precision", "recall")
        if name in measures
    }


def _class_recalls(measures: Measures) -> dict[str, ClassRecall]:
    recalls = {}
    for name in sorted(name for name in measures if name.startswith(CLASS_RECALL)):
        values, groups = zip(*measures[name], strict=True)
        recall = ClassRecall(estimate(values, groups).mean, len(set(groups)))
        recalls[name.removeprefix(CLASS_RECALL)] = recall
    return recalls


def summarise(measures: Measures) -> dict[str, Estimate]:
    estimates = {}
    for name in filter(measures.__contains__, TITLES):
        values, groups = zip(*measures[name], strict=True)
        bounds = 0, max(1, *values)  # a count can be far off
        is_rate = name in _RATES
        estimates[name] = (
            estimate_rate(values, groups) if is_rate else estimate(values, groups, bounds)
        )
    return estimates


def for_the_saved_model(
    scores: Mapping[str, Estimate], curve: LearningCurve | None, *, is_fine: bool
) -> dict[str, Estimate]:
    """Widen cross-validated overlaps by how the saved model differs from the folds' students.

    It learns for longer, and from the last quarter of the labels too. That quarter is taken to add
    no more than the quarter before it did.
    """
    more = (_FULL_FINE_FIT if is_fine else _FULL_FIT) + (max(curve.gain.mean, 0) if curve else 0)

    def widened(mean: float, low: float, high: float) -> Estimate:
        below, above = math.hypot(mean - low, BETWEEN_FITS), math.hypot(high - mean, more)
        return Estimate(mean, max(mean - below, 0), min(mean + above, 1))

    return {name: widened(*its) if name in _OVERLAPS else its for name, its in scores.items()}


def iou_gain(measures: Mapping[str, Measures]) -> Estimate | None:
    """The second model's IoU less the first's, paired by image. None without two such models."""
    ious = [its["iou"] for its in measures.values() if "iou" in its]
    return paired_gain(*ious) if len(ious) == 2 else None


def paired_gain(
    before: Sequence[tuple[float, int]], after: Sequence[tuple[float, int]]
) -> Estimate:
    """From two models' values of one of the `Measures`, on the same images."""
    differences = [new - old for (old, _), (new, _) in zip(before, after, strict=True)]
    return estimate(differences, [group for _, group in before], (-1, 1))
