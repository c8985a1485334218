"""Whatever has changed since a folder was written is noticed, and inputs are left alone."""

import json
import shutil

import numpy as np
import pytest
import torch
from made import coco, collection, messages, photo, save
from PIL import Image
from PIL.PngImagePlugin import PngInfo

import camoseg
from camoseg.evaluation.evidence import Evidence
from camoseg.labels.masks import read_mask_file
from camoseg.labels.probabilities import read_probabilities
from camoseg.storage.tensor_files import write_tensors
from camoseg.teacher.adapters import Adapter

pytestmark = pytest.mark.usefixtures("sighted_teacher")


@pytest.fixture
def teaching(tiny):
    return {key: value for key, value in tiny.items() if key.startswith("teacher")}


def test_an_edited_image_or_encoder_is_noticed_and_no_input_is_written(tmp_path, tiny, models):
    given = collection(tmp_path / "given", 3, masks=[0], boxes=[1])
    encoder = shutil.copytree(models / "dino", given / "dino")
    settings = tiny | {"student.encoder": encoder, "fit.max_steps": 2}

    def train():
        labels = [given / "masks", given / "boxes.json"]
        camoseg.train(given / "images", labels, out=tmp_path / "run", settings=settings)

    def stamps():
        return {path: path.stat().st_mtime_ns for path in given.rglob("*")}

    before = stamps()
    train()
    camoseg.predict(tmp_path / "run", given / "images", out=tmp_path / "found")
    camoseg.export_labels(tmp_path / "run", out=tmp_path / "drafts", format="coco")
    assert stamps() == before

    save(given / "images" / "002.png", photo(9)[0])
    save(encoder / "config.json", (encoder / "config.json").read_text() + " ")
    with pytest.raises(camoseg.CamosegError, match=r"002 has changed; .*dino has changed"):
        train()


def test_a_changed_class_is_noticed_where_classes_are_written(tmp_path, teaching):
    images = collection(tmp_path, 1) / "images"

    def label(category):
        box = {"bbox": [9, 9, 40, 30], "category_id": category}
        labels = save(tmp_path / "a.json", coco({"000.png": [box]}))
        camoseg.label(images, labels, out=tmp_path / "out", format="coco", settings=teaching)

    label(1)
    with pytest.raises(camoseg.CamosegError, match=r"a class in 000\.png has changed"):
        label(2)


def test_predictions_of_two_precisions_are_not_mixed(run, tmp_path):
    camoseg.predict(run, run.parent / "images", out=tmp_path, precision="float32")
    with pytest.raises(camoseg.CamosegError, match="precision was float32"):
        camoseg.predict(run, run.parent / "images", out=tmp_path, precision="bfloat16")


def test_a_finished_run_that_has_lost_its_model_says_so(run, tmp_path):
    shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns("model"))
    with pytest.raises(camoseg.CamosegError, match="has lost its model"):
        camoseg.load(tmp_path / "run")


@pytest.mark.parametrize(
    ("file", "read"),
    [
        ("evidence.json", lambda run: Evidence.load(run / "evidence.json")),
        ("camoseg-index.json", lambda run: camoseg.review(run, open_browser=False)),
    ],
)
def test_a_later_format_of_a_run_is_refused(run, tmp_path, file, read):
    save(tmp_path / file, json.loads((run / file).read_text()) | {"format": 99})
    with pytest.raises(camoseg.CamosegError, match="Upgrade"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("key", "read"),
    [("camoseg-mask", read_mask_file), ("camoseg-probabilities", read_probabilities)],
)
def test_a_later_format_of_a_map_is_refused(tmp_path, key, read):
    (info := PngInfo()).add_text(key, "2:1")
    file = save(tmp_path / "a.png", Image.fromarray(np.eye(9, dtype=np.uint8)), pnginfo=info)
    with pytest.raises(camoseg.CamosegError, match="Upgrade"):
        read(file)


@pytest.mark.parametrize(("key", "name"), [("student.encoder", "dino"), ("teacher.model", "sam2")])
def test_another_model_does_not_reuse_the_cache(tmp_path, tiny, models, monkeypatch, key, name):
    images = collection(tmp_path, 2, masks=[0], boxes=[1]) / "images"
    monkeypatch.setenv("CAMOSEG_CACHE", str(cache := tmp_path / "cache"))
    config = shutil.copytree(models / name, tmp_path / name) / "config.json"
    settings, counts = tiny | {key: str(config.parent), "fit.max_steps": 2}, []
    for out in "ab":
        labels = [tmp_path / "masks", tmp_path / "boxes.json"]
        camoseg.train(images, labels, out=tmp_path / out, settings=settings)
        counts.append(len(list(cache.rglob("*.safetensors"))))
        save(config, config.read_text() + " ")
    assert counts[1] > counts[0]


def test_predict_keeps_an_edited_mask(run, tmp_path):
    images = collection(tmp_path, 1) / "images"
    camoseg.predict(run, images, out=tmp_path / "out")
    save(tmp_path / "out" / "masks" / "000.png", photo(9)[1])
    save(images / "000.png", photo(5)[0])
    camoseg.predict(run, images, out=tmp_path / "out")
    kept = read_mask_file(tmp_path / "out" / "kept-1" / "masks" / "000.png")
    assert np.array_equal(kept.mask, photo(9)[1])


@pytest.mark.parametrize(
    "document",
    [{"camoseg_decisions": 2, "images": []}, {"camoseg_drafts": {"format": 3, "masks": {}}}],
)
def test_a_later_format_of_labels_is_refused(tmp_path, document):
    (message,) = messages(collection(tmp_path, 1) / "images", save(tmp_path / "a.json", document))
    assert "later release. Upgrade" in message


def test_a_later_format_of_an_adapter_is_refused(tmp_path):
    write_tensors(tmp_path / "a", {"x": torch.ones(1)}, {"camoseg-adapter": '{"format": 2}'})
    with pytest.raises(camoseg.CamosegError, match="Upgrade"):
        Adapter.load(tmp_path / "a")


def test_a_later_format_of_the_cache_is_left_alone(cache):
    cache.put("ab", {"x": torch.ones(1)})
    later = (cache.root / "features-1").rename(cache.root / "features-2")
    cache.clear()
    assert (cache.get("ab"), len(list(later.rglob("ab.*")))) == (None, 1)
