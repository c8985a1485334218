import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from camoseg.imaging.row_runs import RowRuns

sides = st.integers(1, 30)


@given(sides, sides, st.floats(0, 1), st.floats(0.1, 3))
def test_runs_measure_what_pixels_do(height, width, cover, cells_a_pixel):
    random = np.random.default_rng(0)
    numbers, count = ndimage.label(random.random((height, width)) < cover)
    runs, values = RowRuns.of(numbers), random.random(numbers.shape, np.float32)
    assert np.array_equal(runs.painted(np.arange(count + 1)), numbers)
    assert np.array_equal(runs.areas(), np.bincount(numbers.ravel())[1:])
    assert np.allclose(runs.sums(values), np.bincount(numbers.ravel(), values.ravel())[1:])
    boxes = [[x.start, y.start, x.stop, y.stop] for y, x in ndimage.find_objects(numbers)]
    assert runs.boxes_xyxy().tolist() == boxes

    by_row, by_column = ((np.arange(side) * cells_a_pixel).astype(int) for side in numbers.shape)
    *pieces, lengths = runs.on_grid(by_row, by_column)
    rows, columns = np.nonzero(numbers)
    expected = numbers[rows, columns], by_row[rows], by_column[columns]
    assert np.array_equal(np.repeat(pieces, lengths, axis=1), expected)


@given(sides, sides, st.floats(0, 1), st.sampled_from([1, 200]))
def test_regions_are_those_of_scipy(height, width, cover, stretch):
    mask = (np.random.default_rng(0).random((height, width)) < cover).repeat(stretch, axis=1)
    numbers, count = RowRuns.of(mask).regions()
    expected, expected_count = ndimage.label(mask, np.ones((3, 3)))
    assert np.array_equal(numbers, expected)
    assert (numbers.dtype, count) == (np.int32, expected_count)
