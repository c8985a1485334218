"""IoU, Dice, misses and false alarms are of the masks that `predict` wrote."""

import shutil

import numpy as np
import pytest
from made import photo, save
from PIL import Image

import camoseg
from camoseg.imaging.geometry import mask_iou


@pytest.fixture(scope="module")
def predict(run):
    segmenter = camoseg.load(run)
    return lambda out, **options: camoseg.predict(
        segmenter, run.parent / "images", out=out, **options
    )


@pytest.mark.parametrize("options", [{"threshold": 1}, {"min_area": 5000}])
def test_a_folder_in_which_nothing_was_found(predict, tmp_path, options):
    save(tmp_path / "truth" / "000.png", photo(0)[1])
    save(tmp_path / "truth" / "001.png", np.zeros((48, 64), bool))
    predict(out := tmp_path / "out", **options)
    for folder in (out, out / "probabilities"):
        scores = camoseg.evaluate(folder, tmp_path / "truth")
        assert (scores.iou, scores.dice, scores.miss_rate, scores.false_alarm_rate) == (0, 0, 1, 0)
        assert scores.s_measure > 0.8  # the field's metrics are of the probabilities
    shutil.rmtree(out / "masks")
    assert camoseg.evaluate(out, tmp_path / "truth") == scores


def test_a_threshold_counts_at_any_size_and_a_correction_does_not(predict, tmp_path):
    predict(out := tmp_path / "out", threshold=0.95)
    truth, written = photo(0)[1], np.asarray(Image.open(out / "masks" / "000.png")) > 0
    iou = mask_iou(written, truth)
    assert 0 < iou < 0.99
    assert camoseg.evaluate(out, save(tmp_path / "a" / "000.png", truth)).iou == pytest.approx(iou)
    doubled = save(tmp_path / "b" / "000.png", truth.repeat(2, axis=0).repeat(2, axis=1))
    assert camoseg.evaluate(out, doubled).iou == pytest.approx(iou, abs=0.02)
    save(out / "masks" / "000.png", truth)
    assert camoseg.evaluate(out, tmp_path / "a").iou == pytest.approx(iou, abs=0.01)


def test_a_comparison_shows_the_written_masks(predict, run, tmp_path):
    predict(tmp_path / "none", min_area=5000)
    page = tmp_path / "page.html"
    table = camoseg.compare([tmp_path / "none"], run.parent / "truth", report=page)
    assert table.scores["none"].iou == 0
    text = page.read_text("utf-8")
    assert text.count("<path d=") == text.count("none: IoU 0.00, 0 objects") == 10  # the truths'


def test_overlays_are_not_scored_in_place_of_masks(predict, run, tmp_path):
    predict(tmp_path, masks=False, overlays=True)
    with pytest.raises(camoseg.CamosegError, match="without --no-masks"):
        camoseg.evaluate(tmp_path, run.parent / "truth")
