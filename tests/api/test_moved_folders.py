"""An output folder still finds its images after either has moved."""

import json
import shutil
from pathlib import Path

import pytest
from made import photo, save

import camoseg
from camoseg.labels.index import INDEX, read_index


@pytest.fixture
def moved(run, tmp_path):
    return shutil.copytree(run, tmp_path / "archive/run")


def folders(out):
    return {Path(row.path).parent for row in read_index(out)}


def test_a_run_finds_its_images_whether_or_not_they_moved_with_it(run, moved):
    assert folders(moved) == {run.parent / "images"}
    save(moved.parent / "images/000.png", photo(77, (20, 20))[0])  # another project's photo
    assert folders(moved) == {run.parent / "images"}
    shutil.copytree(run.parent / "images", moved.parent / "images", dirs_exist_ok=True)
    assert folders(moved) == {moved.parent / "images"}


def test_the_report_of_a_moved_run_links_to_the_images(run, moved):
    page = camoseg.review(moved, open_browser=False)
    assert f"{run.parent.name}/images/000.png" in page.read_text("utf-8")
    written = page.stat().st_mtime_ns
    assert camoseg.review(moved, open_browser=False).stat().st_mtime_ns == written


def test_a_moved_folder_exports_its_images(run, tmp_path):
    camoseg.predict(run, run.parent / "images/000.png", out=tmp_path / "found")
    (tmp_path / "archive").mkdir()
    found = shutil.move(tmp_path / "found", tmp_path / "archive")
    camoseg.export_labels(found, out=tmp_path / "out", format="coco", most_doubted=1)
    assert (tmp_path / "out/images/000.png").is_file()


def test_suggest_knows_the_images_of_a_moved_run_that_recorded_no_place(run, moved):
    index = json.loads((moved / INDEX).read_text())
    del index["folder"]
    save(moved / INDEX, index)
    with pytest.raises(camoseg.CamosegError, match="Every image has a mask already"):
        camoseg.suggest(run.parent / "images", run=moved)
