"""What camoseg writes must mean the same when it is given back as labels."""

import json
import shutil

import numpy as np
import pytest
from made import coco, messages, photos, rectangle, samples, save
from PIL import Image

import camoseg
from camoseg.labels.index import INDEX, Indexed, read_index, write_index
from camoseg.labels.masks import IGNORE, OBJECT, is_edited, write_mask

FROG, UNSURE = rectangle(10, 10, 30, 30), rectangle(40, 5, 60, 25)
FROG_BOX, MISSED_BOX = {"bbox": [10, 10, 20, 20]}, {"bbox": [40, 30, 15, 15]}
MISSED = rectangle(40, 30, 55, 45)
UNSURE_BOX = {"bbox": [40, 5, 20, 20], "category_id": 2}
FORMATS = ["png", "coco", "yolo", "cvat", "label-studio"]


def with_ignore_class(annotations):
    document = coco(annotations)
    document["categories"][1]["name"] = "__ignore__"
    return document


@pytest.fixture
def images(tmp_path):
    """Three photos in which the sighted teacher sees only FROG."""
    for seed, name in enumerate("abc"):
        pixels = np.random.default_rng(seed).integers(0, 100, (48, 64, 3), np.uint8)
        pixels[FROG] = 255
        save(tmp_path / "images" / f"{name}.png", pixels)
    return tmp_path / "images"


@pytest.fixture
def label(images, tmp_path, tiny, sighted_teacher):
    def run(annotations, kind="png"):
        labels = save(tmp_path / "given.json", with_ignore_class(annotations))
        settings = {key: value for key, value in tiny.items() if key.startswith("teacher")}
        camoseg.label(images, labels, out=tmp_path / "out", format=kind, settings=settings)
        return tmp_path / "out"

    return run


def kinds(*arguments, **options):
    return [sample.kind for _, sample in sorted(samples(*arguments, **options).items())]


def save_again(path, mode="L"):
    with Image.open(path) as image:
        pixels = np.asarray(image)
    plain = Image.fromarray(pixels)
    special = {"optimised": plain.quantize(2), "I;16": pixels.astype(np.uint16) * 257}
    save(path, special[mode] if mode in special else plain.convert(mode))


def as_index_format_1(out):
    rows = json.loads((out / INDEX).read_text())["images"]
    rows = [{key: value for key, value in row.items() if key != "note"} for row in rows]
    save(out / INDEX, {"format": 1, "images": rows})


FAILING = {"a.png": [FROG_BOX], "b.png": [MISSED_BOX], "c.png": [FROG_BOX, MISSED_BOX]}


@pytest.mark.parametrize("kind", FORMATS)
def test_an_object_that_the_teacher_missed_is_not_background(images, label, tmp_path, kind):
    out = label(FAILING, kind)
    assert kinds(images, out) == ["model", "unlabelled", "model"]
    assert (samples(images, out)["c"].mask()[MISSED] == IGNORE).mean() > 0.95
    assert kinds(images, [tmp_path / "given.json", out]) == ["model", "box", "box"]
    as_index_format_1(out)
    assert kinds(images, out) == ["model", "unlabelled", "model"]


def test_a_failed_mask_is_known_when_copied_exported_or_saved_again(images, label, tmp_path):
    out = label(FAILING)
    camoseg.export_labels(out, out=tmp_path / "drafts", format="coco")
    copy = shutil.copytree(out / "masks", tmp_path / "copy")
    for mask in (out / "masks").iterdir():
        save_again(mask)
    for labels in (copy, tmp_path / "drafts", out):
        assert kinds(images, labels) == ["model", "unlabelled", "model"]
    assert kinds(images, out, unlabelled_is_empty=True) == ["model", "unlabelled", "model"]
    assert "failed to draw" in messages(images, out, severity="warning")[0]
    save(out / "masks/c.png", FROG | UNSURE)
    assert kinds(images, out)[2] == "mask"


@pytest.fixture
def found(tmp_path):
    photos(tmp_path / "images", "deep/a.png")
    save(tmp_path / "found/camoseg.json", {})
    write_mask(tmp_path / "found/masks/deep/a.png", FROG)
    row = Indexed("deep/a", "deep/a.png", str(tmp_path / "images/deep/a.png"), "model", 0.1)
    write_index(tmp_path / "found", [row])
    return tmp_path / "found"


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "I;16", "optimised"])
def test_a_prediction_saved_again_is_still_a_models(found, tmp_path, mode):
    save_again(mask := found / "masks/deep/a.png", mode)
    write_index(found, read_index(found))  # as a repeated command does
    assert not is_edited(mask)
    for labels in (found, mask.parent, mask):
        assert kinds(tmp_path / "images", labels) == ["model"]
    camoseg.export_labels(found, out=tmp_path / "drafts", format="coco")
    assert kinds(tmp_path / "images", tmp_path / "drafts") == ["model"]


