"""A setting that the user gives must have an effect."""

import json
import shutil
from pkgutil import resolve_name

import pytest
from made import save

import camoseg
from camoseg.settings import changed

PYRAMID = {"student.network": "pyramid"}


def choose(recipe, changes, config=None):
    presets = resolve_name(f"camoseg.recipes.{recipe}:RECIPE").presets
    return changed(next(iter(presets.values())), changes, config)


@pytest.mark.parametrize(
    ("recipe", "changes", "message"),
    [
        ("auto", {"fit.augmentation": "strong"}, "fit.augmentation .* can only be flipped"),
        ("auto", {"fit": {"encoder_rate_share": 0.1}}, "encoder_rate_share .* is frozen"),
        ("auto", {"student.pretrained": False}, "student.pretrained .*network is dino"),
        ("auto", PYRAMID | {"student.blocks": [3]}, "student.blocks .*network is pyramid"),
        ("auto", PYRAMID | {"empty.check": True}, "empty.check .* presence head"),
        ("auto", {"student.network": "own", "student.encoder": "a"}, "student.encoder .* own"),
        ("st_sam", {"student.attention": ["gates"]}, "student.attention .*network is st-sam"),
        ("st_sam", PYRAMID | {"loss.edge_weight": 1}, "edge_weight .* predicts no edges"),
        ("fcl_cod", {"student.pretrained": False, "fit.encoder_rate_share": 0.1}, "is false"),
    ],
)
def test_an_ignored_setting_is_refused_with_the_cause(tmp_path, recipe, changes, message):
    for given, config in ((changes, None), (None, save(tmp_path / "config.json", changes))):
        with pytest.raises(camoseg.CamosegError, match=f"{message}.*Remove it"):
            choose(recipe, given, config)


@pytest.mark.parametrize(
    ("recipe", "changes", "augmentation"),
    [
        ("auto", {"fit.augmentation": "flip"}, "flip"),
        ("auto", PYRAMID | {"fit.augmentation": "strong", "empty.check": False}, "strong"),
        ("st_sam", {"student.network": "dino"}, "strong"),  # the preset's, not the user's
    ],
)
def test_other_settings_are_accepted(recipe, changes, augmentation):
    assert choose(recipe, changes).fit.augmentation == augmentation


def test_a_run_that_recorded_an_ignored_setting_continues_without_it(run, tiny, tmp_path):
    out = shutil.copytree(run, tmp_path / "run")
    record = json.loads((out / "camoseg.json").read_text())
    record["settings"]["fit"]["augmentation"] = "strong"
    save(out / "camoseg.json", record)
    inputs = run.parent / "images", run.parent / "masks"
    with pytest.raises(camoseg.CamosegError, match=r"fit\.augmentation has no effect"):
        camoseg.train(*inputs, out=out, settings=tiny | {"fit.augmentation": "strong"})
    assert camoseg.train(*inputs, out=out, settings=tiny).evidence == camoseg.load(run).evidence
