"""The manual names only what exists, and every setting."""

import pkgutil
import re
from pathlib import Path

import pytest

from camoseg.data.outputs import flatten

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
