"""Each equation against values worked out by hand, or with NumPy's FFT."""

from math import exp, log, sqrt
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from pytest import approx  # noqa: PT013
from scipy.signal import correlate2d
from torch import nn
from torch.nn import functional

from camoseg.networks.papers import fcl_cod, fora
from camoseg.networks.papers.spectrum import in_frequency
from camoseg.recipes.fcl_cod import contrast, losses
from camoseg.recipes.fcl_cod.settings import AdaptationSettings, ContrastSettings, DetectorSettings
from camoseg.teacher.learning import Branch

LOGITS = torch.tensor([[[log(3), 0]]])  # probabilities of .75 and .5
FIRST, SECOND = torch.tensor([[[True, False]]]), torch.tensor([[[False, True]]])
FOCAL = -(0.25**2 * log(0.75) + 0.5**2 * log(0.5)) / 2
DICE_FIRST, DICE_SECOND = 1 - 2.5 / 3.25, 1 - 2 / 3.25


def fill(module, *values):
    with torch.no_grad():
        for weight, value in zip(module.parameters(), values, strict=True):
            weight.copy_(torch.as_tensor(value))
    return module


def test_eq_1_focal_sums_over_objects():
    assert losses.focal(LOGITS, FIRST, 2).item() == approx(FOCAL)
    assert losses.focal(LOGITS.repeat(3, 1, 1), FIRST.repeat(3, 1, 1), 2).item() == approx(
        3 * FOCAL
    )


def test_eq_2_dice_sums_over_objects():
    both = losses.dice(LOGITS.repeat(2, 1, 1), torch.cat([FIRST, SECOND]))
    assert both.item() == approx(DICE_FIRST + DICE_SECOND)


def test_eq_3_the_anchor_holds_both_branches():
    settings = AdaptationSettings(student_anchor_weight=2, teacher_anchor_weight=3)
    loss = losses.anchor_loss(LOGITS, LOGITS.flip(2), FIRST, settings)
    assert loss.item() == approx(2 * DICE_FIRST + 3 * DICE_SECOND)


def test_eq_4_lora_moves_the_query_and_value_but_not_the_key():
    settings = fora.ForaSettings(rank=1, spatial=False, frequency=False)
    layer = fora.AdaptedQkv(nn.Linear(2, 3, bias=False), settings)
    fill(layer, [[1.0, 0], [0, 1], [1, 1]], [[1.0, 2]], 10.0, [[1.0, -1]], 100.0)
    assert layer(torch.tensor([[[[3.0, 4]]]])).flatten().tolist() == [3 + 110, 4, 7 - 100]


def test_eq_6_the_spatial_stage():
    impulse = torch.zeros(1, 1, 7, 7)
    impulse[..., 3, 3] = 1
    response = fill(fora.SpatialStage(1), 3.0, 6.0, 9.0)(impulse)[0, 0, 3]
    assert response.tolist() == approx([0, 3, 5, 7, 5, 3, 0])


@pytest.mark.parametrize("size_hw", [(7, 7), (14, 14), (4, 9), (5, 2), (1, 1)])
def test_eqs_5_and_7_space_and_then_frequency(size_hw):
    random = np.random.default_rng(0)
    tokens, kernel = random.normal(size=size_hw), random.normal(size=(2, 2, 3, 3))
    blurred = 2 * tokens + correlate2d(2 * tokens, np.ones((3, 3)), "same") / 3
    spectrum = np.fft.rfft2(blurred, norm="ortho")
    real, imaginary = (
        correlate2d(spectrum.real, k[0], "same") + correlate2d(spectrum.imag, k[1], "same")
        for k in kernel
    )
    expected = 5 * np.fft.irfft2(real + 1j * imaginary, size_hw, norm="ortho")
    qkv = fora.AdaptedQkv(fill(torch.nn.Linear(1, 3), 0.0, 0.0), fora.ForaSettings(rank=1))
    fill(qkv.adapters["value"], 2.0, 5.0, 0.0, 1.0, 0.0, kernel)
    found = qkv(torch.tensor(tokens).float()[None, ..., None])[0].detach().numpy()
    assert found[..., 2] == approx(expected, abs=1e-3)
    assert not found[..., :2].any()


