import io
import shutil
import socket

import numpy as np
import pytest
from made import exif, photo, photos, rectangle, rows, save
from PIL import Image

import camoseg
from camoseg.inference.prediction import Prediction
from camoseg.labels.objects import Objects


def test_a_path_a_picture_and_an_array_give_the_same(run, tmp_path):
    pixels, segmenter = photo(40)[0], camoseg.load(run)
    turned = save(tmp_path / "a.png", np.rot90(pixels), exif=exif(6))
    with Image.open(turned) as picture:
        found = [segmenter.predict(image) for image in (pixels, turned, str(turned), picture)]
    assert all(np.array_equal(one.probs, found[0].probs) for one in found)
    assert found[0].mask.shape == (48, 64)
    with pytest.raises(camoseg.CamosegError, match=r"float64 \(48, 64, 3\)"):
        segmenter.predict(pixels / 255)


def test_a_model_needs_nothing_but_its_folder(run, tmp_path, monkeypatch):
    shutil.copytree(run / "model", tmp_path / "moved")
    monkeypatch.setenv("CAMOSEG_CACHE", str(tmp_path / "no-cache"))
    monkeypatch.setattr(socket, "socket", None)
    assert camoseg.load(tmp_path / "moved").predict(photo(40)[0]).mask.any()
    assert not (tmp_path / "no-cache").exists()
    assert str(run.parent.parent) not in (tmp_path / "moved" / "model.json").read_text()


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.json", {"format": 99}, "Upgrade"),
        ("model.json", "{", "damaged"),
        ("student.safetensors", "x", "cannot be loaded"),
    ],
)
def test_a_bad_model_gets_a_message(run, tmp_path, file, content, message):
    save(shutil.copytree(run / "model", tmp_path / "model") / file, content)
    with pytest.raises(camoseg.CamosegError, match=message):
        camoseg.load(tmp_path)


def test_regions_become_objects():
    probs = (
        0.6 * rectangle(0, 0, 4, 5) + 0.9 * rectangle(9, 9, 12, 12) + rectangle(40, 40, 41, 41)
    ).astype(np.float32)
    found = Prediction.from_objects(probs, Objects.of_regions(probs > 0.5, "frog"), ("frog",), 2)
    assert found.boxes_xyxy.tolist() == [[9, 9, 12, 12], [0, 0, 4, 5]]
    assert (found.scores.tolist(), found.areas.tolist()) == (pytest.approx([0.9, 0.6]), [9, 20])
    assert found.mask.sum() == 29
    assert Prediction.from_objects(
        probs, Objects.of_regions(probs > 1), ("frog",)
    ).boxes_xyxy.shape == (0, 4)


def test_a_folder_with_a_broken_file(run, tmp_path):
    images, out = photos(tmp_path / "in", "a/1.jpg", "b/1.jpg", "=1+1.jpg"), tmp_path / "in" / "out"
    save(images / "blank.png", photo()[0] // 8)
    save(images / "cut.jpg", (images / "a/1.jpg").read_bytes()[:700])
    for _ in range(2):  # the second time, `out` is among the inputs
        totals = camoseg.predict(run, images, out=out, min_area=20)
    assert [failure.file.name for failure in totals.failed] == ["cut.jpg"]
    assert {row["image"]: row["status"] for row in rows(out / "images.csv")} == {
        "'=1+1.jpg": "object",
        "a/1.jpg": "object",
        "b/1.jpg": "object",
        "blank.png": "empty",
        "cut.jpg": "failed",
    }
    mask, probs = (
        np.asarray(Image.open(out / kind / "b/1.png")) for kind in ("masks", "probabilities")
    )
    assert np.array_equal(mask, (probs > 127) * 255)
    assert [int(row["area"]) for row in rows(out / "objects.csv") if row["image"] == "b/1.jpg"] == [
        (mask > 0).sum()
    ]
    assert np.asarray(Image.open(out / "probabilities/blank.png")).max() < 128  # never stretched


def test_predictions_can_be_scored_or_left_unwritten(run, tmp_path):
    camoseg.predict(run, run.parent / "images", out=tmp_path / "all")
    assert camoseg.evaluate(tmp_path / "all", run.parent / "truth").iou > 0.75
    camoseg.predict(run, run.parent / "images", out=tmp_path / "tables", masks=False)
    assert not list((tmp_path / "tables").rglob("*.png"))


def test_another_models_folder_is_refused(run, tmp_path):
    camoseg.predict(run, run.parent / "images", out=tmp_path / "found")
    other = shutil.copytree(run / "model", tmp_path / "other") / "student.safetensors"
    other.write_bytes(other.read_bytes()[:-1] + b"\x01")
    with pytest.raises(camoseg.CamosegError, match="model was"):
        camoseg.predict(other.parent, run.parent / "images", out=tmp_path / "found")


def test_a_prediction_shows_as_an_overlay(run):
    found = camoseg.load(run).predict(pixels := photo(40)[0])
    shown = np.asarray(Image.open(io.BytesIO(found._repr_png_())))
    assert np.array_equal((shown != pixels).any(axis=2), found.mask)
