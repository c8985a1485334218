import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made import (
    coco,
    collection,
    messages,
    objects_of,
    photo,
    photos,
    rectangle,
    rows,
    samples,
    save,
)
from PIL import Image, ImageOps
from scipy import ndimage

import camoseg
from camoseg.imaging.geometry import mask_iou
from camoseg.inference.model_folder import Model, save_model
from camoseg.inference.onnx_layers import OnnxInt8Linear
from camoseg.labels.formats.writing import Labelled, write_labels
from camoseg.labels.masks import read_mask_file
from camoseg.runtime.hardware import Hardware
from camoseg.runtime.randomness import seeded
from camoseg.students.building import StudentSettings, build_student

FORMATS = ["coco", "cvat", "yolo", "label-studio"]


def round_trip(root, mask, kind):
    save(root / "images" / "é <a>.png", photo(0, mask.shape)[0])
    image = Labelled("é <a>", "é <a>.png", mask.shape, objects_of(mask, "frog"), 0.1)
    save(root / "images" / "b.png", photo(1)[0])
    write_labels(root / "out", kind, [image, Labelled("b", "b.png", (48, 64), [], None)])
    sample = samples(root / "images", root / "out")["é <a>"]
    assert sample.kind == ("model" if mask.any() else "unlabelled")
    return mask_iou(sample.mask() == 1, mask)


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize(
    "mask",
    [
        rectangle(0, 0, 0, 0),
        rectangle(0, 0, 64, 48),
        rectangle(5, 5, 6, 6),
        rectangle(5, 5, 45, 35),  # which is not to come back as a box
        rectangle(2, 2, 40, 40) & ~rectangle(8, 8, 30, 30) | rectangle(15, 15, 20, 20),
        np.eye(48, 64, dtype=bool),
    ],
    ids=["blank", "full", "pixel", "rectangle", "island in a hole", "diagonal"],
)
def test_an_export_reads_back(tmp_path, kind, mask):
    assert round_trip(tmp_path, mask, kind) >= (0.98 if kind == "yolo" else 1)


@given(st.integers(0, 999), st.sampled_from([1, 3, 12]), st.sampled_from(FORMATS))
def test_any_blotches_read_back(tmp_path_factory, seed, grain, kind):
    mask = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(90, 120)), grain) > 0
    iou = round_trip(tmp_path_factory.mktemp("blotches"), mask, kind)
    assert iou >= (0.98 if kind == "yolo" else 1)


@pytest.fixture
def found(run, tmp_path):
    photos(tmp_path / "images", "a/1.jpg", "b/1.jpg", "c.jpg")
    camoseg.predict(run, tmp_path / "images", out=tmp_path / "found")
    return tmp_path / "found"


@pytest.mark.parametrize("kind", FORMATS)
def test_the_most_doubted_go_out_with_their_images_and_come_back_as_drafts(found, tmp_path, kind):
    exported = camoseg.export_labels(found, out=tmp_path / "out", format=kind, most_doubted=2)
    doubted = sorted(rows(found / "images.csv"), key=lambda row: -float(row["doubt"]))[:2]
    assert all([*(tmp_path / "out" / "images").rglob(row["image"])] for row in doubted)
    for labels in (tmp_path / "out", exported.file):
        back = samples(tmp_path / "images", labels).values()
        drafts = [sample for sample in back if sample.kind != "unlabelled"]
        assert {(s.file_name, s.kind) for s in drafts} == {(r["image"], "model") for r in doubted}
        for sample in drafts:
            mask = read_mask_file(found / "masks" / f"{sample.name}.png").mask
            assert mask_iou(sample.mask() == 1, mask == 1) >= 0.98
    with pytest.raises(camoseg.CamosegError, match="may hold your corrections"):
        camoseg.export_labels(found, out=tmp_path / "out", format=kind)


