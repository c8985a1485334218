import numpy as np
import pytest
import torch
from made import coco, rectangle, samples, save

from camoseg.imaging.tiles import window
from camoseg.networks.heads import PresenceHead
from camoseg.recipes.auto.background import background_crops
from camoseg.training.presence import calibrate, fit_presence


def passed(distance, count):
    """The shares of new objects and of new blanks that pass, when their means are so far apart."""
    random = np.random.default_rng(0)
    has_object = np.arange(count + 2000) % 2 == 0
    summaries = random.normal(size=(len(has_object), 64)) + 5
    summaries[has_object, 0] += distance
    *weights, bias = fit_presence(summaries[:count], has_object[:count], range(count))
    passes = summaries[count:] @ weights + bias > 0
    return passes[::2].mean(), passes[1::2].mean()


@pytest.mark.parametrize("count", [20, 200])
def test_blanks_are_rejected_only_as_far_as_objects_are_safe(count):
    objects, blanks = passed(8, count)
    assert objects > 0.98
    assert blanks < 0.02
    assert passed(0, count)[0] > 0.9


def test_too_few_blanks_give_no_line():
    assert fit_presence(np.eye(24), np.arange(24) >= 4, range(24)) == []


def test_calibration_finds_the_true_chance_at_even_odds():
    random = np.random.default_rng(0)
    objects, empties = random.normal(6, 2, 4000).tolist(), random.normal(2, 2, 1000).tolist()
    calibration = calibrate(objects, empties)  # the true log odds are the peak less 4
    for peak in (2.0, 4.0, 7.0):
        logits = torch.tensor([[[[-9, peak]], [[99, 99]]]])
        assert calibration.presence(logits) == pytest.approx(1 / (1 + np.exp(4 - peak)), abs=0.03)
    assert calibration.held_out.objects[-1] == pytest.approx(
        calibration.presence(torch.full((1, 1, 1, 1), max(objects)))
    )


@pytest.mark.parametrize("empties", [[-9.0, -8], [20.0, 30]])
def test_a_few_images_neither_give_certainty_nor_turn_the_order_round(empties):
    presences = calibrate([7.0, 8, 9], empties).held_out.objects
    assert presences[0] < presences[1] < presences[2] < 0.9


def test_presence_scales_the_probabilities_by_what_lies_under_the_mark():
    presence, logits = PresenceHead(2), torch.tensor([[[[3.0, -30]]]])
    patches = torch.tensor([[[[3.0, 7]], [[4, 0]]]])
    unset, summary = presence(logits, patches).values()
    assert unset == pytest.approx(logits)
    assert summary[0].tolist() == pytest.approx([0.6, 0.8], abs=1e-3)
    presence.set([2.0, 1, -3])
    lowered, _ = presence(logits, patches).values()
    assert lowered.sigmoid() == pytest.approx(logits.sigmoid() / (1 + np.e), rel=1e-3)


def test_background_crops_pair_a_blank_with_an_object_of_the_same_size(tmp_path):
    boxes = {"a.png": [10, 5, 15, 20], "b.png": [40, 30, 20, 10], "full.png": [5, 5, 55, 40]}
    for seed, name in enumerate(boxes):
        save(tmp_path / "images" / name, rectangle(0, 0, 9 + seed, 9))
    labels = save(tmp_path / "boxes.json", coco({n: [{"bbox": b}] for n, b in boxes.items()}))
    found = background_crops(list(samples(tmp_path / "images", labels).values()), 9, 0)
    assert {sample.name for sample in found} == {"a", "b"}
    for sample, crops in found.items():
        blank, full = (sample.marked()[window(crop)] for crop in crops)
        assert full.any()
        assert not blank.any()
        assert blank.shape == pytest.approx(full.shape, abs=1)
