"""The commands that a run offers are run here as they were printed."""

import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from made import collection, rows, samples, save

import camoseg
from camoseg.cli import main
from camoseg.runs import pace
from camoseg.runs.commands import command_line
from camoseg.runs.console import describe_run
from camoseg.storage.folder_lock import read_record


def commands(text):
    return [shlex.split(line) for line in text.splitlines() if line.startswith("  camoseg ")]


@pytest.fixture
def shell(monkeypatch):
    def run(words):
        monkeypatch.setattr(sys, "argv", words)
        with pytest.raises(SystemExit) as exit_info:
            main()
        assert not exit_info.value.code

    return run


def test_too_few_labels_lead_to_labelling_and_training_again(
    tmp_path, tiny, sighted_teacher, monkeypatch, shell
):
    monkeypatch.chdir(tmp_path)
    photos = collection(Path("Jo's $photos"), 5, masks=range(2))  # the masks are found inside
    shutil.rmtree(photos / "truth")
    blanks = (save(Path(f"good/{n}.png"), np.full((48, 64, 3), n, np.uint8)) for n in range(9))
    said = []
    camoseg.train(photos, out="run-1", empty=blanks, seed=3, settings=tiny, show=said.append)
    assert said[0].startswith("Too early to tell")
    assert tiny["teacher.model"] not in Path("run-1/report.html").read_text("utf-8")
    annotate, again = commands(said[0])
    given = [str(photos), "--labels", str(photos)]
    assert annotate == ["camoseg", "annotate", *given, "--run", "run-1", "--out", "run-1-labels"]

    def label_one(*arguments, port, open_browser, **options):
        with camoseg.Annotator(*arguments, **options) as annotator:
            annotator.open("images/004.png").save_empty()

    monkeypatch.setattr(camoseg, "annotate", label_one)
    shell(annotate)
    shell(again)
    assert again[-2:] == ["--out", "run-2"]
    assert read_record(Path("run-2"))["settings"] == read_record(Path("run-1"))["settings"]
    sources = [row["source"] for row in rows(Path("run-2/labels/labels.csv"))]
    assert (sources.count("mask"), sources.count("empty")) == (2, 10)
    annotate_again, _ = commands(describe_run(Path("run-2")))
    assert annotate_again[2:] == [*given, "--run", "run-2", "--out", "run-1-labels"]


def test_a_good_model_leads_to_predicting_and_a_slow_one_to_compressing(
    run, tmp_path, monkeypatch, shell
):
    monkeypatch.chdir(shutil.copytree(run.parent, tmp_path / "moved"))
    said = describe_run(Path("run"))
    assert said.startswith("A good model")
    (predict,) = commands(said)
    assert predict == ["camoseg", "predict", "run", "images", "--out", "run-found"]
    shell(predict)
    slow = describe_run(Path("run"), seconds_per_image=1.5)
    assert "1.5 s an image here, or 25 min for 1,000" in slow
    assert slow.endswith("camoseg compress run --out run-small")


def test_a_run_that_moved_alone_still_names_its_images(run, tmp_path):
    (predict,) = commands(describe_run(shutil.copytree(run, tmp_path / "archive/run")))
    assert Path(predict[3]) == run.parent / "images"


def test_only_a_large_model_is_timed(run, monkeypatch):
    model, images = camoseg.load(run), list(samples(run.parent / "images").values())
    assert pace.seconds_per_image(model, images) == 0
    monkeypatch.setattr(pace, "_SMALL_BYTES", 0)
    assert pace.seconds_per_image(model, images) > 0


def test_paths_stay_paths():
    home = Path("/home/jo")
    words = ["predict", home / "-run", home / "a b; c", Path("/data/x")]
    assert command_line(words, home) == "camoseg predict ./-run 'a b; c' ../../data/x"
    assert command_line(words, home, may_climb=False).endswith(" /data/x")
