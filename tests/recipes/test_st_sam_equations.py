"""Each equation against values worked out by hand."""

from math import cos, log, pi

import numpy as np
import pytest
import torch
from made import rectangle
from pytest import approx  # noqa: PT013

from camoseg.labelling import entropy
from camoseg.labelling.correction import fuse
from camoseg.labelling.prompts import hybrid_prompt, safe_centre
from camoseg.networks.papers.st_sam import ReverseFusion, edge_response, haar
from camoseg.recipes.st_sam import losses, schedule
from camoseg.recipes.st_sam.expansion import is_retained, ranked
from camoseg.recipes.st_sam.settings import PRESETS, FilteringSettings, LossSettings
from camoseg.settings import changed
from camoseg.training.losses import uncertainty

PAPER = PRESETS["paper"]


def h(p):
    return -p * log(p) - (1 - p) * log(1 - p)


def row(*values):
    return torch.tensor(values, dtype=torch.float32).view(1, 1, 1, -1)


def halves(width):
    """Object on the left, background on the right."""
    return rectangle(0, 0, width // 2, 9, (9, width)).astype(np.float32)


def test_eqs_1_and_2_local_entropy():
    expected = [0, 0, *(h(n / 7) for n in (6, 5, 4, 3, 2, 1)), 0, 0]
    assert entropy.local_entropy(halves(10), 7)[4] == approx(expected, abs=1e-5)


def test_eq_3_global_entropy():
    assert entropy.binary_entropy(np.array([0, 0.25, 0.5, 1])) == approx(
        [0, 0.562335, 0.693147, 0], abs=1e-6
    )


def test_eq_4_uncertain_share():
    # Half the global entropy is .347. Six columns are mixed, and the least of them has .410.
    assert entropy.uncertain_share(halves(40), 7) == approx(6 / 40)
    # With a window of 11 there are ten, but the outer two have only .305.
    assert entropy.uncertain_share(halves(40), 11) == approx(8 / 40)


@pytest.mark.parametrize(
    ("probs", "expected"),
    [
        (np.zeros((9, 40), np.float32), False),  # sure, but of nothing
        (halves(22), True),  # 6/22 is under .3
        (halves(20), False),  # 6/20 is not
        (np.full((9, 40), 0.6, np.float32), False),
    ],
)
def test_eq_5_the_gate(probs, expected):
    assert is_retained(probs, FilteringSettings()) is expected


@pytest.mark.parametrize("decay", [0, 1, 2])
def test_eq_6_weighting(decay):
    local = np.array([0] * 19 + [h(2 / 3), h(1 / 3)] + [0] * 19)
    bell = np.exp(-(np.arange(-4, 5) ** 2) / 2)
    spread = np.convolve(local, bell, "same")
    expected = halves(40)[0] * (0.5 + 0.5 * (1 - spread / spread.max()) ** decay)
    weighted = entropy.entropy_weighted(halves(40), 3, decay)[4]
    assert weighted == approx(expected, abs=1e-5)
    assert weighted[[0, 19, 20]] == approx([1, 0.5 if decay else 1, 0], abs=1e-5)


def test_weighting_does_not_make_an_object_of_noise():
    noise = np.random.default_rng(0).uniform(0, 0.1, (20, 20)).astype(np.float32)
    assert entropy.entropy_weighted(noise, 7, 1).max() <= 0.1


def test_eq_7_one_box_spans_the_regions_but_not_a_speck():
    mask = rectangle(4, 6, 14, 16) | rectangle(40, 20, 60, 30) | rectangle(0, 47, 1, 48)
    prompt = hybrid_prompt(mask, (96, 128))
    assert prompt.box_xyxy == (8, 12, 120, 60)
    assert prompt.points_xy.tolist() == [[100, 50], [18, 22]]


def test_eq_8_the_search_follows_the_long_axis():
    # The hole's top is 3 pixels from the centroid and its end is 10, along the axis.
    frame = rectangle(0, 0, 41, 11, (11, 41)) & ~rectangle(11, 3, 30, 8, (11, 41))
    x, y = safe_centre(frame)
    assert (abs(x - 20.5), y) == (10, 5.5)


@pytest.mark.parametrize(
    ("fusion", "expected"),
    [("equal", [0.9, 0.4, 0.6]), ("intersection", [0.8, 0, 0.2]), ("union", [1, 0.8, 1])],
)
def test_eq_9_fusion(fusion, expected):
    probs, answer = np.float32([0.8, 0.8, 0.2]), np.array([True, False, True])
    assert fuse(probs, answer, fusion) == approx(expected)


def test_eq_10_edge_dice():
    assert losses.edge_dice(row(0.5, 1, 0), row(1, 0, 1)).item() == approx(1 - 2 / 4.25)


def test_eq_11_uncertainty_and_its_ramp():
    assert uncertainty(row(0, log(3), 50), row(1, 1, 1)).item() == approx((1 + 0.75 + 0) / 3)
    assert [losses.sawtooth(step, 3) for step in range(5)] == approx([0, 0.25, 0.75, 0, 0.25])


def test_eq_12_the_total():
    target, logits = row(1, 0), row(log(3), 0)  # probabilities of .75 and .5
    w1, w2 = 1 + 5 * 8 / 9, 1 + 5 / 9
    bce = -(w1 * log(0.75) + w2 * log(0.5)) / (w1 + w2)
    structure = bce + 1 - (0.75 * w1 + 1) / (w1 + 0.5 * w2 + 1)
    dice, unsure = 1 - (2 * 0.5 + 1) / (0.5 + 1 + 1), (0.75 + 1) / 2
    outputs = {
        "logits": logits,
        "sides": torch.cat([logits, logits, logits, row(50, -50)], dim=1),  # the last is perfect
        "edges": torch.cat([row(0.5, 0.5), row(0.5, 0.5), row(1, 0)], dim=1),
    }
    total = losses.total_loss(outputs, target, row(1, 1), 0.3, LossSettings(window=3))
    assert total.item() == approx(structure * 15 / 8 + 4 * dice * 3 / 4 + 2 * 0.3 * unsure)


def test_an_ignored_pixel_has_no_gradient():
    maps = {name: row(0.3, 0.6, 0.2).requires_grad_() for name in ("logits", "sides", "edges")}
    losses.total_loss(maps, row(1, 1, 0), row(1, 0, 1), 1, LossSettings()).backward()
    assert [(m.grad != 0).flatten().tolist() for m in maps.values()] == [[True, False, True]] * 3


def test_the_wavelet_and_the_edge_response():
    cell = torch.tensor([[[[1.0, 2], [4, 8]]]])
    assert [band.item() for band in haar(cell)] == [7.5, 1.5]
    # The differences down are (.3 .2; .5 .9), and then across (.1 .2; .4 .9).
    response = edge_response(torch.tensor([[[[0.8, 0.7], [0.5, 0.9]]]]))
    assert response.flatten().tolist() == approx([0.7, 0.5, 0.1, 0], abs=1e-6)


def test_the_edge_target_is_the_masks_rim_but_not_the_images():
    target = torch.from_numpy(rectangle(0, 2, 6, 7, (9, 9))).float()[None, None]
    rim = rectangle(0, 2, 6, 7, (9, 9)) & ~rectangle(0, 3, 5, 6, (9, 9))
    assert np.array_equal(losses.edge_target(target)[0, 0], rim)


def test_reverse_fusion_adds_to_the_coarser_logits():
    fusion = ReverseFusion(64)
    torch.nn.init.zeros_(fusion.head[-1].weight)
    torch.nn.init.constant_(fusion.head[-1].bias, 0.5)
    logits, _ = fusion(torch.randn(2, 64, 4, 4), torch.full((2, 1, 2, 2), 3.0))
    assert torch.allclose(logits, torch.tensor(3.5))


def test_the_papers_schedule():
    rates = [schedule.learning_rate(epoch, PAPER.fit) for epoch in (0, 5, 10, 80, 150, 225, 299)]
    last = 1e-7 + 999e-7 * (1 + cos(pi * 149 / 150)) / 2
    assert rates == approx([1e-7, 5.005e-5, 1e-4, 5.005e-5, 1e-4, 5.005e-5, last])
    assert [epochs.start for epochs in schedule.rounds(PAPER.fit)] == [0, *range(150, 300, 20)]
    assert schedule.schedule(range(150), 44, PAPER.fit).steps == 750


@pytest.mark.parametrize(
    ("changes", "sizes"),
    [
        ({}, [40, 80, 160, 320, 640, 1280, 2560, 4040, 4040]),
        ({"growth": "equal-ratio"}, [40, 840, 1640, 2440, 3240] + [4040] * 4),
        ({"growth": "one-shot"}, [40] + [4040] * 8),
        ({"enabled": False}, [40] + [4040] * 8),
    ],
)
def test_growth(changes, sizes):
    assert schedule.foreseen_sizes(40, 4000, changed(PAPER, {"filtering": changes})) == sizes


def test_ranking():
    entropies, random = {"d": 0.2, "c": 0.1, "b": 0.2, "a": 0.3}, np.random.default_rng(0)
    assert "".join(ranked(entropies, "low-entropy", random)) == "cbda"
    assert "".join(ranked(entropies, "high-entropy", random)) == "abdc"
    assert len({tuple(ranked(entropies, "random", random)) for _ in range(9)}) > 3
