"""Exports as editors give them: renamed, and zipped."""

import csv
import io
import json
import zipfile

import numpy as np
import pytest
from label_cases import BOX, CASES, DRAWN, OUTLINE, cvat, studio
from made import coco, messages, photos, rectangle, samples, save

from camoseg.storage import archives

HASH = "0123456789abcdef" * 2
YOLO_BOX = "0 0.625 0.5 0.25 0.5"
ORIGINAL = "pond (3).jpg"


@pytest.fixture
def images(tmp_path):
    return photos(tmp_path / "images", ORIGINAL, "pond 4.jpg")


@pytest.mark.parametrize(
    "stem",
    [
        "1a2b3c4d-pond_3",
        "9f8e7d6c__1a2b3c4d-pond_3",
        "9f8e7d6c__site%5Cpond%20%283%29",
        f"pond-3-_jpg.rf.{HASH}",
    ],
)
def test_renamed_labels_pair_with_the_originals(tmp_path, images, stem):
    path = f"..\\..\\label-studio\\media\\upload\\4\\{stem}.jpg"
    for name, content in {
        "a.json": coco({path: [{"bbox": [32, 12, 16, 24]}]}),
        f"labels/{stem}.txt": YOLO_BOX,
        f"masks/{stem}_mask.png": DRAWN,
    }.items():
        found = samples(images, save(tmp_path / name, content))
        assert [sample.marked().any() for sample in found.values()] == [True, False]


def test_original_labels_pair_with_renamed_images(tmp_path):
    images = photos(tmp_path / "images", f"pond-3-_jpg.rf.{HASH}.jpg")
    (sample,) = samples(images, save(tmp_path / "pond (3).txt", YOLO_BOX)).values()
    assert sample.kind == "box"


def test_renaming_never_guesses(tmp_path, images):
    for digit in "01":
        save(tmp_path / "copies" / f"pond-4_jpg.rf.{digit * 32}.txt", YOLO_BOX)
    assert "altered copies" in messages(images, tmp_path / "copies")[0]
    assert "matches none" in messages(images, save(tmp_path / "20240131-pond_4.txt", YOLO_BOX))[0]
    photos(images, "pond_4.jpg")
    assert "fits both" in messages(images, save(tmp_path / "1a2b3c4d-pond_4.txt", YOLO_BOX))[0]


def test_label_studios_short_exports(tmp_path, images):
    size = {"original_width": 64, "original_height": 48}
    regions = [
        {"points": [[x / 0.64, y / 0.48] for x, y in OUTLINE], "polygonlabels": ["frog"]} | size,
        {"x": 50, "y": 25, "width": 25, "height": 50, "rectanglelabels": ["leaf"]} | size,
    ]
    row = {"annotation_id": 5, "id": 1, "image": "/data/upload/4/1a2b3c4d-pond_3.jpg"}
    row |= {"lead_time": 2.5, "label": regions}
    csv.writer(text := io.StringIO()).writerows(
        [row, (row | {"label": json.dumps(regions)}).values()]
    )
    for name, content in (("min.json", [row]), ("a.csv", text.getvalue())):
        sample = samples(images, save(tmp_path / name, content))["pond (3)"]
        assert np.array_equal(sample.mask(), DRAWN)
        assert [(box.label, box.xyxy) for box in sample.boxes] == [("leaf", BOX)]


def test_label_studios_brush_files(tmp_path, images):
    leaf, brushes = rectangle(*BOX), tmp_path / "project" / "brushes"
    save(brushes / "task-7-annotation-2-by-1-tag-frog-0.png", ~DRAWN)
    save(brushes / "task-7-annotation-10-by-1-tag-frog-0.png", DRAWN)
    save(brushes / "task-7-annotation-10-by-1-tag-dead-leaf-0.png", leaf)
    assert "Export the project as JSON" in messages(images, brushes)[0]
    (task,) = studio(image="/data/upload/4/1a2b3c4d-pond_3.jpg")
    save(brushes.parent / "export.json", [task | {"id": 7}])
    assert np.array_equal(samples(images, brushes)["pond (3)"].mask(), DRAWN | leaf)
    assert np.array_equal(samples(images, brushes, classes="dead-leaf")["pond (3)"].mask(), leaf)


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("folder", ["", "job 7/", "job\\"])
def test_a_zipped_export(tmp_path, folder):
    images = photos(tmp_path / "images", "frog.png")
    members = {f"{folder}annotations.xml": CASES["cvat"][1], "__MACOSX/._annotations.xml": "x"}
    labels = zipped(tmp_path / "job.zip", members)
    members[f"{folder}images/frog.png"] = (images / "frog.png").read_bytes()
    both = zipped(tmp_path / "all.ZIP", members)
    for arguments in ([images, labels], [images, both], [both], [both, both], [both, labels]):
        (sample,) = samples(*arguments).values()
        assert np.array_equal(sample.mask(), DRAWN)


def test_a_new_download_of_the_same_name_is_read_afresh(tmp_path):
    images = photos(tmp_path / "images", "frog.png")
    for text, kind in ((CASES["cvat"][1], "click"), (cvat(""), "unlabelled")):
        assert samples(images, zipped(tmp_path / "job.zip", {"a.xml": text}))["frog"].kind == kind


def test_a_zip_file_writes_only_inside_its_own_folder(tmp_path, images, monkeypatch):
    monkeypatch.setenv("CAMOSEG_CACHE", str(tmp_path / "cache"))
    names = ["../../../../a.txt", str(tmp_path / "b.txt")]
    messages(images, zipped(tmp_path / "job.zip", dict.fromkeys(names, "")))
    assert all("job.zip" in file.parts for file in tmp_path.rglob("*.txt"))


@pytest.mark.parametrize("limit", ["MAX_ZIP_FILES", "MAX_ZIP_BYTES", "ZIP_BYTES_AT_ANY_RATIO"])
def test_too_large_a_zip_file_is_refused_unopened(tmp_path, images, monkeypatch, limit):
    monkeypatch.setenv("CAMOSEG_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(archives, limit, 1)
    file = zipped(tmp_path / "job.zip", {"a.txt": " " * 500_000, "b.txt": ""})
    (message,) = messages(images, file)
    assert "the limit of" in message
    assert not (tmp_path / "cache").exists()


def test_a_damaged_zip_file(tmp_path, images):
    content = zipped(tmp_path / "job.zip", {"cut.xml": CASES["cvat"][1]}).read_bytes()
    for damaged in (content[:-30], content[:60] + b"\xff" * 9 + content[69:]):
        (message,) = messages(images, save(tmp_path / "job.zip", damaged))
        assert f"{tmp_path / 'job.zip'}: is not a whole zip file" in message
