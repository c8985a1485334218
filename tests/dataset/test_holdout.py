from collections import Counter
from itertools import count
from pathlib import Path

import pytest

from camoseg.dataset.holdout import assign_folds, to_score, varied
from camoseg.imaging.images import ImageFile
from camoseg.labels.sample import Sample


def some(kind, groups, folder="a"):
    images = (ImageFile(Path(folder, "1.jpg"), (1, 1), 1, f"{folder}{n}") for n in count())
    return [Sample(next(images), f"{kind}{n}", kind, group=g) for n, g in enumerate(groups)]


@pytest.mark.parametrize(
    ("samples", "scored"),
    [
        (some("mask", range(4)), {}),
        (some("mask", range(5)), {"mask": 5}),
        (some("mask", range(4)) + some("box", range(5, 55)), {"box": 30}),
        (some("model", range(40)) + some("empty", range(40, 50)), {}),
        (some("mask", range(20)) + some("empty", range(20, 25)), {"mask": 20, "empty": 5}),
        (some("mask", range(20)) + some("empty", [20] * 30), {"mask": 20}),
        (some("mask", [0, 1, 2, 3] * 10), {}),
    ],
)
def test_each_kind_of_label_is_scored_from_five_scenes_up(samples, scored):
    assert Counter(sample.kind for sample in to_score(samples, 30)) == scored


def test_a_scene_keeps_its_fold_as_labels_and_images_are_added():
    samples = some("unlabelled", range(200))
    before = assign_folds(samples[:100], set(range(20)))
    after = assign_folds(samples[::-1], set(range(60)))
    assert before.items() <= after.items()
    assert min(Counter(after.values()).values()) > 35


def test_a_few_scenes_are_dealt_out_rather_than_left_in_one_fold():
    samples = some("mask", range(100))
    unlucky = [group for group, fold in assign_folds(samples, set()).items() if fold == 0][:5]
    folds = assign_folds(samples, set(unlucky))
    assert sorted(folds[group] for group in unlucky) == [0, 0, 1, 2, 3]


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
