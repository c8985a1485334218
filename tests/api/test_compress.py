import json
import os
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from colour_model import ByColour, colour_model
from made import collection, photo, photos, quality, rectangle, samples, save
from PIL import Image

import camoseg
from camoseg.cli import app
from camoseg.compression.gathering import gather
from camoseg.compression.settings import usual_settings
from camoseg.evaluation.evidence import HeldOutPresence
from camoseg.imaging.geometry import mask_iou
from camoseg.imaging.scaling import Scaling
from camoseg.inference.model_folder import Model
from camoseg.inference.presence import Calibration
from camoseg.inference.segmenter import Segmenter
from camoseg.inference.separation import ObjectRules
from camoseg.students.building import StudentSettings


@pytest.fixture(scope="module")
def small(tiny):
    kept = {key: value for key, value in tiny.items() if not key.startswith("teacher")}
    return kept | {"student.tuned_blocks": 1, "lessons.views": 60}


@pytest.fixture
def quick(small):
    return small | {"fit.min_steps": 1, "fit.max_steps": 1}


@pytest.fixture
def asked(monkeypatch):
    """The model folder and file of each prediction."""
    calls, predict = [], Segmenter.predict

    def noted(self, image):
        calls.append((self.folder, image))
        return predict(self, image)

    monkeypatch.setattr(Segmenter, "predict", noted)
    return calls


def test_a_small_model_is_compared_on_images_that_it_did_not_learn_from(
    run, small, tmp_path, capsys, asked
):
    more = collection(tmp_path, 20) / "images"  # the first ten are copies of the run's
    command = ["compress", str(run), str(more), "--out", str(tmp_path / "small")]
    app([*command, "--config", str(save(tmp_path / "a.json", small))], standalone_mode=False)
    out, err = capsys.readouterr()
    assert "Learning from 15 images, 5 of them not yet labelled" in err
    assert "on 5 images new to the small model" in out
    labelled, compared = ({file for _, file in part} for part in (asked[:5], asked[5:]))
    assert (len(compared), labelled & compared) == (5, set())
    assert quality(camoseg.load(tmp_path / "small")) > 0.8

    asked.clear()
    again = camoseg.compress(run, more, out=tmp_path / "small", settings=small)
    assert (str(again) in out, asked, again.small.scores) == (True, [], {})
    assert again.agreement["iou"].mean > 0.8
    assert {path.name for path in (tmp_path / "small").glob("[!.]*")} == {
        "camoseg.json",
        "comparison.json",
        "model",
    }
    with pytest.raises(camoseg.CamosegError, match="holds different work"):
        camoseg.compress(run, out=tmp_path / "small", settings=small)


def test_a_small_model_proposes_and_says_what_it_lacks(run, tiny, quick, tmp_path, capsys):
    camoseg.compress(run, out=(out := tmp_path / "small"), settings=quick)
    assert "will not take --miss-rate" in capsys.readouterr().err
    with pytest.raises(camoseg.CamosegError, match="new --out with more unlabelled"):
        camoseg.load(out).operating_point(0.1)
    images = run.parent / "images"
    with pytest.raises(camoseg.CamosegError, match="a small model, and no masks"):
        camoseg.suggest(images, run=out)
    with camoseg.Annotator(images, out=tmp_path / "labels", run=out, settings=tiny) as annotator:
        assert annotator.model == out


def test_only_masks_that_neither_model_learned_from_are_scored(run, quick, tmp_path):
    collection(tmp_path, 13)
    options = {"val_images": tmp_path / "images", "val_labels": tmp_path / "truth"}
    with pytest.raises(camoseg.CamosegError, match="learned from every image in the validation"):
        camoseg.compress(
            run,
            out=tmp_path / "a",
            val_images=run.parent / "images",
            val_labels=run.parent / "masks",
        )
    compared = camoseg.compress(run, out=tmp_path / "a", settings=quick, **options)
    original = camoseg.load(run, precision="float32")
    ious = [mask_iou(original.predict(p).mask, m) for p, m in map(photo, range(10, 13))]
    assert compared.images == 3
    assert compared.original.scores["iou"].mean == pytest.approx(np.mean(ious))


@pytest.mark.parametrize("has_digests", [True, False])
def test_a_replaced_photo_does_not_get_the_old_mask(run, quick, tmp_path, capsys, has_digests):
    root = shutil.copytree(run.parent, tmp_path / "copy")
    index = json.loads((file := root / "run" / "camoseg-index.json").read_text())
    replaced = save(root / "images" / "003.png", photo(99)[0])
    if has_digests:  # the files' times then say nothing
        os.utime(replaced, (0, 0))
        os.utime(root / "images" / "000.png")
    else:
        for row in index["images"]:
            del row["image_digest"]
    save(file, index | {"folder": str(root / "run")})
    (root / "images" / "004.png").unlink()
    save(root / "images" / "005.png", b"not a picture")
    compared = camoseg.compress(root / "run", out=tmp_path / "small", settings=quick)
    said = capsys.readouterr().err
    assert "Learning from 8 images, 1 of them not yet labelled" in said
    assert f"1 image that changed after the run, such as {replaced}" in said
    assert ("004.png" in said, "005.png" in said) == (True, True)
    assert "too few scenes" in str(compared)


