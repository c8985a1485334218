"""The second look puts its answer back in the right place, and leaves presence alone."""

import json
import shutil
from unittest.mock import Mock

import pytest
import torch
from made import photo
from torch.nn import functional

import camoseg
from camoseg.imaging.geometry import mask_iou
from camoseg.inference.second_look import second_look
from camoseg.students.building import StudentSettings

SIZE_HW = (56, 112)


def wedge(size_hw):
    """A small, lopsided white object near the top right corner."""
    y, x = torch.meshgrid(*((torch.arange(n) + 0.5) / n for n in size_hw), indexing="ij")
    inside = (y > 0.1) & (x < 0.9) & (y - 0.1 < x - 0.62)
    return 255 * inside.float().expand(1, 3, -1, -1)


def coarse_look(pixels):
    return functional.avg_pool2d(pixels[:, :1], 7) / 25.5 - 5


def iou_with_the_wedge(logits):
    enlarged = functional.interpolate(logits, (224, 448), mode="bilinear")
    return mask_iou((enlarged[0, 0] > 0).numpy(), (wedge((224, 448))[0, 0] > 0).numpy())


def student(decoder):
    return StudentSettings(size=84, aspect=2, decoder=decoder)


def test_a_close_look_sharpens_a_coarse_outline():
    assert student("wide").size_hw == SIZE_HW
    first = coarse_look(wedge(SIZE_HW))
    both = second_look(first, wedge, coarse_look, student("wide"))
    assert iou_with_the_wedge(both) > iou_with_the_wedge(first) + 0.03
    assert both.max() == pytest.approx(first.max())


def test_the_fine_decoder_only_mirrors():
    first = coarse_look(wedge(SIZE_HW))
    torch.testing.assert_close(second_look(first, wedge, coarse_look, student("fine")), first)


@pytest.mark.parametrize("decoder", ["wide", "fine"])
@pytest.mark.parametrize(("shift", "second"), [(-8, 30.0), (0, -30.0)])
def test_a_second_look_neither_finds_nor_loses_an_image(decoder, shift, second):
    first = coarse_look(wedge(SIZE_HW)) + shift
    both = second_look(first, wedge, lambda _: torch.full_like(first, second), student(decoder))
    assert both.max() == pytest.approx(first.max())
    assert iou_with_the_wedge(both) == pytest.approx(iou_with_the_wedge(first), abs=0.1)


@pytest.fixture
def file(run, tmp_path):
    """The description of a copy of the trained model that looks twice."""
    file = shutil.copytree(run / "model", tmp_path / "twice") / "model.json"
    description = json.loads(file.read_text())
    description["student"]["second_look"] = True
    file.write_text(json.dumps(description))
    return file


@pytest.mark.parametrize(("logit", "looks"), [(-3.0, 1), (3.0, 2)])
def test_a_blank_image_is_looked_at_once(file, monkeypatch, logit, looks):
    look = Mock(return_value=torch.full((1, 1, 16, 16), logit))
    monkeypatch.setattr(camoseg.Segmenter, "_look", look)
    assert camoseg.load(file.parent).predict(photo(0)[0]).mask.any() == (logit > 0)
    assert look.call_count == looks


def test_predict_and_the_onnx_file_take_the_same_second_look(run, file, tmp_path):
    pictures = [photo(seed)[0] for seed in range(3)]
    once, twice = (camoseg.load(model).predict(pictures) for model in (run, file.parent))
    for seed, (first, both) in enumerate(zip(once, twice, strict=True)):
        assert both.presence == pytest.approx(first.presence, abs=1e-4)
        assert abs(both.probs - first.probs).max() > 0.05
        assert mask_iou(both.mask, photo(seed)[1]) > 0.7
    assert camoseg.export(file.parent, out=tmp_path / "twice.onnx").largest_difference < 0.1
