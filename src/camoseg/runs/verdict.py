"""What a run's evidence means, in plain words."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from camoseg.evaluation.evidence import Evidence
from camoseg.evaluation.intervals import Estimate
from camoseg.evaluation.operating_point import OperatingPoint, needed_for
from camoseg.progress import counted

Grade = Literal["good", "usable", "poor", "unknown"]

MEANINGS = {
    "iou": "overlap of its masks with yours",
    "s_measure": "likeness of structure, as papers report it",
    "weighted_f": "precision and recall in one, as in papers",
    "precision": "share of the marked area that is object",
    "recall": "share of the object's area that is marked",
    "miss_rate": "images with an object, and nothing marked",
    "false_alarm_rate": "empty images with something marked",
    "box_iou": "overlap of boxes round its masks with yours",
    "object_f1": "how well its objects match yours, one to one",
    "count_error": "error in its count, as a share of yours",
    "class_accuracy": "objects found that get the right class",
}

_GOOD, _USABLE = 0.7, 0.5  # overlaps. Detection benchmarks count an object as found from one half
_SURELY_GOOD = 0.6  # the least low end of a good model's interval
_TOO_WIDE = 0.35  # an interval of overlap that is wider spans every grade
_MANY_ERRORS = 0.15  # a good model has fewer misses, false alarms and wrong classes
_SMALL_GAIN = 0.02  # in overlap
_MISS_RATES = 0.05, 0.1  # to offer for passing and failing
_MOST_CLASSES = 8  # to list
_ENOUGH_TO_START = 20  # labelled images
_TOO_FEW_FOR_A_TREND = 12  # labelled images that a fold's model learned from

_OPENINGS: dict[Grade, str] = {
    "good": "A good model",
    "usable": "Usable, if you check its results",
    "poor": "Not good enough yet",
    "unknown": "Too early to tell",
}
_LABELS = {"mask": "mask", "box": "boxed image", "click": "clicked image", "empty": "empty image"}


@dataclass(frozen=True)
class Verdict:
    grade: Grade
    headline: str
    findings: tuple[str, ...]
    limits: tuple[str, ...]
    more_labels: str
    miss_rate: float | None  # that `predict` can promise at a small cost in false alarms
    calls_for_labels: bool  # rather than for predicting

    @classmethod
    def of(cls, evidence: Evidence) -> "Verdict":
        grade, reason = _judge(scores := evidence.expected)
        opening, point = _OPENINGS[grade], _pass_or_fail(evidence)
        miss_rate = point.miss_rate if point and _cost(point) <= _MANY_ERRORS else None
        if grade == "poor" and miss_rate:
            grade, opening = "usable", "Usable to pass or fail images, but no more"
        elif grade == "good" and "iou" not in scores:
            opening = "Good, as far as boxes show"
        return cls(
            grade,
            f"{opening}: {reason}.",
            tuple(_findings(evidence, point)),
            tuple(_limits(evidence)),
            _more_labels(evidence),
            miss_rate,
            # More labels would give no scores to a recipe that holds none out.
            grade in ("poor", "unknown") and bool(scores or evidence.missing),
        )

    def __str__(self) -> str:
        findings, limits = ([f"- {item}" for item in its] for its in (self.findings, self.limits))
        more = f"Will more labels help? {self.more_labels}"
        return "\n".join([self.headline, *findings, "", "Limits", *limits, "", more])


def _pass_or_fail(evidence: Evidence) -> OperatingPoint | None:
    """The lowest miss rate that can be promised at a small cost, or else the cheapest."""
    held_out = evidence.presence
    if not held_out.empties or held_out.empties_are_crops:
        return None
    rates = [rate for rate in _MISS_RATES if len(held_out.objects) >= needed_for(rate)]
    points = [OperatingPoint.for_miss_rate(held_out, rate) for rate in rates]
    return min(points, key=lambda point: max(_cost(point), _MANY_ERRORS), default=None)


def _cost(point: OperatingPoint) -> float:
    return point.false_alarms.mean if point.false_alarms else 1


def _judge(scores: Mapping[str, Estimate]) -> tuple[Grade, str]:
    if (overlap := scores.get("iou", scores.get("box_iou"))) is None:
        return "unknown", f"this model has no {'score for its outlines' if scores else 'scores'}"
    subject = "its masks" if "iou" in scores else "boxes round its masks"
    reason = f"{subject} overlap yours by {overlap.mean:.0%}"
    if overlap.high - overlap.low > _TOO_WIDE and overlap.high > _USABLE:
        return "unknown", f"{subject} overlap yours by anything from {_span(overlap)}"
    if overlap.mean < _USABLE:
        return "poor", f"{subject} overlap yours by only {overlap.mean:.0%}"
    errors = {
        "it misses {:.0%} of the images with an object": scores.get("miss_rate"),
        "it marks {:.0%} of the empty images": scores.get("false_alarm_rate"),
    }
    rates = {words: its.mean for words, its in errors.items() if its}
    if "class_accuracy" in scores:
        rates["{:.0%} of its objects have the wrong class"] = 1 - scores["class_accuracy"].mean
    words, worst = max(rates.items(), key=lambda item: item[1], default=("", 0))
    if worst > _MANY_ERRORS:
        return "poor" if worst >= _USABLE else "usable", f"{reason}, but {words.format(worst)}"
    return "good" if overlap.mean >= _GOOD and overlap.low >= _SURELY_GOOD else "usable", reason


def _findings(evidence: Evidence, point: OperatingPoint | None) -> Iterator[str]:
    scores = evidence.expected
    if overlap := scores.get("iou", scores.get("box_iou")):
        yield (
            "Overlap (IoU) is the area that two shapes share, over the area that either covers. On "
            f"new images like yours, expect an average from {_span(overlap)}."
        )
    if misses := scores.get("miss_rate"):
        yield f"The model missed {_rate(misses, 'the images that hold an object')}."
    if alarms := scores.get("false_alarm_rate"):
        yield f"It raised a false alarm in {_rate(alarms, 'the empty images')}."
    if point and (alarms := point.false_alarms):
        yield (
            f"Set to miss at most {point.miss_rate:.0%} (--miss-rate {point.miss_rate}), it would "
            f"fail {_rate(alarms, 'the empty images')}."
        )
    if classes := scores.get("class_accuracy"):
        yield f"Of the objects that it finds, {classes.mean:.0%} get the right class."
    if recalls := sorted(evidence.class_recalls.items(), key=lambda item: item[1].share):
        listed = ", ".join(
            f"{name} {its.share:.0%} in {counted(its.scenes, 'scene')}"
            for name, its in recalls[:_MOST_CLASSES]
        )
        yield f"The share of a class's area that it marks as that class, lowest first: {listed}."
    if counts := scores.get("count_error"):
        yield (
            f"Its counts of objects are off by {max(counts.mean, 0.01):.0%} on average."
            if counts.mean
            else "It counted the objects rightly in every image."
        )
    if gain := evidence.gain:
        change = (
            f"raised the overlap by {_points(gain.mean)}"
            if gain.low > 0
            else f"lowered the overlap by {_points(gain.mean)}"
            if gain.high < 0
            else "made no clear difference"
        )
        yield f"Beside a model trained on your masks alone, the other images {change}."


def _limits(evidence: Evidence) -> Iterator[str]:
    scores, missing = evidence.expected, evidence.missing
    if not scores:
        yield "Look at the model's masks before you trust them." if missing else evidence.basis
    else:
        counts = evidence.scored.items()
        labels = " and ".join(counted(n, _LABELS[kind]) for kind, n in counts if kind in _LABELS)
        basis = {
            "cross-validation": f"These figures rest on {labels}, each scored by a quickly trained "
            "model that had not seen it (cross-validation).",
            "validation": f"These figures rest on the {labels} in your validation set.",
        }.get(evidence.method, "These figures rest on a few labels that were kept out of training.")
        yield f"{basis} They say nothing of other places, cameras or lighting."
    if "box_iou" in scores and "iou" not in scores:
        yield "Boxes cannot show whether its outlines are right."
    where = "in the validation set" if evidence.method == "validation" else "of different scenes"
    for name, subject in (("iou", "outlines"), ("false_alarm_rate", "false alarms")):
        if short := missing.get(name):
            option = " (--empty)" if short.kind == "empty" else ""
            yield (
                f"Measuring {subject} takes {counted(short.needed, _LABELS[short.kind])} {where}"
                f"{option}, and you gave {short.found or 'none'}."
            )
    if scores and "false_alarm_rate" not in scores.keys() | missing:
        yield "False alarms in empty images were not measured."
    if (iou := scores.get("iou")) and iou.mean < _GOOD:
        yield "Thin or tiny objects get a low overlap even when found, so look at the masks too."


def _more_labels(evidence: Evidence) -> str:
    start = f"A good start is {_ENOUGH_TO_START} to {2 * _ENOUGH_TO_START} masks."
    if (curve := evidence.learning_curve) is None:
        if (short := evidence.missing.get("iou")) and evidence.method != "validation":
            return f"Very likely{'' if short.found else ', if they are masks'}. {start}"
        return "This run did not measure that."
    first, last = curve.points[0], curve.points[-1]
    trend = (
        f"Models that learned from {first.labels:,} and from {last.labels:,} of your labelled "
        f"images had overlaps of {first.score.mean:.0%} and {last.score.mean:.0%}"
    )
    if curve.gain.high < _SMALL_GAIN and last.labels >= _ENOUGH_TO_START:
        return f"Not much, unless they show new kinds of scene. {trend}, so it has levelled off."
    if curve.gain.low > 0:
        return f"Yes, most likely. {trend}, a rise that is unlikely to be chance."
    if last.labels < _TOO_FEW_FOR_A_TREND:
        return f"Probably. {trend}, but those are too few to show a trend. {start}"
    return f"Perhaps. {trend}. That neither shows a rise nor rules it out."


def _span(estimate: Estimate) -> str:
    return f"{estimate.low:.0%} to {estimate.high:.0%}"


def _rate(rate: Estimate, images: str) -> str:
    if rate.mean == 0:
        return f"none of {images}" + (f" (expect up to {rate.high:.0%})" if rate.high else "")
    return f"{max(rate.mean, 0.01):.0%} of {images} (expect {_span(rate)})"


def _points(change: float) -> str:
    points = round(100 * abs(change))
    return counted(points, "percentage point") if points else "under one percentage point"
