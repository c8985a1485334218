"""Score a student on images that it has not learned from."""

from collections.abc import Sequence
from functools import partial

from torch import Tensor

from camoseg.evaluation.classes import class_accuracy
from camoseg.evaluation.evidence import Measures, curve_points
from camoseg.evaluation.metrics import to_levels
from camoseg.evaluation.objects import score_objects
from camoseg.evaluation.scores import outcome
from camoseg.imaging.geometry import box_area, box_fit, box_window
from camoseg.inference.prediction import to_prediction
from camoseg.inference.separation import ObjectRules
from camoseg.labels.masks import BACKGROUND
from camoseg.labels.objects import Objects
from camoseg.labels.sample import Sample
from camoseg.training.learner import Learner


def scorable(samples: Sequence[Sample]) -> list[Sample]:
    return [sample for sample in samples if sample.is_true or sample.kind == "box"]


def measure(learner: Learner, samples: Sequence[Sample]) -> Measures:
    """Each image's scores at its full size: against its mask if it has one, or else its boxes."""
    measures: Measures = {}
    results = learner.on_each(samples, partial(_score, learner.rules, learner.tile), "Scoring")
    for sample, scores in zip(samples, results, strict=True):
        for name, value in scores.items():
            measures.setdefault(name, []).append((float(value), sample.group))
    return measures


def _score(
    rules: ObjectRules, tile: int | None, sample: Sample, logits: Tensor
) -> dict[str, float]:
    found, truth = to_prediction(logits, sample.image.size_hw, rules, tile), sample.mask()
    objects = score_objects(found.objects, _true_objects(sample), truth)
    scores = objects.means()
    if (accuracy := class_accuracy(objects.by_object, rules.class_names)) is not None:
        scores["class_accuracy"] = accuracy
    if not sample.is_true:
        scores.pop("object_f1", None)  # a box is not its object's outline
        boxes = [box.xyxy for box in sample.boxes]
        return scores | {"box_iou": box_fit(found.mask & (truth == BACKGROUND), boxes)}
    if isinstance(result := outcome(to_levels(found.probs), truth), bool):
        return {"false_alarm_rate": result}
    scores |= {name: getattr(result, name) for name in ("iou", "s_measure", "weighted_f")}
    return scores | curve_points(result)


def _true_objects(sample: Sample) -> Objects:
    """The drawn objects, and each box filled in, with smaller boxes on top."""
    drawn = sample.objects()
    numbers, classes = drawn.numbers.copy(), list(drawn.classes)
    for box in sorted(sample.boxes, key=lambda box: -box_area(box.xyxy)):
        classes.append(box.class_name)
        numbers[box_window(box.xyxy, numbers.shape)] = len(classes)
    return Objects(numbers, tuple(classes))
