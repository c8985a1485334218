"""A stated interval allows for how the saved model differs from the students of the folds."""

import pytest

from camoseg.evaluation.evidence import for_the_saved_model
from camoseg.evaluation.intervals import Estimate

SCORES = {"iou": Estimate(0.6, 0.55, 0.65), "miss_rate": Estimate(0.1, 0.05, 0.2)}


def test_overlaps_are_widened_upwards_and_most_for_the_fine_decoder():
    wide, fine = (for_the_saved_model(SCORES, None, is_fine=f)["iou"] for f in (False, True))
    assert wide.mean == fine.mean == 0.6
    assert wide.low == fine.low < 0.55
    assert 0.6 - wide.low < wide.high - 0.6 < fine.high - 0.6


@pytest.mark.parametrize("is_fine", [False, True])
def test_rates_stay_as_measured_and_overlaps_stay_under_one(is_fine):
    scores = SCORES | {"iou": Estimate(0.99, 0.98, 1)}
    expected = for_the_saved_model(scores, None, is_fine=is_fine)
    assert expected["miss_rate"] == SCORES["miss_rate"]
    assert expected["iou"].high == 1
