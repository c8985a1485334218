"""Run lengths cost time in proportion to the object, and not to the image."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from camoseg.labels.drawing import Regions
from camoseg.labels.shapes import Runs, compressed_counts

MASKS = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=7))


@given(MASKS)
def test_coco_runs_are_painted_where_they_were(mask):
    runs = Runs("frog", compressed_counts(mask), mask.shape, "F")
    assert np.array_equal(Regions((runs,), mask.shape).render(), mask)


@given(MASKS, st.integers(-8, 8), st.integers(-8, 8))
def test_runs_in_their_own_box_are_cut_to_the_image(mask, left, top):
    canvas = np.zeros((30, 30), bool)
    canvas[10 + top :, 10 + left :][: mask.shape[0], : mask.shape[1]] = mask
    painted = Regions((Runs.of("frog", mask, left, top),), (5, 6)).render()
    assert np.array_equal(painted, canvas[10:15, 10:16])


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_speck_is_decoded_without_the_rest_of_its_image(order):
    side = 4000
    counts = np.array([side * 100 + 7, 2, side - 2, 2, side * (side - 101) - 9])
    tracemalloc.start()
    _, _, pixels = Runs("speck", counts, (side, side), order).patch((side, side))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert pixels.sum() == 4
    assert peak < 100_000
