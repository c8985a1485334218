import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from made import save

import camoseg
from camoseg.evaluation.scores import Tally, outcome
from camoseg.labels.masks import BACKGROUND, IGNORE, OBJECT

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@given(st.data(), array_shapes(min_dims=2, max_dims=2, max_side=10))
def test_every_score_lies_between_0_and_1(data, shape):
    truth = data.draw(
        arrays(np.uint8, shape, elements=st.sampled_from([BACKGROUND, OBJECT, IGNORE]))
    )
    truth[0, 0] = OBJECT
    for levels in (data.draw(arrays(np.uint8, shape)), (truth == OBJECT) * np.uint8(255)):
        (tally := Tally()).add(outcome(levels, truth))
        scores = [score for score in tally.scores().as_dict().values() if score is not None]
        assert all(0 <= score <= 1 + 1e-9 for score in scores)


@pytest.mark.parametrize("size_hw", [(1, 1), (2, 2), (1, 300)])
def test_a_tiny_image_is_hit_or_missed(tmp_path, size_hw):
    truth = save(tmp_path / "truth" / "a.png", np.ones(size_hw, bool))
    hit = camoseg.evaluate(truth.parent, truth)
    assert (hit.e_mean, hit.s_measure, hit.weighted_f) == pytest.approx((1, 1, 1), abs=0.005)
    missed = camoseg.evaluate(
        save(tmp_path / "found" / "a.png", np.zeros(size_hw, bool)).parent, truth
    )
    assert (missed.e_mean, missed.s_measure, missed.weighted_f) == pytest.approx(
        (0, 0, 0), abs=0.005
    )
