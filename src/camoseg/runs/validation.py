"""Score a student on images that it has not learned from."""

from collections.abc import Sequence

from torch import Tensor

from camoseg.evaluation.evidence import Measures, curve_points
from camoseg.evaluation.metrics import to_levels
from camoseg.evaluation.scores import outcome
from camoseg.imaging.geometry import box_fit
from camoseg.inference.prediction import enlarge
from camoseg.labels.masks import BACKGROUND
from camoseg.labels.sample import Sample
from camoseg.training.learner import Learner


def scorable(samples: Sequence[Sample]) -> list[Sample]:
    return [sample for sample in samples if sample.is_true or sample.kind == "box"]


def measure(learner: Learner, samples: Sequence[Sample]) -> Measures:
    """Each image's scores at its full size: against its mask if it has one, or else its boxes."""
    measures: Measures = {}
    for sample, scores in zip(samples, learner.on_each(samples, _score, "Scoring"), strict=True):
        for name, value in scores.items():
            measures.setdefault(name, []).append((float(value), sample.group))
    return measures


def _score(sample: Sample, logits: Tensor) -> dict[str, float]:
    probs = enlarge(logits, sample.image.size_hw)
    if not sample.is_true:
        found = (probs > 0.5) & (sample.mask() == BACKGROUND)
        return {"box_iou": box_fit(found, [box.xyxy for box in sample.boxes])}
    if isinstance(result := outcome(to_levels(probs), sample.mask()), bool):
        return {"false_alarm_rate": result}
    scores = {name: getattr(result, name) for name in ("iou", "s_measure", "weighted_f")}
    return scores | curve_points(result)
