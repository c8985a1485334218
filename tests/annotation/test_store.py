"""The folder of labels: what reads it, and what it survives."""

import json
import shutil

import numpy as np
import pytest
from made import exif, messages, photo, rectangle, samples, save
from PIL import Image

import camoseg
from camoseg.annotation.store import Conflict
from camoseg.labels.masks import IGNORE

FIRST, SECOND, UNCLEAR = rectangle(2, 2, 20, 20), rectangle(20, 2, 40, 20), rectangle(0, 40, 64, 48)


def draw(annotator, name="000.png"):
    """Two touching objects of one class, one of another, and an area to ignore."""
    sheet = annotator.open(name)
    sheet.paint(FIRST, class_name="frog")
    sheet.paint(SECOND, class_name="frog")
    sheet.paint(rectangle(50, 22, 60, 36), class_name="leaf")
    sheet.ignore(UNCLEAR)
    sheet.save()
    return sheet


def assert_drawn(sample):
    objects = sample.objects()
    assert objects.classes == ("frog", "frog", "leaf")
    assert ((objects.numbers == 2) == SECOND).all()
    assert ((sample.mask() == IGNORE) == UNCLEAR).all()


@pytest.fixture
def labels(sitting, tmp_path):
    with sitting() as annotator:
        draw(annotator)
        empty, unfinished = annotator.open("001.png"), annotator.open("002.png")
        empty.ignore(UNCLEAR)
        empty.save_empty()
        unfinished.paint(FIRST, class_name="frog")
        unfinished.save_draft()
        annotator.open("003.png").skip()
    return tmp_path / "labels"


def test_labels_reads_objects_classes_and_blanks(labels, images):
    read = samples(images, labels)
    assert [s.kind for s in read.values()] == ["mask", "empty", "unlabelled", "unlabelled"]
    assert_drawn(read["000"])
    assert (read["001"].mask() == IGNORE).any()
    assert not messages(images, labels, severity="warning")
    assert samples(images, labels, classes="leaf")["000"].objects().classes == ("leaf",)


@pytest.mark.parametrize("kind", ["coco", "cvat", "yolo", "label-studio"])
def test_export_converts_every_saved_label(labels, images, tmp_path, kind):
    assert camoseg.export_labels(labels, out=tmp_path / "out", format=kind).images == 2
    sample = samples(images, tmp_path / "out")["000"]
    assert (sample.kind, sample.classes) == ("mask", {"frog", "leaf"})
    if kind in ("coco", "cvat"):
        assert_drawn(sample)


def test_an_exported_proposal_stays_a_models_mask(sitting, images, tmp_path):
    with sitting() as annotator:
        sheet = annotator.open("000.png")
        sheet.paint(photo(0)[1])
        sheet.save()
        sheet = annotator.open("001.png")
        sheet.propose()
        sheet.save()
    camoseg.export_labels(tmp_path / "labels", out=tmp_path / "out", format="coco")
    read = samples(images, tmp_path / "out")
    assert (read["000"].kind, read["001"].kind) == ("mask", "model")


def test_the_folder_is_a_truth_to_score_against(labels, images, tmp_path):
    for name, sample in samples(images, labels).items():
        save(tmp_path / "found" / f"{name}.png", sample.mask() == 1)
    assert camoseg.evaluate(tmp_path / "found", labels).iou == pytest.approx(1)
    with pytest.raises(camoseg.CamosegError, match="is not a folder that train"):
        camoseg.review(labels)


def test_the_labels_and_the_photos_may_each_move(labels, images, sitting, tmp_path):
    labels = shutil.move(labels, tmp_path / "elsewhere" / "work")
    shutil.move(images, photos := tmp_path / "2024" / "site")
    assert_drawn(samples(photos, labels)["000"])
    (photos / "001.png").rename(photos / "renamed.png")
    with sitting(photos.parent, out=labels) as annotator:
        statuses = {name: annotator.status(n) for n, name in enumerate(annotator.names)}
        assert (annotator.next().mask == FIRST).all()
    assert statuses == {
        "site/000.png": "drawn",
        "site/002.png": "unfinished",
        "site/003.png": "skipped",
        "site/renamed.png": "empty",
    }
    assert samples(photos, labels)["renamed"].kind == "empty"


