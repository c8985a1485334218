import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays

from camoseg.annotation.areas import Area
from camoseg.imaging.geometry import extent
from camoseg.imaging.views import resize_map

MASKS = arrays(bool, (5, 7))


@given(MASKS, MASKS)
def test_areas_behave_as_their_masks(first, second):
    one, other = Area.of_mask(first), Area.of_mask(second)
    pairs = (
        (one | other, first | second),
        (one & other, first & second),
        (one - other, first > second),
    )
    for area, mask in pairs:
        assert (Area.of_counts(area.counts(), (5, 7)).mask() == mask).all()
        assert (area.sampled((5, 7)) == mask).all()
        assert (len(area), area.box()) == (mask.sum(), extent(mask))


def test_a_map_is_enlarged_as_bilinear_resizing_would():
    logits = np.random.default_rng(0).normal(size=(9, 12)).astype(np.float32)
    expected = np.zeros((300, 400), bool)
    expected[20:290, 30:400] = resize_map(logits, (270, 370)) > 0
    found = Area.of_logits(logits, (30, 20, 400, 290), (300, 400)).mask()
    assert (found != expected).sum() <= 2


@pytest.mark.parametrize("counts", [[], [34], [40, -5], [30, 6]])
def test_run_lengths_must_cover_the_image(counts):
    with pytest.raises(ValueError, match="do not add up"):
        Area.of_counts(counts, (5, 7))
