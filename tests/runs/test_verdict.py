"""What a run's evidence is said to mean."""

from dataclasses import replace

import pytest

from camoseg.evaluation.evidence import (
    TITLES,
    CurvePoint,
    Evidence,
    HeldOutPresence,
    LearningCurve,
    Shortfall,
)
from camoseg.evaluation.intervals import Estimate
from camoseg.runs.verdict import MEANINGS, Verdict


def about(mean, margin=0.05):
    return Estimate(mean, mean - margin, mean + margin)


def evidence(**scores):
    scored = {"mask": 40}
    return Evidence("", {"model": scores}, "", method="cross-validation", scored=scored)


@pytest.mark.parametrize(
    ("scores", "headline"),
    [
        ({"iou": about(0.8)}, "A good model: its masks overlap yours by 80%."),
        ({"iou": about(0.72, 0.15)}, "Usable"),
        ({"iou": about(0.6)}, "Usable"),
        ({"iou": about(0.3)}, "Not good enough yet: its masks overlap yours by only 30%."),
        ({"iou": about(0.48, 0.41)}, "Too early to tell: its masks overlap yours by anything"),
        ({"box_iou": about(0.8)}, "Good, as far as boxes show: boxes round its masks overlap"),
        ({"iou": about(0.8), "false_alarm_rate": about(0.3)}, "but it marks 30% of the empty"),
        ({"iou": about(0.8), "class_accuracy": about(0.4)}, "Not good enough yet"),
        ({"miss_rate": about(0.1)}, "Too early to tell: this model has no score for its outlines."),
    ],
)
def test_the_headline_follows_the_weakest_score(scores, headline):
    assert headline in Verdict.of(evidence(**scores)).headline


def test_the_weakest_class_is_named_first(tmp_path):
    measures = {"recall of crack": [(0.9, 0), (0.7, 0), (0.6, 1)], "recall of pit": [(0.02, 2)]}
    evidence(iou=about(0.8)).with_details(measures).save(tmp_path / "evidence.json")
    verdict = Verdict.of(Evidence.load(tmp_path / "evidence.json"))
    assert "lowest first: pit 2% in 1 scene, crack 70% in 2 scenes." in str(verdict)


def test_every_score_has_a_meaning():
    assert MEANINGS.keys() == TITLES.keys()


def test_a_missing_figure_has_its_reason():
    missing = {"iou": Shortfall("mask", 3, 5), "false_alarm_rate": Shortfall("empty", 0, 5)}
    verdict = Verdict.of(Evidence("", {}, "", method="none", missing=missing))
    assert verdict.grade == "unknown"
    assert "outlines takes 5 masks of different scenes, and you gave 3." in str(verdict)
    assert "5 empty images of different scenes (--empty), and you gave none." in str(verdict)
    assert verdict.more_labels.startswith("Very likely")
    assert verdict.calls_for_labels
    clicked = replace(evidence(miss_rate=about(0.1)), missing={"iou": Shortfall("mask", 0, 5)})
    assert Verdict.of(clicked).more_labels.startswith("Very likely, if they are masks")
    unscored = Verdict.of(Evidence("No scores: by design.", {}, "", method="none"))
    assert (unscored.limits, unscored.calls_for_labels) == (("No scores: by design.",), False)


@pytest.mark.parametrize(
    ("labels", "gain", "answer"),
    [
        (30, about(0.05, 0.02), "Yes"),
        (30, about(0, 0.01), "Not much"),
        (30, about(0.01, 0.04), "Perhaps"),
        (6, about(0, 0.01), "Probably"),
    ],
)
def test_the_learning_curve_says_whether_to_label_more(labels, gain, answer):
    points = CurvePoint(labels * 2 // 3, about(0.6)), CurvePoint(labels, about(0.6 + gain.mean))
    found = replace(evidence(iou=about(0.6)), learning_curve=LearningCurve("iou", points, gain))
    assert Verdict.of(found).more_labels.startswith(answer)


@pytest.mark.parametrize(
    ("gain", "words"),
    [
        (about(-0.0003, 0.04), "made no clear difference."),
        (about(-0.003, 0.001), "lowered the overlap by under one percentage point."),
        (about(0.04, 0.02), "raised the overlap by 4 percentage points."),
    ],
)
def test_a_gain_is_put_in_words(gain, words):
    assert Verdict.of(replace(evidence(iou=about(0.6)), gain=gain)).findings[-1].endswith(words)


def test_rough_outlines_can_still_pass_and_fail_images():
    def verdict(objects, **options):
        presence = HeldOutPresence(objects, (0.1,) * 9 + (0.7,), **options)
        return Verdict.of(replace(evidence(iou=about(0.4)), presence=presence))

    sure = verdict((0.9,) * 19)
    assert sure.headline.startswith("Usable to pass or fail images")
    assert sure.miss_rate == 0.05
    assert verdict((0.05, *[0.9] * 18)).miss_rate == 0.1
    blind = verdict((0.05,) * 19)
    assert (blind.grade, blind.miss_rate) == ("poor", None)
    assert "it would fail 100% of the empty images" in str(blind)
    assert verdict((0.9,) * 8).miss_rate is None
    assert verdict((0.9,) * 19, empties_are_crops=True).miss_rate is None
