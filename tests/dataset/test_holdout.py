from collections import Counter
from itertools import count
from pathlib import Path

import pytest

from camoseg.dataset.holdout import hold_out, varied
from camoseg.dataset.loading import Dataset
from camoseg.imaging.images import ImageFile
from camoseg.labels.sample import Sample
from camoseg.recipes.auto.plan import make_plan
from camoseg.recipes.auto.settings import AutoSettings


def some(kind, groups, folder="a"):
    images = (ImageFile(Path(folder, "1.jpg"), (1, 1), 1, f"{folder}{n}") for n in count())
    return [Sample(next(images), f"{kind}{n}", kind, group=g) for n, g in enumerate(groups)]


@pytest.mark.parametrize(
    ("samples", "held"),
    [
        (some("mask", range(19)), {}),
        (some("mask", range(20)), {"mask": 4}),
        (some("mask", range(40)) + some("box", range(40, 90)), {"mask": 8}),
        (some("mask", range(5)) + some("box", range(5, 55)), {"box": 10}),
        (some("model", range(40)), {}),
        (some("mask", range(20)) + some("empty", range(20, 50)), {"mask": 4, "empty": 6}),
        (some("mask", range(20)) + some("empty", range(20, 39)), {"mask": 4}),
        (some("mask", range(20)) + some("box", [20]) + some("empty", [20] * 30), {"mask": 4}),
        (some("mask", [0] * 40), {}),
    ],
)
def test_a_fifth_is_held_out_from_twenty_up(samples, held):
    assert Counter(sample.kind for sample in hold_out(samples, 0)) == held


@pytest.mark.parametrize("seed", range(4))
def test_nothing_like_a_held_out_image_is_learned_before_scoring(seed):
    groups = [index // 2 for index in range(40)]
    dataset = Dataset(train=some("mask", groups) + some("unlabelled", groups) + some("box", groups))
    plan = make_plan(dataset, AutoSettings(seed=seed))
    assert len(plan.scored) == 8
    assert not {s.group for s in plan.scored} & {s.group for s in plan.true + plan.weak + plan.pool}
    assert len(plan.labelled) == 80


def test_the_pool_spreads_over_bursts_and_folders():
    burst, busy, quiet = (
        some("unlabelled", [0] * 50),
        some("unlabelled", range(1, 90)),
        some("unlabelled", range(90, 95), "b"),
    )
    pool = varied(burst + busy + quiet, 20, 0)
    assert len({sample.group for sample in pool}) == 20
    assert set(quiet) <= set(pool)


def test_labelling_a_few_images_leaves_the_rest_of_the_choice_alone():
    pool = some("unlabelled", range(300))
    assert len(set(varied(pool, 100, 0)) - set(varied(pool[10:], 100, 0))) <= 10
