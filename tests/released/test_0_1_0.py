"""Whatever release 0.1.0 stored still opens, and gives the results that it gave then."""

import json
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
from made import photo, rows, samples
from PIL import Image

import camoseg
from camoseg.imaging.images import inspect_image
from camoseg.labels.mask_notes import mask_digest
from camoseg.labels.masks import OBJECT
from camoseg.teacher.teacher import Prompt, Teacher, TeacherSettings
from camoseg.training import checkpoint

LABELS = ["masks", "boxes.json"]


@pytest.fixture(autouse=True)
def expected(tmp_path, monkeypatch):
    """Unpack the archive into the working directory, and give the release's own results."""
    with tarfile.open(Path(__file__).with_name("0.1.0.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    for file in [Path("decisions.json"), *Path().glob("*/camoseg.json")]:
        file.write_text(file.read_text().replace("ROOT", tmp_path.as_posix()))
    with np.load("expected.npz") as arrays:
        return json.loads(Path("expected.json").read_text()) | dict(arrays)


def restamp(out):
    """Unpacking gave the inputs new file times, so put those times in `predict`'s log."""
    inputs = json.loads((out / "camoseg.json").read_text())["inputs"]
    with closing(sqlite3.connect(out / ".progress-1-of-1.sqlite")) as log, log:
        for name, path in inputs.items():
            status = Path(path).stat()
            stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
            log.execute("UPDATE inputs SET stamp = ? WHERE name = ?", (stamp, name.encode()))


def mask_times(out):
    return {path: path.stat().st_mtime_ns for path in out.glob("masks/**/*.png")}


def assert_has_rows(table, released):
    """Later releases may add columns, and another processor may round differently."""
    assert len(table) == len(released)
    for row, old in zip(table, released, strict=True):
        for column, cell in old.items():
            if cell and column in ("score", "doubt", "area"):
                assert float(row[column]) == pytest.approx(float(cell), rel=0.01, abs=0.002)
            else:
                assert row[column] == cell


@pytest.mark.parametrize("model", ["run", "run/model"])
def test_a_model_predicts_the_same(expected, model):
    segmenter = camoseg.load(model, precision="float32")
    assert segmenter.predict(photo(200)[0]).probs == pytest.approx(expected["probs"], abs=2e-3)
    assert str(segmenter.evidence) == expected["evidence"]


def test_a_finished_run_is_not_trained_again(expected):
    weights = Path("run/model/student.safetensors").read_bytes()
    segmenter = camoseg.train("images", LABELS, out="run", settings=expected["settings"]["run"])
    assert Path("run/model/student.safetensors").read_bytes() == weights
    assert str(segmenter.evidence) == expected["evidence"]


@pytest.mark.usefixtures("sighted_teacher")
def test_an_unfinished_run_goes_on_from_its_checkpoint(expected, monkeypatch):
    positions, restore = [], checkpoint.restore

    def noted(*arguments):
        positions.append(restore(*arguments))
        return positions[-1]

    monkeypatch.setattr(checkpoint, "restore", noted)
    options = {"network": torch.nn.Conv2d(3, 1, 1), "out": "unfinished-run"}
    segmenter = camoseg.train(
        "images", LABELS, settings=expected["settings"]["unfinished-run"], **options
    )
    assert positions[0] == (1, 20)
    pixels, mask = photo(200)
    assert (segmenter.predict(pixels).mask == mask).mean() > 0.98


@pytest.mark.usefixtures("sighted_teacher")
def test_a_label_folder_can_be_repeated(expected):
    before = rows(Path("labelled/labels.csv"))
    camoseg.label("images", "boxes.json", out="labelled", settings=expected["settings"]["labelled"])
    assert_has_rows(rows(Path("labelled/labels.csv")), before)


@pytest.mark.parametrize(
    "source",
    ["run", "labelled", "scored", "decisions.json", "drafts-coco", "drafts-yolo", "drafts-cvat"],
)
def test_outputs_are_read_as_the_same_labels(expected, source):
    found = samples("images", source)
    read = {name: [its.kind, mask_digest(its.mask() == OBJECT)] for name, its in found.items()}
    assert read == expected["labels"][source]


@pytest.mark.parametrize(("folder", "count"), [("run", 6), ("labelled", 2), ("found", 4)])
def test_outputs_can_be_reviewed_and_exported(folder, count):
    Path(folder, "report.html").unlink(missing_ok=True)
    assert 'id="gallery"' in camoseg.review(folder, open_browser=False).read_text("utf-8")
    exported = camoseg.export_labels(folder, out="again", format="coco", most_doubted=99)
    copies = [path for path in Path("again").rglob("*") if path.suffix in (".png", ".jpg")]
    assert (exported.images, len(copies)) == (count, count)


def test_predictions_score_the_same(expected):
    scores = camoseg.evaluate("scored", "truth")
    assert {name: scores[name] for name in expected["scores"]} == pytest.approx(expected["scores"])


@pytest.mark.parametrize("folder", ["found", "unfinished-found"])
def test_predict_does_only_what_is_left(folder):
    released, out = shutil.copytree("found", Path("released")), Path(folder)
    restamp(out)
    photos_done = {
        path: time for path, time in mask_times(out).items() if "d.mp4" not in path.parts
    }
    first_frame = out / "masks/d.mp4/000000.png"
    done = photos_done | {first_frame: first_frame.stat().st_mtime_ns}
    camoseg.predict("run", "survey", out=out, precision="float32")
    assert mask_times(out).items() >= done.items()
    for table in ("images.csv", "objects.csv"):
        assert_has_rows(rows(out / table), rows(released / table))
    for mask in mask_times(released):
        ours = Image.open(out / mask.relative_to(released))
        assert (np.asarray(ours) == np.asarray(Image.open(mask))).mean() > 0.999


def test_earlier_predictions_gain_their_measures_without_the_network(monkeypatch):
    restamp(out := Path("found"))
    monkeypatch.setattr(camoseg.Segmenter, "logits", None)
    camoseg.predict("run", "survey", out=out, precision="float32", pixel_size=2, format="coco")
    objects = rows(out / "objects.csv")
    assert all(float(row["length_mm"]) >= float(row["width_mm"]) >= 2 for row in objects)
    first = objects[0]
    numbers = np.asarray(Image.open((out / "instances" / first["image"]).with_suffix(".png")))
    assert (numbers == 1).sum() == int(first["area"])
    annotations = json.loads((out / "coco/annotations.json").read_text())["annotations"]
    assert len(annotations) == sum(not row["frame"] for row in objects)


def test_notes_in_an_earlier_table_are_kept():
    restamp(out := Path("found"))
    (out / "images.csv").write_text("my notes")
    camoseg.predict("run", "survey", out=out, precision="float32")
    assert (out / "images-kept-1.csv").read_text() == "my notes"


def test_earlier_predictions_take_a_new_threshold_without_the_network(monkeypatch):
    restamp(out := Path("found"))
    options = {"precision": "float32", "threshold": 0.9, "min_area": 9}
    camoseg.predict("run", "survey", out=(fresh := Path("fresh")), **options)
    before = rows(out / "objects.csv")
    monkeypatch.setattr(camoseg.Segmenter, "logits", None)
    camoseg.predict("run", "survey", out=out, **options)
    assert rows(out / "objects-kept-1.csv") == before
    for table, column in (("objects.csv", "area"), ("images.csv", "presence")):
        ours, wanted = ([float(row[column]) for row in rows(f / table)] for f in (out, fresh))
        assert ours == pytest.approx(wanted, rel=0.01)
    assert rows(out / "objects.csv")[0]["area"] != before[0]["area"]


def test_an_adapter_gives_the_same_answer(expected, cpu, cache):
    settings = TeacherSettings(model="sam", size=64, adapter="adapter.safetensors")
    teacher = Teacher(settings, cpu, cache)
    view = teacher.view(inspect_image(Path("images/010.png")))
    logits = teacher.segment(view, teacher.encodings[view], Prompt((9, 9, 50, 40))).logits
    assert np.abs(logits - expected["logits"]).max() < 0.01 * np.abs(expected["logits"]).max()
