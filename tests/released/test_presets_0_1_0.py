"""A run that release 0.1.0 began keeps that release's preset."""

import json
from pathlib import Path

import pytest

from camoseg.api.train import Method
from camoseg.storage.folder_lock import lock_folder

RECORDED = json.loads(Path(__file__).with_name("presets-0.1.0.json").read_text())


@pytest.mark.parametrize("name", RECORDED)
def test_the_same_command_may_continue_the_run(tmp_path, name):
    record = {"format": 1, "job": "train", "settings": RECORDED[name], "inputs": {}}
    (tmp_path / "camoseg.json").write_text(json.dumps(record))
    method = Method(*name.split(), None, {}, None)
    _, settings = method.resolve(tmp_path)
    with lock_folder(tmp_path, "train", method.record(settings), {}):
        assert settings.student.width == 64
    assert (method.resolve(tmp_path / "new")[1] == settings) == name.endswith("paper")


def test_accurate_keeps_its_large_encoder_in_a_run_that_began_with_it(tmp_path):
    settings = {"student": {"encoder": "facebook/dinov2-with-registers-large", "width": 64}}
    (tmp_path / "camoseg.json").write_text(json.dumps({"format": 1, "settings": settings}))
    method = Method("auto", "accurate", None, {}, None)
    begun, new = (method.resolve(out)[1].student for out in (tmp_path, tmp_path / "new"))
    assert (begun.encoder, begun.second_look) == (settings["student"]["encoder"], False)
    assert new.second_look