def linear_branch(features, readout):
    """A decoder that is a 1x1 convolution, whose Grad-CAM can be worked out."""
    embedding = torch.tensor(features)[None, :, None].requires_grad_()
    logits = (torch.tensor(readout)[:, None, None] * embedding).sum(dim=1)
    return Branch(logits, embedding, tuple(logits.shape[1:]))


def test_eq_8_grad_cam():
    # The logits are 4, -1, 1 and 0, and the channels' importance is in the ratio 2 to -1.
    branch = linear_branch([[2.0, 0, 1, 1], [0, 1, 1, 2]], [2.0, -1])
    assert contrast.grad_cam(branch).tolist() == [[1, 0, 0.25, 0]]


def test_eq_9_background_weights():
    background = torch.tensor([[False, True, True]])
    weights = contrast.background_weights(background, torch.tensor([[1, 0.5, 0]]))
    assert weights.tolist() == [[0, 0.5, 0]]
    assert contrast.background_weights(background, torch.tensor([[1.0, 0, 0]])).tolist() == [
        [0, 1, 1]
    ]


def test_eqs_10_and_11_prototypes():
    features = torch.tensor([[[3.0, 0, 7]], [[4, 2, 0]]])  # as units: (.6, .8), (0, 1), (1, 0)
    weights = torch.tensor([[[1.0, 1, 0]], [[0, 0.1, 0.3]]])
    assert contrast.prototypes(features, weights).flatten().tolist() == approx(
        [0.3, 0.9, 0.75, 0.25]
    )


def test_eq_12_contrast():
    student = torch.tensor([[2.0, 0], [0, 1]])
    teacher = torch.tensor([[3.0, 4], [0, 1], [-1, 0]])
    positive, negative = exp(1.2) + exp(2), exp(0) + exp(-2) + exp(1.6) + exp(0)
    for included, below in ((False, negative), (True, negative + positive)):
        settings = ContrastSettings(temperature=0.5, positives_in_denominator=included)
        assert contrast.contrast(student, teacher, settings).item() == approx(
            -log(positive / below)
        )


@pytest.mark.parametrize(("kind", "term"), [("none", 0), ("plain", -1 / sqrt(2) / 0.3)])
def test_eq_13_the_total(kind, term):
    student = Branch(LOGITS, torch.tensor([[[[1.0, 0]], [[0, 1]]]]), (1, 2))
    # Its object is (1, 1) and its background (0, 1), against the student's (1, 0).
    teacher = Branch(LOGITS, torch.tensor([[[[1.0, 0]], [[1, 1]]]]), (1, 2))
    anchor = Branch(LOGITS.flip(2), teacher.embedding, (1, 2))
    settings = AdaptationSettings(), ContrastSettings(kind=kind)
    loss = losses.adaptation_loss(student, teacher, anchor, *settings)
    assert loss.item() == approx(DICE_FIRST + 0.5 * 2 * DICE_SECOND + term + 20 * FOCAL, abs=1e-6)


def test_the_gradient_picks_the_background_and_only_the_student_is_pulled():
    # Both of the last two cells are background, but only the first of them has any heat.
    embedding = torch.tensor([[[[3.0, 1, 0]], [[0, 1, 1]]]], requires_grad=True)
    teacher = Branch(embedding[:, 0] - 2, embedding, (1, 3))
    student = Branch(teacher.logits, embedding.detach().clone().requires_grad_(), (1, 3))
    loss = contrast.contrast_loss(student, teacher, ContrastSettings())
    assert loss.item() == approx((1 / sqrt(2) - 1) / 0.3)
    loss.backward()
    assert (embedding.grad, bool(student.embedding.grad.any())) == (None, True)


