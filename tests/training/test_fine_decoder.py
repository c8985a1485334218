"""What the fine decoder learns from: flipped views, evened exposure and the loss on peaks."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from made import collection, photo, samples, save

from camoseg.dataset.loading import load_dataset
from camoseg.imaging.images import inspect_image
from camoseg.imaging.views import View
from camoseg.networks.layers import evenly_exposed
from camoseg.recipes.auto.design import choose_design
from camoseg.recipes.auto.flips import flip_counts
from camoseg.recipes.auto.plan import make_plan
from camoseg.recipes.auto.settings import AutoSettings
from camoseg.recipes.auto.study import Findings, Study
from camoseg.students.building import StudentSettings
from camoseg.training.examples import Example, Examples
from camoseg.training.losses import peak_loss
from camoseg.training.targets import Target


def maps():
    """Right logits, their target and its weights."""
    target = torch.zeros(1, 1, 84, 84)
    target[..., 4:12, 4:12] = 1
    return 20 * target - 10, target, torch.ones_like(target)


def test_a_false_speck_costs_as_much_as_a_missed_object():
    logits, target, weight = maps()
    assert peak_loss(logits, target, weight) < 1e-4
    missed = peak_loss(logits.clamp_max(-10), target, weight)
    logits[..., 60:62, 60:62] = 10
    assert [peak_loss(logits, target, weight), missed] == pytest.approx([1, 1], abs=0.01)
    weight[..., 58:64, 58:64] = 0
    assert peak_loss(logits, target, weight) < 1e-4


@pytest.mark.parametrize("value", [0, 1])
def test_a_crop_that_is_all_one_thing_has_a_finite_gradient(value):
    logits, target, weight = maps()
    peak_loss(logits.requires_grad_(), torch.full_like(target, value), weight).backward()
    assert logits.grad.isfinite().all()
    assert logits.grad.sum().sign() == 1 - 2 * value


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("upside_down", [False, True])
def test_a_target_turns_with_its_view(tmp_path, flip, upside_down):
    mask = np.zeros((28, 28), bool)
    mask[2:9, 3:12] = True
    view = View(inspect_image(save(tmp_path / "a.png", mask)), (28, 28), None, flip, upside_down)
    Target.from_mask(mask.view(np.uint8), (28, 28)).save(tmp_path / "target.png")
    encodings = {view: {"pixels": torch.from_numpy(view.pixels()).permute(2, 0, 1)}}
    examples = Examples([Example(view, tmp_path / "target.png")], encodings, "flip")
    item = examples.item(0, SimpleNamespace(random=lambda: 1))
    assert torch.equal(item["pixels"][:, :1] > 0, item["target"] > 0.5)
    assert item["target"][0, 0, 22 if upside_down else 5, 20 if flip else 7] == 1


def test_only_the_fine_decoder_sees_labels_upside_down(tmp_path):
    root = collection(tmp_path, 4, masks=range(3))
    plan = make_plan(load_dataset([root / "images"], [root / "masks"]), AutoSettings(), None)
    assert list(flip_counts(plan).values()) == [2] * 3
    assert list(flip_counts(plan.with_fine_decoder()).values()) == [4] * 3


def test_a_dim_copy_of_a_picture_is_evened_to_nearly_the_same():
    picture = torch.from_numpy(photo(0)[0]).permute(2, 0, 1)[None].float()
    dim = picture / 2 + 5
    gap = (evenly_exposed(dim) - evenly_exposed(picture)).abs().mean()
    assert gap < (dim - picture).abs().mean() / 5


@pytest.mark.parametrize(("gain", "is_evened"), [(255, None), (40, True)])
def test_exposure_is_evened_only_for_faint_images(tmp_path, gain, is_evened):
    stripes = np.indices((64, 64))[0] % 32 < 16
    save(tmp_path / "images/a.png", (stripes * gain).astype(np.uint8))
    save(tmp_path / "masks/a.png", stripes)
    labelled = list(samples(tmp_path / "images", tmp_path / "masks").values())
    fine = StudentSettings(decoder="fine")
    design = choose_design(Study(labelled, None, None).findings(()), fine)
    assert design.student.evens_exposure is is_evened
    assert (
        choose_design(Findings(), fine).student.evens_exposure is None
    )  # as an earlier run stored
