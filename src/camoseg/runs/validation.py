"""Score a student on images that it has not learned from."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from camoseg.evaluation.classes import class_accuracy, class_scores
from camoseg.evaluation.evidence import CLASS_RECALL, Measures, curve_points
from camoseg.evaluation.metrics import to_levels
from camoseg.evaluation.objects import score_objects
from camoseg.evaluation.scores import outcome
from camoseg.imaging.geometry import box_area, box_fit, box_window, mask_iou
from camoseg.inference.prediction import enlarge, to_prediction
from camoseg.inference.presence import peaks
from camoseg.inference.separation import ObjectRules
from camoseg.labels.masks import BACKGROUND, IGNORE, OBJECT, Mask
from camoseg.labels.objects import Objects
from camoseg.labels.sample import Sample
from camoseg.training.learner import Learner

Scores = dict[str, float]
"""One image's scores by name, and the `peak` of its map."""


def scorable(samples: Sequence[Sample]) -> list[Sample]:
    return [sample for sample in samples if sample.is_true or sample.kind == "box"]


def measure(learner: Learner, samples: Sequence[Sample]) -> Measures:
    return as_measures(score_each(learner, samples))


def score_each(
    learner: Learner, samples: Sequence[Sample], *, overlap_only: bool = False
) -> dict[Sample, Scores]:
    """Each image's scores at its full size: against its mask if it has one, or else its boxes."""
    if overlap_only:
        samples = [sample for sample in samples if sample.kind in ("mask", "box")]
    score = _overlap_alone if overlap_only else partial(_score, learner.rules, learner.tile)
    return {
        sample: {name: float(value) for name, value in scores.items()}
        for sample, scores in zip(samples, learner.on_each(samples, score, "Scoring"), strict=True)
    }


def as_measures(scores: Mapping[Sample, Scores]) -> Measures:
    measures: Measures = {}
    for sample, its in scores.items():
        for name, value in its.items():
            measures.setdefault(name, []).append((value, sample.group))
    return measures


def _overlap_alone(sample: Sample, logits: Tensor) -> Scores:
    return _overlap(sample, enlarge(logits, sample.image.size_hw) > 0.5, sample.mask())


def _overlap(sample: Sample, found: NDArray[np.bool_], truth: Mask) -> Scores:
    if sample.is_true:
        return {"iou": mask_iou(found & (truth != IGNORE), truth == OBJECT)}
    return {"box_iou": box_fit(found & (truth == BACKGROUND), [box.xyxy for box in sample.boxes])}


def _score(rules: ObjectRules, tile: int | None, sample: Sample, logits: Tensor) -> Scores:
    found, truth = to_prediction(logits, sample.image.size_hw, rules, tile), sample.mask()
    is_marked = bool((found.mask & (truth != IGNORE)).any())
    scores = {"peak": float(peaks(logits))}
    if sample.kind == "empty":
        return scores | {"false_alarm_rate": is_marked}
    scores["miss_rate"] = not is_marked
    if sample.kind == "click":
        return scores
    objects = score_objects(found.objects, _true_objects(sample), truth)
    scores |= objects.means()
    if (accuracy := class_accuracy(objects.by_object, rules.class_names)) is not None:
        scores["class_accuracy"] = accuracy
    scores |= _overlap(sample, found.mask, truth)
    if not sample.is_true:
        scores.pop("object_f1", None)  # a box is not its object's outline
    elif not isinstance(result := outcome(to_levels(found.probs), truth), bool):
        scores |= {"s_measure": result.s_measure, "weighted_f": result.weighted_f}
        scores |= curve_points(result)
        if len(rules.class_names) > 1:
            by_class = class_scores(objects.by_pixel, rules.class_names).items()
            scores |= {
                CLASS_RECALL + n: r for n, its in by_class if (r := its["recall"]) is not None
            }
    return scores


def _true_objects(sample: Sample) -> Objects:
    """The drawn objects, and each box filled in, with smaller boxes on top."""
    drawn = sample.objects()
    numbers, classes = drawn.numbers.copy(), list(drawn.classes)
    for box in sorted(sample.boxes, key=lambda box: -box_area(box.xyxy)):
        classes.append(box.class_name)
        numbers[box_window(box.xyxy, numbers.shape)] = len(classes)
    return Objects(numbers, tuple(classes))
