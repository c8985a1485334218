import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from made import coco, photo, save
from torch import nn

import camoseg
from camoseg.imaging.geometry import mask_iou
from camoseg.imaging.tiles import tiles, window
from camoseg.inference.blending import blend


@given(st.integers(1, 300), st.integers(1, 300), st.integers(32, 200))
def test_tiles_put_back_together_are_the_image(height, width, side):
    whole = torch.rand(height, width)
    parts = (whole[window(crop)][None, None] for crop in tiles((height, width), side))
    assert torch.allclose(blend(parts, (height, width), side)[0, 0], whole, atol=1e-5)


def test_tiles_that_disagree_leave_no_seam():
    parts = iter([torch.zeros(1, 1, 8, 8), torch.ones(1, 1, 8, 8)])
    row = blend(parts, (160, 300), 160)[0, 0, 80]
    assert (row[0], row[-1]) == (0, 1)
    assert row.diff().abs().max() < 0.06


def by_colour():
    return nn.Sequential(nn.Conv2d(3, 8, 1), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 1, 1))


def meadow(seed):
    """Five red squares of 6 pixels in 300x400."""
    pixels = photo(seed, (300, 400))[0]
    pixels[pixels[..., 0] > 200] = 60
    mask = np.zeros((300, 400), bool)
    corners = np.random.default_rng(seed).integers(0, 290, (5, 2)).tolist()
    for top, left in corners:
        mask[top : top + 6, left : left + 6] = True
    pixels[mask] = (240, 40, 40)
    return pixels, mask, [{"bbox": [left, top, 6, 6]} for top, left in corners]


@pytest.mark.parametrize("labels", ["masks", "boxes.json"])
def test_small_objects_are_tiled_without_being_asked(tmp_path, tiny_fit, sighted_teacher, labels):
    for seed in range(3):
        save(tmp_path / "images" / f"{seed}.png", meadow(seed)[0])
        save(tmp_path / "masks" / f"{seed}.png", meadow(seed)[1])
    save(tmp_path / "boxes.json", coco({f"{n}.png": meadow(n)[2] for n in range(3)}, (300, 400)))

    settings = tiny_fit | {"student.size": 96, "fit.learning_rate": 0.1, "teacher.size": 256}
    settings |= {"fit.min_steps": 150, "fit.max_steps": 150}
    segmenter = camoseg.train(
        tmp_path / "images",
        tmp_path / labels,
        out=tmp_path / "run",
        settings=settings,
        network=by_colour,
    )
    pixels, mask, _ = meadow(7)
    assert segmenter.tile == 90
    assert mask_iou(segmenter.predict(pixels).mask, mask) > 0.8
    assert segmenter.predict(pixels[:50, :70]).mask.shape == (50, 70)
    if labels == "masks":
        exported = camoseg.export(tmp_path / "run", out=tmp_path / "model.onnx", network=by_colour)
        assert "tile" in str(exported)


def test_a_speck_in_a_huge_image_is_labelled_and_found(tmp_path, tiny_fit, sighted_teacher):
    pixels = np.zeros((4096, 7000, 3), np.uint8)
    speck = np.s_[2990:3010, 5000:5020]
    pixels[speck] = (240, 40, 40)
    image = save(tmp_path / "a.bmp", pixels)
    box = save(tmp_path / "a.json", coco({"a.bmp": [{"bbox": [4997, 2987, 26, 26]}]}, (4096, 7000)))
    settings = tiny_fit | {"student.size": 96, "teacher.size": 256, "fit.learning_rate": 0.1}
    segmenter = camoseg.train(
        image, box, out=tmp_path / "run", settings=settings, network=by_colour
    )
    (found,) = segmenter.predict(np.roll(pixels, -777, axis=1)).boxes_xyxy
    assert found.tolist() == pytest.approx([4223, 2990, 4243, 3010], abs=2)
