import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from made import rectangle

from camoseg.evaluation.objects import matches
from camoseg.inference.separation import ObjectRules, separate

LEFT, RIGHT, FAR = rectangle(4, 4, 20, 20), rectangle(20, 4, 36, 20), rectangle(50, 30, 60, 40)
TWO_CLASSES = {"class_names": ("frog", "toad")}


def maps(*masks):
    return torch.from_numpy(np.stack(masks)).float()[None] * 12 - 6


def pieces(objects):
    return sorted(np.bincount(objects.numbers.ravel())[1:].tolist())


def test_an_empty_mask_has_no_objects():
    assert not len(separate(LEFT & FAR, maps(LEFT), ObjectRules(gap=0.1)))


@pytest.mark.parametrize(("level", "areas"), [(None, [100, 512]), (0.5, [100, 256, 256])])
def test_touching_objects_split_between_their_cores(level, areas):
    y, x = np.mgrid[:48, :64] + 0.5
    depth = 4 - np.minimum(np.hypot(y - 12, x - 12), np.hypot(y - 12, x - 28))
    logits = torch.cat([maps(LEFT), torch.from_numpy(depth).float()[None, None]], dim=1)
    rules = ObjectRules(has_cores=True, core_level=level, gap=0.05)
    assert pieces(separate(LEFT | RIGHT | FAR, logits, rules)) == pytest.approx(areas, abs=8)


@pytest.mark.parametrize(("gap", "areas"), [(0, [96, 128]), (0.02, [96, 128]), (0.06, [224])])
def test_an_object_behind_a_branch_stays_whole(gap, areas):
    mask = LEFT & ~rectangle(10, 0, 12, 48)
    assert pieces(separate(mask | FAR, maps(mask), ObjectRules(gap=gap))) == sorted([*areas, 100])


def test_an_object_takes_the_class_of_most_of_its_pixels():
    toad = rectangle(30, 0, 64, 48)
    logits = maps(LEFT, ~toad, toad)[..., ::2, ::2]
    found = separate(LEFT | RIGHT | FAR, logits, ObjectRules(**TWO_CLASSES))
    assert found.classes == ("frog", "toad")


def test_neighbours_of_different_classes_come_apart():
    rules = ObjectRules(**TWO_CLASSES, splits_classes=True, gap=0.05)
    found = separate(LEFT | RIGHT, maps(LEFT, LEFT, RIGHT), rules)
    assert found.classes == ("frog", "toad")
    assert np.array_equal(found.numbers, LEFT + 2 * RIGHT)


@given(st.integers(0, 999), st.sampled_from([None, 0.5]), st.booleans(), st.floats(0, 0.3))
def test_the_objects_cover_exactly_the_mask(seed, level, splits, gap):
    logits = torch.from_numpy(np.random.default_rng(seed).normal(0, 3, (1, 4, 6, 8))).float()
    mask = np.random.default_rng(seed).random((12, 16)).repeat(3, 0).repeat(3, 1) > 0.6
    rules = ObjectRules(
        **TWO_CLASSES, has_cores=True, core_level=level, splits_classes=splits, gap=gap
    )
    found = separate(mask, logits, rules)
    assert np.array_equal(found.mask, mask)
    assert np.unique(found.numbers).tolist() == list(range(len(found) + 1))


def test_objects_match_only_over_half_their_union():
    true = (LEFT + 2 * FAR).astype(np.int32)
    assert matches((2 * LEFT + rectangle(50, 30, 55, 40)).astype(np.int32), true).tolist() == [
        [2, 1]
    ]
