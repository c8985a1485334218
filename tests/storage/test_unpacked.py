"""Zip files that were unpacked into the cache."""

import json
import shutil

import pytest
from filelock import FileLock
from made import photos, samples

import camoseg


@pytest.fixture
def zipped(tmp_path, monkeypatch):
    monkeypatch.setenv("CAMOSEG_CACHE", str(tmp_path / "cache"))

    def write(*names):
        shutil.rmtree(tmp_path / "card", ignore_errors=True)
        return shutil.make_archive(tmp_path / "card", "zip", photos(tmp_path / "card", *names))

    return write


def test_clearing_the_cache_deletes_them_unless_another_process_uses_them(zipped):
    archive = zipped("a.jpg")
    photo = samples(archive)["a"].image.path
    assert "Unpacked zip files" in camoseg.cache()
    with FileLock(photo.parents[1] / "other.lock"):
        camoseg.cache(clear=True)
    assert photo.exists()
    assert "Unpacked zip files" not in camoseg.cache(clear=True)
    assert not photo.exists()
    assert samples(archive)["a"].image.path == photo


def test_results_name_the_files_of_a_changed_zip_file_as_it_does(zipped, run, tmp_path):
    for names in (("a.jpg", "b.jpg"), ("a.jpg", "c.jpg")):
        camoseg.predict(run, zipped(*names), out=tmp_path / "out", format="megadetector")
    document = json.loads((tmp_path / "out/megadetector/detections.json").read_text())
    assert sorted(image["file"] for image in document["images"]) == ["a.jpg", "b.jpg", "c.jpg"]