def test_one_changed_pixel_makes_a_prediction_a_persons(found, tmp_path):
    mask = save(found / "masks/deep/a.png", FROG | rectangle(0, 0, 1, 1))
    write_index(found, read_index(found))
    assert is_edited(mask)
    assert kinds(tmp_path / "images", found) == ["mask"]


def test_an_index_without_notes_opens(found, tmp_path):
    as_index_format_1(found)
    assert kinds(tmp_path / "images", found) == ["model"]
    write_index(found, read_index(found))  # which copies the notes from the masks
    save_again(found / "masks/deep/a.png")
    assert kinds(tmp_path / "images", found) == ["model"]


def ignore_box_files(with_frog):
    boxes = [("__ignore__", 40, 5, 60, 25), ("frog", 10, 10, 30, 30)][: 1 + with_frog]
    cvat = '<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'
    voc = (
        "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin>"
        "<xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
    )
    shapes = [
        {"label": name, "shape_type": "rectangle", "points": [corners[:2], corners[2:]]}
        for name, *corners in boxes
    ]
    outline = {"segmentation": [[40, 5, 60, 5, 60, 25, 40, 25]], "category_id": 2}
    return {
        "coco.json": with_ignore_class({"a.png": [UNSURE_BOX, FROG_BOX][: 1 + with_frog]}),
        "polygon.json": with_ignore_class({"a.png": [outline, FROG_BOX][: 1 + with_frog]}),
        "a.json": {"imagePath": "a.png", "shapes": shapes},
        "cvat.xml": '<annotations><image name="a.png" width="64" height="48">'
        f"{''.join(cvat.format(*box) for box in boxes)}</image></annotations>",
        "a.xml": "<annotation><filename>a.png</filename>"
        f"{''.join(voc.format(*box) for box in boxes)}</annotation>",
    }


@pytest.mark.parametrize("name", ignore_box_files(True))
@pytest.mark.parametrize(("with_frog", "kind"), [(True, "box"), (False, "unlabelled")])
def test_an_ignored_box_is_ignored_and_is_no_object(images, tmp_path, name, with_frog, kind):
    sample = samples(images, save(tmp_path / name, ignore_box_files(with_frog)[name]))["a"]
    assert (sample.kind, len(sample.boxes)) == (kind, with_frog)
    assert (sample.mask() == IGNORE)[UNSURE].all()
    assert (sample.mask() == IGNORE).sum() <= 21 * 21  # Pascal VOC's sides are inclusive


@pytest.mark.parametrize("kind", FORMATS)
def test_label_keeps_ignored_areas(images, label, kind):
    drawn = {"segmentation": [[10, 10, 30, 10, 30, 30, 10, 30]]}
    out = label({"a.png": [FROG_BOX, UNSURE_BOX], "b.png": [drawn, UNSURE_BOX]}, kind)
    for _ in ("as written", "saved again"):
        back = samples(images, out)
        assert (back["a"].kind, back["b"].kind) == ("model", "mask")
        for name in "ab":
            assert ((back[name].mask() == IGNORE) != UNSURE).sum() <= 8 * (kind == "yolo")
        for mask in out.glob("masks/*"):
            save_again(mask)


def test_the_teacher_does_not_draw_over_an_ignored_area(images, label):
    out = label({"a.png": [FROG_BOX, {"bbox": [25, 10, 20, 20], "category_id": 2}]})
    assert np.array_equal(samples(images, out)["a"].mask() == OBJECT, rectangle(10, 10, 25, 30))


def test_a_runs_labels_keep_ignored_areas_and_failures(images, tmp_path, tiny, sighted_teacher):
    given = {"a.png": [FROG_BOX, UNSURE_BOX], "b.png": [UNSURE_BOX], "c.png": FAILING["c.png"]}
    labels = save(tmp_path / "given.json", with_ignore_class(given))
    quick = tiny | {"fit.min_steps": 2, "fit.max_steps": 2}
    camoseg.train(images, labels, out=tmp_path / "run", settings=quick)
    back = samples(images, tmp_path / "run/labels")
    assert (back["a"].kind, back["c"].kind) == ("model", "model")
    assert (back["c"].mask()[MISSED] == IGNORE).all()
    assert np.array_equal(back["a"].mask() == IGNORE, UNSURE)
    camoseg.export_labels(tmp_path / "run", out=tmp_path / "drafts", format="cvat")
    assert np.array_equal(samples(images, tmp_path / "drafts")["a"].mask() == IGNORE, UNSURE)