def test_a_label_belongs_to_the_photo_and_not_to_its_name(labels, images, sitting, tmp_path):
    save(images / "000.png", photo(0)[0], exif=exif(1))  # tagged, with the same pixels
    save(images / "001.png", photo(50)[0])  # the camera has reused the name
    assert "was drawn on another photo" in messages(images, labels, severity="warning")[0]
    assert [s.kind for s in samples(images, labels).values()][:2] == ["mask", "unlabelled"]
    with sitting() as annotator:
        assert [annotator.status(0), annotator.status(1)] == ["drawn", "open"]
        draw(annotator, "001.png")
    assert_drawn(samples(images, labels)["001"])
    save(tmp_path / "old" / "001.png", photo(1)[0])
    with sitting(tmp_path / "old") as annotator:
        assert annotator.status(0) == "empty"


def test_export_leaves_out_a_label_whose_photo_was_replaced(labels, images, tmp_path, capsys):
    save(images / "000.png", photo(50)[0])
    save(images / "001.png", photo(1)[0], exif=exif(1))  # only tagged
    assert camoseg.export_labels(labels, out=tmp_path / "out", format="yolo").images == 1
    assert "was drawn on another photo" in capsys.readouterr().err
    assert samples(images, tmp_path / "out")["000"].kind == "unlabelled"


def test_a_photo_that_is_turned_while_open_does_not_take_the_label(sitting, images):
    with sitting() as annotator:
        turned, tagged = annotator.open("000.png"), annotator.open("001.png")
        save(images / "000.png", np.rot90(photo(0)[0], 2))
        save(images / "001.png", photo(1)[0], exif=exif(1))
        tagged.save_empty()
        turned.paint(FIRST)
        with pytest.raises(camoseg.CamosegError, match="has changed since it was opened"):
            turned.save()
    with sitting() as annotator:
        assert [annotator.status(0), annotator.status(1)] == ["open", "empty"]


def test_a_turned_photo_is_labelled_upright(sitting, images, tmp_path):
    save(images / "side.jpg", np.rot90(photo(9)[0]), exif=exif(6))
    with sitting() as annotator:
        draw(annotator, "side.jpg")
    assert_drawn(samples(images, tmp_path / "labels")["side"])


def test_pages_deep_images_and_odd_names_keep_their_labels(sitting, tmp_path):
    first, *others = (Image.fromarray(photo(seed)[0]) for seed in range(3))
    save(tmp_path / "odd" / "dive.tif", first, save_all=True, append_images=others)
    save(tmp_path / "odd" / "deep.png", photo(4)[0][..., 0].astype(np.uint16) * 16)
    save(tmp_path / "odd" / "데이터" / f"=1+1 é{'x' * 230}.v2.PNG", photo(5)[0])
    with sitting(tmp_path / "odd") as annotator:
        for name in annotator.names[::2]:
            draw(annotator, name)
    (tmp_path / "odd").rename(tmp_path / "moved")
    with sitting(tmp_path / "moved") as annotator:
        assert [annotator.status(n) == "drawn" for n in range(5)] == [True, False] * 2 + [True]
    read = samples(tmp_path / "moved", tmp_path / "labels").values()
    assert [sample.is_true for sample in read] == [True, False] * 2 + [True]


def test_a_stale_sheet_cannot_overwrite_and_a_replaced_label_is_kept(sitting, tmp_path):
    with sitting() as annotator:
        stale = annotator.open("000.png")
        draw(annotator)
        with pytest.raises(Conflict):
            stale.save_empty()
        annotator.open("000.png").save_empty()
    (earlier,) = (tmp_path / "labels" / ".earlier").iterdir()
    assert len(json.loads(earlier.read_bytes())["label"]["objects"]) == 3


def test_a_folder_that_moves_during_a_sitting_is_not_made_anew(sitting, tmp_path):
    with sitting() as annotator:
        (tmp_path / "labels").rename(tmp_path / "moved")
        with pytest.raises(camoseg.CamosegError, match="has moved"):
            draw(annotator)
    assert not (tmp_path / "labels").exists()


def test_refusals_at_the_start(labels, images, sitting, run):
    with sitting(), pytest.raises(camoseg.CamosegError, match="Another camoseg is writing"):
        sitting()
    for options, message in [
        ({"out": images}, "holds files that camoseg did not write"),
        ({"out": run}, "`camoseg train` wrote it"),
        ({"run": images}, "is not a folder that train"),
        ({"settings": {"teacher.sise": 64}}, "Did you mean teacher.size"),
    ]:
        with pytest.raises(camoseg.CamosegError, match=message):
            sitting(**options)
    record = next((labels / "records").glob("000*"))
    save(record, json.loads(record.read_bytes()) | {"camoseg_labels": 2})
    assert "later release" in messages(images, labels)[0]
    with pytest.raises(camoseg.CamosegError, match=f"{record.name}: is from a later release"):
        sitting()
