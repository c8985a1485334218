import numpy as np
import py_sod_metrics as oracle
import pytest
from made import photo, rectangle
from scipy import ndimage, stats

from camoseg.evaluation.evidence import iou_gain
from camoseg.evaluation.intervals import estimate
from camoseg.evaluation.metrics import score_image, to_levels
from camoseg.evaluation.scores import Tally
from camoseg.labels.masks import IGNORE


def blob(seed, size_hw=(60, 83), share=0.2):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).random(size_hw), 4)
    return field > np.quantile(field, 1 - share)


def noisy(mask, seed=0, low=0, high=255):
    values = ndimage.gaussian_filter(
        mask + np.random.default_rng(seed).normal(0, 0.6, mask.shape), 1.5
    )
    return (low + values.clip(0, 1) * (high - low)).astype(np.uint8)


SMALL = rectangle(20, 30, 31, 38, (330, 400))
PAIRS = {
    "blank": (np.zeros((60, 83), np.uint8), blob(0)),
    "full": (np.full((60, 83), 255, np.uint8), blob(0)),
    "constant": (np.full((60, 83), 128, np.uint8), blob(0)),
    "perfect": (blob(0) * np.uint8(255), blob(0)),
    "inverse": (~blob(0) * np.uint8(255), blob(0)),
    "faint": (noisy(blob(1), low=10, high=90), blob(1)),
    "all object": (noisy(blob(2)), np.ones((60, 83), bool)),
    "one pixel": (noisy(blob(3)), rectangle(9, 9, 10, 10, (60, 83))),
    "small and far": (noisy(SMALL), SMALL),
} | {f"random {n}": (noisy(blob(n, share=n / 10), n), blob(n, share=n / 10)) for n in range(1, 8)}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("names", [[name] for name in PAIRS] + [list(PAIRS)], ids="+".join)
def test_agrees_with_pysodmetrics(names):
    tally = Tally()
    theirs = [
        oracle.Smeasure(),
        oracle.WeightedFmeasure(),
        oracle.MAE(),
        oracle.Emeasure(),
        oracle.Fmeasure(),
    ]
    for levels, truth in map(PAIRS.get, names):
        tally.add(score_image(levels, truth.astype(np.uint8)))
        for metric in theirs:
            metric.step(levels, truth * np.uint8(255))
    results = {key: value for metric in theirs for key, value in metric.get_results().items()}
    expected = {"s_measure": results["sm"], "weighted_f": results["wfm"], "mae": results["mae"]}
    for letter in "ef":
        curve, adaptive = results[f"{letter}m"]["curve"], results[f"{letter}m"]["adp"]
        expected |= {
            f"{letter}_adaptive": adaptive,
            f"{letter}_mean": curve.mean(),
            f"{letter}_max": curve.max(),
        }
    assert {name: tally.scores()[name] for name in expected} == pytest.approx(expected, abs=1e-6)


def test_overlap_is_of_the_unstretched_map():
    truth, found = rectangle(0, 0, 10, 10).astype(np.uint8), rectangle(5, 0, 15, 10)
    scores = score_image(found * np.uint8(128), truth)
    assert (scores.iou, scores.dice, scores.missed) == (pytest.approx(1 / 3), 0.5, False)
    faint = score_image(truth * np.uint8(127), truth)
    assert (faint.iou, faint.missed, faint.mae) == (0, True, 0)


def test_an_object_in_the_last_corner_has_scores():
    truth = rectangle(63, 47, 64, 48).astype(np.uint8)
    assert score_image(truth * np.uint8(255), truth).s_measure == pytest.approx(1)


@pytest.mark.parametrize("on_border", [0, 255])
def test_a_border_is_ignored(on_border):
    mask = photo()[1]
    border = ndimage.binary_dilation(mask, iterations=2) & ~mask
    scores = score_image(
        np.uint8(mask * 255 + border * on_border), np.uint8(mask + border * IGNORE)
    )
    assert (scores.s_measure, scores.weighted_f, scores.iou, scores.mae) == pytest.approx(
        (1, 1, 1, 0)
    )


def test_levels_split_where_probabilities_do():
    probs = np.array([0, 0.499, 0.5, 0.5001, 1], np.float32)
    assert to_levels(probs).tolist() == [0, 127, 127, 128, 255]


def test_the_interval_is_students_and_counts_duplicates_once():
    values = [0.5, 0.6, 0.7, 0.8]
    expected = (0.65, *stats.t.interval(0.95, 3, 0.65, stats.sem(values)))
    assert estimate([*values, 0.8, 0.8], [0, 1, 2, 3, 3, 3]) == pytest.approx(expected)


@pytest.mark.parametrize(("drops", "worse"), [([0.1, 0.12, 0.09], True), ([0.3, -0.1, 0.1], False)])
def test_clearly_worse(drops, worse):
    baseline = [(0.4, 0), (0.9, 1), (0.6, 2)]
    model = [(value - drop, group) for (value, group), drop in zip(baseline, drops, strict=True)]
    assert is_clearly_worse({"iou": model}, {"iou": baseline}) == worse


def is_clearly_worse(model, baseline):
    gain = iou_gain({"before": baseline, "after": model})
    return gain is not None and gain.high < 0
