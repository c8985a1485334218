"""`auto` on objects that SAM cannot draw, on long strips, and on tiny clicked objects."""

from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
import torch
from made import coco, photo, rectangle, samples, save

import camoseg
from camoseg.imaging.geometry import extent, mask_iou
from camoseg.networks import fine_decoder
from camoseg.recipes.auto import rounds
from camoseg.recipes.auto.pseudo_labels import PoolLabeller
from camoseg.training.losses import box_loss


def ground(seed, size_hw):
    return np.roll(photo(seed, size_hw)[0], 1, axis=2) // 2


def slanted_line(seed):
    random, pixels = np.random.default_rng(seed), ground(seed, (56, 56))
    (y, x), slope = np.mgrid[:56, :56], random.choice([-1, 1]) * random.uniform(0.4, 0.9)
    line = (np.abs(y - random.uniform(22, 34) - (x - 28) * slope) < 1.8) & (np.abs(x - 28) < 20)
    pixels[line] = (20, 230, 230)
    return pixels, line


def test_the_box_loss_prefers_a_line_across_its_box_to_a_blank_or_a_spill():
    boxes = torch.from_numpy(rectangle(8, 8, 24, 24, (32, 32))).float()[None, None]
    y, x = torch.meshgrid(torch.arange(32), torch.arange(32), indexing="ij")
    line = (x - y).abs() <= 2

    def loss(mask):
        return box_loss(mask.float().expand_as(boxes) * 16 - 8, boxes, torch.ones_like(boxes))

    inside = line & (boxes > 0)
    assert loss(inside) < min(loss(line), loss(inside & (x < 16)), loss(x < 0)) / 2


def test_where_sam_is_unsure_the_student_draws_the_boxed_objects(tmp_path, tiny, capsys):
    annotations = {}
    for seed in range(8):
        pixels, line = slanted_line(seed)
        save(tmp_path / "images" / f"{seed}.png", pixels)
        left, top, right, bottom = extent(line)
        annotations[f"{seed}.png"] = [{"bbox": [left, top, right - left, bottom - top]}]
    boxes = save(tmp_path / "boxes.json", coco(annotations, (56, 56)))
    settings = tiny | {"fit.max_steps": 80}  # the teacher's weights are random
    segmenter = camoseg.train(tmp_path / "images", boxes, out=tmp_path / "run", settings=settings)
    assert "from the boxes alone" in capsys.readouterr().err
    pixels, line = slanted_line(50)
    assert mask_iou(segmenter.predict(pixels).mask, line) > 0.5  # its box would score about .15
    label = samples(tmp_path / "images", tmp_path / "run")["0"].objects()
    assert mask_iou(label.mask, slanted_line(0)[1]) > 0.5


@pytest.mark.parametrize("decoder", ["wide", "fine"])
def test_a_strip_is_not_squeezed_into_a_square(tmp_path, tiny, decoder):
    def strip(seed):
        pixels, left = ground(seed, (40, 160)), 5 + seed * 37 % 110
        pixels[mask := rectangle(left, 6, left + 36, 34, (40, 160))] = (240, 30, 30)
        return pixels, mask

    for seed in range(4):
        for folder, image in zip(("images", "masks"), strip(seed), strict=True):
            save(tmp_path / folder / f"{seed}.png", image)
    settings = tiny | {"student.decoder": decoder}
    camoseg.train(tmp_path / "images", tmp_path / "masks", out=tmp_path / "run", settings=settings)
    segmenter, (pixels, mask) = camoseg.load(tmp_path / "run"), strip(9)
    assert segmenter.size_hw == (28, 112)
    assert mask_iou(segmenter.predict(pixels).mask, mask) > 0.75


def click_tiny_objects(root):
    """Write `images` and `clicks`, and give the mask that every image has."""
    size_hw, corners = (600, 640), [(50, 70), (420, 130), (300, 480)]
    for seed in range(2):
        pixels, mask = ground(seed, size_hw), np.zeros(size_hw, bool)
        for x, y in corners:
            mask |= rectangle(x, y, x + 16, y + 16, size_hw)
        pixels[mask] = (250, 30, 30)
        save(root / "images" / f"{seed}.png", pixels)
        shapes = [
            {"label": "mite", "shape_type": "point", "points": [[x + 8, y + 8]]} for x, y in corners
        ]
        content = {
            "shapes": shapes,
            "imagePath": f"{seed}.png",
            "imageHeight": 600,
            "imageWidth": 640,
        }
        save(root / "clicks" / f"{seed}.json", content)
    return mask


@pytest.mark.usefixtures("sighted_teacher")
def test_clicks_on_tiny_objects_lead_to_tiles(tmp_path, tiny):
    mask = click_tiny_objects(tmp_path)
    settings = tiny | {"teacher.size": 128}
    segmenter = camoseg.train(
        tmp_path / "images", tmp_path / "clicks", out=tmp_path / "run", settings=settings
    )
    assert 200 < segmenter.tile < 300
    label = samples(tmp_path / "images", tmp_path / "run")["1"].objects()
    assert len(label) == 3
    assert mask_iou(label.mask, mask) > 0.7


@pytest.mark.usefixtures("sighted_teacher")
def test_a_run_that_began_on_whole_images_ends_on_them(tmp_path, tiny):
    """Release 0.1.0 never measured clicked objects, and stored no tile."""
    click_tiny_objects(tmp_path)
    inputs = tmp_path / "images", tmp_path / "clicks"
    options = {"out": tmp_path / "run", "settings": tiny | {"teacher.size": 128}}
    with (
        patch.object(rounds, "tile_side", return_value=None),
        patch.object(rounds._Training, "fit_and_score", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        camoseg.train(*inputs, **options)
    (tmp_path / "run" / "work" / "tile.json").unlink()
    assert camoseg.train(*inputs, **options).tile is None


@pytest.mark.parametrize(("rival_share", "kept"), [(0, [20, 14, 8]), (0.6, [20, 14])])
def test_a_far_fainter_mark_is_dropped_only_if_asked(rival_share, kept):
    logits = torch.full((1, 1, 448, 448), -9.0)
    for corner, peak in zip((14, 154, 294, 420), (20, 14, 8, 2), strict=True):
        logits[..., corner : corner + 9, corner : corner + 9] = peak
    found = fine_decoder._without_faint_marks(logits, 14, rival_share) > 0
    assert logits[found].unique().flip(0).tolist() == kept


def test_where_images_may_be_empty_the_fainter_marks_get_no_pseudo_label():
    peaks = {"blank": -5, "faint": 4, "usual": 9, "sure": 30}
    learner = SimpleNamespace(view=lambda name: name, peaks=lambda names: [*map(peaks.get, names)])
    labeller = PoolLabeller(learner, None, None, has_many_objects=False, keeps_blanks=True)
    kept = labeller._without_the_fainter_marks([SimpleNamespace(image=name) for name in peaks])
    assert [sample.image for sample in kept] == ["blank", "usual", "sure"]