@pytest.mark.parametrize("kind", FORMATS)
def test_an_exported_mask_is_not_given_to_another_photo_of_its_name(found, tmp_path, kind):
    images, out = tmp_path / "images", tmp_path / "out"
    camoseg.export_labels(found, out=out, format=kind)
    ImageOps.invert(Image.open(images / "c.jpg")).save(images / "c.jpg")
    Image.open(images / "a/1.jpg").save(images / "a/1.jpg", quality=90)
    assert [s.kind for s in samples(images, out).values()] == ["model", "model", "unlabelled"]
    assert "drawn on another photo" in messages(images, out, severity="warning")[0]


def test_an_export_among_the_photos_adds_none(found, tmp_path):
    before = camoseg.check(tmp_path / "images").as_dict()
    camoseg.export_labels(found, out=tmp_path / "images/drafts", format="coco", most_doubted=2)
    assert camoseg.check(tmp_path / "images").as_dict() == before


def test_only_what_an_editor_changed_is_true(found, tmp_path):
    document = json.loads(
        camoseg.export_labels(found, out=tmp_path / "out", format="coco").file.read_text()
    )
    (last,) = (image["id"] for image in document["images"] if image["file_name"] == "c.jpg")
    edited = next(item for item in document["annotations"] if item["image_id"] == last)
    edited["segmentation"] = [[5, 5, 40, 8, 30, 40]]

    def kinds(*labels, **options):
        return [sample.kind for sample in samples(tmp_path / "images", labels, **options).values()]

    assert kinds(save(tmp_path / "edited.json", document)) == ["model", "model", "mask"]
    stripped = save(tmp_path / "stripped.json", document | {"info": {}})
    assert kinds(tmp_path / "out", stripped) == ["model", "model", "mask"]
    cleared = save(tmp_path / "cleared.json", document | {"annotations": [edited]})
    assert kinds(tmp_path / "out", cleared) == ["unlabelled", "unlabelled", "mask"]
    other = camoseg.export_labels(found, out=tmp_path / "other", format="coco", most_doubted=1).file
    assert kinds(other, stripped).count("model") >= 2  # a record speaks only of its own images
    assert kinds(stripped) == ["model"] * 3
    assert "which you corrected" in messages(tmp_path / "images", stripped, severity="warning")[0]


@pytest.mark.parametrize("kind", FORMATS)
def test_blank_drafts_alone_read_back_and_declare_their_class(tmp_path, kind):
    photos(tmp_path / "images", "a.png")
    blank = Labelled("a", "a.png", (48, 64), [], 1)
    written = write_labels(tmp_path / "out", kind, [blank], ["frog"]).read_text()
    assert "frog" in written or kind == "label-studio"  # whose classes are in the printed steps
    assert samples(tmp_path / "images", tmp_path / "out")["a"].kind == "unlabelled"


def test_a_mask_edited_before_the_export_comes_back_true(found, tmp_path):
    save(found / "masks/c.png", rectangle(5, 5, 30, 30))
    camoseg.export_labels(found, out=tmp_path / "out", format="coco")
    frogs = save(tmp_path / "frogs.json", coco({"a/1.jpg": [{"bbox": [5, 5, 20, 20]}]}))
    for classes in (None, "frog"):
        back = samples(tmp_path / "images", [frogs, tmp_path / "out"], classes=classes)
        assert back["c"].kind == "mask"


@pytest.mark.parametrize("kind", FORMATS)
def test_label_keeps_an_object_and_a_class_for_each_box(tmp_path, tiny, sighted_teacher, kind):
    pixels = np.zeros((48, 64, 3), np.uint8)
    pixels[rectangle(10, 10, 50, 30)] = 255  # two objects that touch
    save(tmp_path / "images" / "a.png", pixels)
    boxes = [{"bbox": [10, 10, 20, 20]}, {"bbox": [30, 10, 20, 20], "category_id": 2}]
    labels = save(tmp_path / "boxes.json", coco({"a.png": boxes}))
    settings = {key: value for key, value in tiny.items() if key.startswith("teacher")}
    camoseg.label(tmp_path / "images", labels, out=tmp_path / "out", format=kind, settings=settings)
    assert samples(tmp_path / "images", tmp_path / "out")["a"].kind == "model"
    leaf = samples(tmp_path / "images", tmp_path / "out", classes="leaf")["a"]
    assert leaf.kind == "model"
    assert mask_iou(leaf.mask() == 1, rectangle(30, 10, 50, 30)) > 0.85


