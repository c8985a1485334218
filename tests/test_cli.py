import json
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
from made import collection, photo, save

from camoseg.cli import main
from camoseg.cli.options import parse_assignments
from camoseg.recipes.auto.settings import AutoSettings
from camoseg.runs.commands import set_options
from camoseg.settings import changed
from camoseg.storage.limits import MIN_CONFIDENCE


@pytest.fixture
def camoseg(tmp_path, monkeypatch, capsys):
    """Run a command line among a few images; give its exit status or message, and its stdout."""
    monkeypatch.chdir(collection(tmp_path, 4, masks=range(4), boxes=[0]))

    def run(line, *more):
        monkeypatch.setattr(sys, "argv", ["camoseg", *line.split(), *more])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, capsys.readouterr().out

    return run


def test_train_predict_evaluate(camoseg, tiny, tmp_path):
    changes = [f"--set={key}={value}" for key, value in tiny.items()]
    status, printed = camoseg("train images --labels masks --out run --tensorboard", *changes)
    assert (status, "learned from 4 masks" in printed) == (0, True)
    assert camoseg("predict run/model images --out found")[0] == 0
    scores = json.loads(camoseg("evaluate found truth --json")[1])
    assert (scores["images"], scores["iou"] > 0.7) == (4, True)
    assert camoseg("label images --labels masks --out labelled")[1].startswith("4 masks")
    assert "| truth | 4 | 1.000 |" in camoseg("evaluate found truth truth --report both.html")[1]
    for folder, content in zip(("images", "masks"), photo(50), strict=True):
        save(tmp_path / "unseen" / folder / "a.png", content)
    assert camoseg("benchmark run unseen --format csv")[1].startswith("test_set,s_measure")
    assert camoseg("review found --no-browser")[1] == "found/report.html\n"
    assert "masks of 4 images" in camoseg("export found --format cvat --out drafts")[1]
    assert "holds 0 MB in 0 files" in camoseg("cache --clear")[1]
    assert b"loss/Learning" in next((tmp_path / "run" / "tensorboard").iterdir()).read_bytes()
    save(tmp_path / "images" / "broken.jpg", b"no")
    assert camoseg("predict run images --out more")[0] == 1


def test_label_options_reach_the_library(camoseg, monkeypatch):
    monkeypatch.setattr("camoseg.check", check := Mock())
    camoseg("check images --val-images a --val-images b --skip-empty")
    expected = {"val_images": [Path("a"), Path("b")], "skip_empty": True}
    assert check.call_args.kwargs == expected | {"unlabelled_is_empty": False}
    assert f"detections. Default: {MIN_CONFIDENCE}." in " ".join(camoseg("label --help")[1].split())


def test_check_fails_only_on_an_error(camoseg, tmp_path):
    save(tmp_path / "masks" / "other.png", (tmp_path / "masks" / "000.png").read_bytes())
    status, printed = camoseg("check images --labels masks --json")
    report = json.loads(printed)
    assert (status, report["images"], report["labels"]["mask"]) == (0, 4, 4)
    assert [set(problem) for problem in report["problems"]] == [{"severity", "file", "message"}]
    save(tmp_path / "images" / "[bold]broken.jpg", b"no")
    status, printed = camoseg("check images --labels masks")
    assert (status, "[bold]broken.jpg: is not a readable image" in printed) == (1, True)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train nowhere --out run", "nowhere: does not exist"),
        ("train images --labels masks --out images", "did not write"),
        ("train images --labels masks --out boxes.json/run", "boxes.json"),
        ("train images --labels masks --out run --recipe best", "Choose from: auto"),
        ("train images --labels masks --out run --preset slow", "Choose from: fast"),
        ("train images --labels masks --out run --set fit.epoch=1", "Did you mean fit.epochs?"),
        ("train images --labels masks --out run --set fit.epochs=many", "fit.epochs=many"),
        ("train images --labels masks --out run --set fit.epochs", "KEY=VALUE"),
        ("train images --labels masks --out run --config none.toml", "none.toml cannot be read"),
        ("train images --labels masks --out run --device tpu", "no device tpu"),
        ("label images --out out", "No image has a label"),
        ("predict images images --out out", "not a model"),
        ("predict run images --out out --threshold 50", "from 0 to 1"),
        ("export images --out a.onnx", "not a model"),
        ("export images --out masks", "add --format"),
        ("export images --out out --format coco", "not a folder that train"),
        ("review images", "not a folder that train"),
        ("train images --labels masks --out run --keep-masks 9", "Keep from 1 to 4"),
        ("evaluate nowhere truth", "nowhere: does not exist"),
    ],
)
def test_bad_input_gets_one_message(camoseg, line, message):
    status, printed = camoseg(line)
    assert (status.startswith("Error: "), printed) == (True, "")
    assert message in status


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.toml", "[fit]\nepochs = 2\nbatch_size = 3"),
        ("a.yaml", "fit: {epochs: 2, batch_size: 3}"),
    ],
)
def test_set_overrides_config_overrides_preset(tmp_path, name, text):
    changes = parse_assignments(["fit.epochs=1e1", "student.blocks=[9, 12]"])
    settings = changed(AutoSettings(), changes, save(tmp_path / name, text))
    assert (settings.fit.epochs, settings.fit.batch_size, settings.student.blocks) == (
        10,
        3,
        (9, 12),
    )


def test_reading_and_scoring_do_not_load_torch(tmp_path):
    code = (
        "import sys, camoseg, camoseg.cli; assert 'numpy' not in sys.modules;"
        "camoseg.check('images', 'masks'); camoseg.evaluate('masks', 'truth');"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], cwd=collection(tmp_path, 1, masks=[0]), check=True)


def test_ctrl_c_says_how_to_go_on(monkeypatch, capsys):
    monkeypatch.setattr("camoseg.demo", lambda *_, **__: signal.raise_signal(signal.SIGINT))
    monkeypatch.setattr(sys, "argv", ["camoseg", "demo"])
    with pytest.raises(SystemExit, match="130"):
        main()
    assert "Repeat the same command" in capsys.readouterr().err


def test_settings_written_into_a_command_are_read_back():
    changes = {"tiles.side": None, "student.blocks": (9, 12), "student.second_look": True}
    typed = parse_assignments(set_options(changes)[1::2])
    assert changed(AutoSettings(), typed) == changed(AutoSettings(), changes)
