"""The manual names only what exists, and its first examples run."""

import pkgutil
import re
from pathlib import Path

import jobs
import pytest
from made import collection, photo, rows, save

import camoseg
from camoseg.cli import app
from camoseg.compression.settings import usual_settings
from camoseg.recipes.auto.settings import PRESETS
from camoseg.settings import changed, with_values
from camoseg.storage.outputs import flatten

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.parametrize("page", ["st-sam.md", "fcl-cod.md"])
def test_each_equation_points_at_code(page):
    names = re.findall(r"`([a-z_.]+:\w+)`", (DOCS / page).read_text("utf-8"))
    assert len(names) > 10
    assert all(callable(pkgutil.resolve_name(f"camoseg.{name}")) for name in names)


@pytest.mark.parametrize("recipe", ["auto", "st-sam", "fcl-cod"])
def test_each_setting_is_described(recipe):
    pages = [DOCS / "training.md", *DOCS.glob(f"{recipe}.md")]
    described = set(re.findall(r"`([a-z_.]+)`", " ".join(p.read_text("utf-8") for p in pages)))
    presets = pkgutil.resolve_name(f"camoseg.recipes.{recipe.replace('-', '_')}:RECIPE").presets
    assert all(flatten(preset.model_dump()).keys() <= described for preset in presets.values())


def label_as_in_the_browser(count):
    with camoseg.Annotator("photos", out="labels") as annotator:
        for number, path in enumerate(sorted(Path("photos").iterdir())[:count]):
            (sheet := annotator.open(path)).paint(photo(number)[1] > 0)
            sheet.save()


def test_the_readmes_examples(tmp_path, tiny, sighted_teacher, monkeypatch):
    monkeypatch.setitem(PRESETS, "fast", changed(PRESETS["fast"], tiny))
    monkeypatch.setattr("webbrowser.open", (opened := []).append)
    monkeypatch.setattr("camoseg.api.annotate._wait_for_interrupt", lambda: None)
    monkeypatch.chdir(collection(tmp_path, 6, masks=range(3), boxes=[3]))
    (tmp_path / "images").rename("photos")
    for name in ("frog.jpg", "new-photos/a.jpg"):
        save(tmp_path / name, photo(50)[0])
    readme = (DOCS.parent / "README.md").read_text("utf-8")
    exec(re.search(r"(?s)```python\n(.*?)```", readme)[1], names := {})
    assert names["found"].mask.any()
    label_as_in_the_browser(3)
    for line in re.findall(r"(?m)^camoseg (\w+ .*--.*|review .*)$", readme):
        assert not app(line.split(), standalone_mode=False)
    assert (tmp_path / "found" / "masks" / "a.png").exists()
    assert opened[0].startswith("http://127.0.0.1:")
    assert opened[1:] == [(tmp_path / "run" / "report.html").as_uri()]


def test_the_guides_commands(tmp_path, tiny, sighted_teacher, monkeypatch):
    monkeypatch.setitem(PRESETS, "fast", changed(PRESETS["fast"], tiny))
    small = jobs.compress_settings(tiny) | {"fit.max_steps": 60}
    monkeypatch.setattr(
        "camoseg.api.compress.usual_settings", lambda its: with_values(usual_settings(its), small)
    )
    monkeypatch.setattr("webbrowser.open", lambda _: None)
    monkeypatch.setattr("camoseg.api.annotate._wait_for_interrupt", lambda: None)
    monkeypatch.chdir(collection(tmp_path, 28))
    (tmp_path / "images").rename("photos")
    save(tmp_path / "new-photos" / "a.jpg", photo(50)[0])
    label_as_in_the_browser(10)

    for line in re.findall(r"(?m)^camoseg (.*)$", (DOCS / "guide.md").read_text("utf-8")):
        assert not app(line.split(), standalone_mode=False), line
    assert [row["decision"] for row in rows(Path("inspected/images.csv"))] == ["fail"]
    assert float(rows(Path("cells/objects.csv"))[0]["area_mm2"]) > 0
    assert "too hopeful" in str(camoseg.load("small").operating_point(0.1))
    assert len(rows(Path("found/images.csv"))) == 1
    assert Path("traps/megadetector/detections.json").exists()