def test_the_manuals_onnx_examples_give_three_right_answers(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exported = camoseg.export(run, out="model.onnx")
    assert "6 training images" in str(exported)
    assert min(exported.ious) > 0.9
    with pytest.raises(camoseg.CamosegError, match="exists already"):
        camoseg.export(run, out="model.onnx")
    manual = (Path(__file__).parents[2] / "docs" / "deploying.md").read_text("utf-8")
    plain, tiled = (
        code for code in re.findall(r"(?s)```python\n(.*?)```", manual) if "session" in code
    )
    for seed in range(3):
        save(tmp_path / "frog.jpg", photo(seed)[0], quality=98)
        exec(plain, names := {})
        assert mask_iou(names["mask"], photo(seed)[1]) > 0.7
    exec(re.sub(r"tile = .*", "tile = 44", tiled), names)
    assert mask_iou(names["mask"], photo(2)[1]) > 0.6


def test_a_graph_that_disagrees_is_not_saved(run, tmp_path, monkeypatch):
    from camoseg.inference.onnx_export import _Graph

    forward = _Graph.forward
    monkeypatch.setattr(_Graph, "forward", lambda self, images: forward(self, images.flip(3)))
    with pytest.raises(camoseg.CamosegError, match="was not saved"):
        camoseg.export(run, out=tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


@pytest.fixture
def wide_model(models, tmp_path):
    settings = StudentSettings(encoder=str(models / "wide-dino"), size=56, blocks=(2,))
    with seeded(0):
        student = build_student(settings)
        save_model(tmp_path / "wide", Model(student, student.new_trainable(), (60, 80)))
    return tmp_path / "wide"


def test_wide_layers_are_exported_in_int8_with_standard_operators(wide_model, tmp_path):
    import onnx

    exported = camoseg.export(wide_model, out=tmp_path / "a.onnx")
    nodes = onnx.load(exported.file).graph.node
    assert (exported.precision, {node.domain for node in nodes}) == ("int8", {""})
    assert [node.op_type for node in nodes].count("MatMulInteger") == 8
    assert exported.largest_difference < 0.02
    assert f"3 generated pictures, beside predict on {Hardware.detect()}" in str(exported)


def test_an_int8_graph_that_strays_gives_way_to_float32(wide_model, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(OnnxInt8Linear, "forward", lambda self, x: x[..., :1] * 1e4 * self.scales)
    assert camoseg.export(wide_model, out=tmp_path / "a.onnx").precision == "float32"
    assert "Exporting in float32" in capsys.readouterr().err


def test_a_model_loads_from_a_repository_but_a_mistyped_path_stays_here(run, tmp_path, monkeypatch):
    asked = []

    def snapshot(name, revision, allow_patterns, local_files_only=False):
        if local_files_only and not asked:
            raise FileNotFoundError
        if not local_files_only:
            asked.append(name)
            shutil.copytree(run / "model", tmp_path / "snapshot")
        return str(tmp_path / "snapshot")

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot)
    monkeypatch.chdir(collection(tmp_path, 1))
    for _ in range(2):
        assert camoseg.load("someone/frogs").predict(photo()[0]).mask.any()
    for name in ("images/modle", "run/model", "./runs/first"):
        with pytest.raises(camoseg.CamosegError, match="not a model"):
            camoseg.load(name)
    assert asked == ["someone/frogs"]


def test_images_without_a_mask_file_are_left_out_of_an_export(run, tmp_path, capsys):
    camoseg.predict(run, run.parent / "images", out=(found := tmp_path / "found"))
    (found / "masks" / "000.png").unlink()
    assert camoseg.export_labels(found, out=tmp_path / "drafts", format="coco").images == 9
    assert "Left out 1 image with no mask file" in capsys.readouterr().err