def test_photos_that_moved_keep_their_labels_and_never_validate(run, tmp_path, capsys):
    root = shutil.copytree(run.parent, tmp_path / "copy")
    index = json.loads((file := root / "run" / "camoseg-index.json").read_text())
    save(file, index | {"folder": str(root / "run")})
    moved, model = (root / "images").rename(root / "moved"), root / "run" / "model"
    gathered = gather(model, [moved], [], Scaling(), 100, 0)
    assert (len(gathered.labels), len(gathered.given)) == (10, 10)
    assert "cannot be found" not in capsys.readouterr().err
    other = photos(tmp_path / "other", "a.png")
    with pytest.raises(camoseg.CamosegError, match="learned from every image in the validation"):
        gather(model, [other], [*samples(moved, root / "masks").values()], Scaling(), 100, 0)


def test_every_page_of_a_stack_is_gathered(run, tmp_path):
    first, *others = (Image.fromarray(photo(seed)[0]) for seed in range(50, 53))
    first.save(stack := tmp_path / "dive.tif", save_all=True, append_images=others)
    model = shutil.copytree(run / "model", tmp_path / "bare" / "model")
    assert len(gather(model, [stack], [], Scaling(), 100, 0).learned) == 3


def two_colours(seed):
    """Two red objects that touch, and a green one."""
    pixels, (x, y) = photo(seed, (64, 64))[0] // 8, np.random.default_rng(seed).integers(2, 14, 2)
    pixels[y : y + 16, x : x + 44, 0] = 255
    pixels[y : y + 16, x + 19 : x + 25, 0] = 180
    pixels[rectangle(y + 10, x + 32, y + 28, x + 48, (64, 64)), 1] = 250
    return pixels


def test_classes_and_separate_objects_are_kept(small, tmp_path):
    original = colour_model(tmp_path / "original")
    for seed in range(10):
        save(tmp_path / "images" / f"{seed}.png", two_colours(seed))
    options = {"settings": small | {"fit.min_steps": 120, "fit.max_steps": 120}}
    options |= {"out": tmp_path / "small", "network": ByColour()}
    with pytest.raises(camoseg.CamosegError, match="Give some as IMAGES"):
        camoseg.compress(tmp_path / "original", **options)
    camoseg.compress(tmp_path / "original", tmp_path / "images", **options)
    for model in (original, camoseg.load(tmp_path / "small")):
        found = model.predict(two_colours(50))
        assert sorted(found.objects.classes) == ["crack", "crack", "pit"]


def test_tiles_are_kept(run, small, tmp_path, capsys):
    model = shutil.copytree(run / "model", tmp_path / "tiled")
    save(file := model / "model.json", json.loads(file.read_text()) | {"tile": 48})
    images = photos(tmp_path / "images", *(f"{number}.png" for number in range(8)))
    camoseg.compress(model, images, out=tmp_path / "small", settings=small)
    assert (loaded := camoseg.load(tmp_path / "small")).tile == 48
    assert quality(loaded) > 0.7
    one_view = small | {"lessons.views": 1, "fit.min_steps": 1, "fit.max_steps": 1}
    camoseg.compress(model, images, out=tmp_path / "fewer-views-than-tiles", settings=one_view)
    save(file, json.loads(file.read_text()) | {"image_hw": [3000, 4000]})
    camoseg.compress(model, images, out=tmp_path / "a", settings=one_view | {"lessons.views": 24})
    assert "Learning from 3 images" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("classes", "held_out", "blocks"),
    [
        (("crack",), HeldOutPresence((0.9,), (0.1,), empties_are_crops=True), (4,)),
        (("crack",), HeldOutPresence((0.9,), (0.1,)), (6,)),
        (("crack", "pit"), HeldOutPresence(), (6,)),
    ],
)
def test_fine_objects_get_more_blocks_where_they_must_be_told_apart(classes, held_out, blocks):
    student = SimpleNamespace(settings=StudentSettings(decoder="fine", evens_exposure=True))
    rules, calibration = ObjectRules(class_names=classes), Calibration(held_out=held_out)
    original = Model(student, None, (64, 64), rules=rules, calibration=calibration)
    chosen = usual_settings(original).student
    assert (chosen.blocks, chosen.decoder, chosen.evens_exposure) == (blocks, "fine", True)