@pytest.mark.parametrize("logits", [[[-1.0, -1]], [[1.0, 1]]])
def test_no_contrast_without_both_an_object_and_a_background(logits):
    branch = Branch(torch.tensor([logits]), torch.randn(1, 3, 1, 2), (1, 2))
    assert contrast.contrast_loss(branch, branch, ContrastSettings()) == 0


def test_eq_14_the_frequency_branch():
    maps = torch.randn(1, 1, 6, 8)
    spectrum = np.fft.rfft2(maps.numpy())
    expected = np.fft.irfft2(spectrum.real + 2 * spectrum.imag + 3j * spectrum.real, (6, 8))
    branch = fill(fcl_cod.FrequencyBranch(1), torch.tensor([1.0, 2, 3, 0]).view(2, 2, 1, 1))
    assert branch(maps).detach().numpy() == approx(expected, abs=1e-4)


def test_eq_15_the_gate():
    gate = fill(fcl_cod.TriChannelGate(4), *[0.25, 1.0] * 3)  # each gives sigmoid(relu(mean))
    summaries = [torch.full((1, 4), value) for value in (log(3), -5.0, log(9))]
    gated = gate(torch.full((1, 4, 2, 2), 6.0), summaries)
    assert torch.allclose(gated, torch.tensor(6 * (0.75 + 0.5 + 0.9) / 3))


def test_eqs_16_and_17_each_domain_is_gated_by_the_other():
    msfa = fcl_cod.Msfa(4, ["gates", "frequency"])  # so the spatial branch is the input itself
    fill(msfa.frequency, -torch.eye(8)[..., None, None])  # and this one is its negative
    for gate in (*msfa.spatial_gates, *msfa.frequency_gates):
        fill(gate, *[0.25, 1.0] * 3)
    fill(msfa.spatial_out, 1.0, 0.0)
    fill(msfa.frequency_out, 10.0, 0.0)
    values = log(3), log(4), log(9)
    joined = msfa([torch.full((1, 4, 2, 2), value) for value in values])
    total = 4 * sum(values)
    assert torch.allclose(joined, torch.tensor(total * 0.5 - 10 * total * (0.75 + 0.8 + 0.9) / 3))


@pytest.mark.parametrize(
    ("ramp", "peak", "progress", "alpha"),
    [("falling", 1, 0, 1), ("falling", 1, 2 / 3, 0.5), ("rising", 3, 1 / 3, 0.75)],
)
def test_eq_18_the_detectors_loss(ramp, peak, progress, alpha):
    maps = LOGITS[None], FIRST[None].float(), torch.ones(1, 1, 1, 2)
    fit = DetectorSettings(uncertainty_ramp=ramp, uncertainty_weight=peak)
    loss = losses.detector_loss(*maps, progress=progress, fit=fit)
    assert loss.item() == approx(-(log(0.75) + log(0.5)) / 2 + alpha * (0.75 + 1) / 2)


@pytest.mark.parametrize("side", [3, 6, 36])
def test_the_pooling_between_scales_is_adaptive_pooling(side):
    maps, wanted = torch.randn(2, 3, side, side), side * 2 // 3
    pools = functional.adaptive_max_pool2d, functional.adaptive_avg_pool2d
    expected = sum(pool(maps, wanted) for pool in pools)
    assert torch.allclose(fcl_cod.two_thirds(maps), expected, atol=1e-6)


def test_the_transform_stays_exact_under_half_precision():
    maps = torch.randn(1, 2, 14, 7)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.allclose(in_frequency(maps, lambda spectrum: spectrum), maps, atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_no_seed_leaves_the_object_fewer_votes_than_the_background(seed):
    torch.manual_seed(seed)
    network = fcl_cod.FclCodNetwork(SimpleNamespace(channels=[4] * 4), [], width=16)
    votes = network.head[-1].weight
    assert (votes > 0).sum() == (votes < 0).sum() == 4
