import os

# Before numpy or torch loads: workers that each took every core would slow one another.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests import ONNX Runtime themselves

import shutil
from pathlib import Path

import pytest
import tiny_models
from hypothesis import HealthCheck, settings
from made import collection

import camoseg

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CAMOSEG_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("CAMOSEG_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        pytest.skip("the public data sets are absent; set CAMOSEG_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """A folder with `dino`, `wide-dino`, `sam` and `sam2`: tiny, with random weights."""
    return tiny_models.save_all(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="session")
def tiny(models):
    """Settings for a run of a few seconds."""
    return {
        "precision": "float32",
        "student.encoder": str(models / "dino"),
        "student.size": 56,
        "student.blocks": [2],
        "teacher.model": str(models / "sam2"),
        "teacher.size": 64,
        "fit.min_steps": 40,
        "fit.max_steps": 40,
        "fit.batch_size": 4,
        "fit.learning_rate": 0.01,
    }


@pytest.fixture(scope="session")
def tiny_fit(tiny):
    """`tiny` without the settings of the dino student, which other students refuse."""
    return {k: v for k, v in tiny.items() if k not in ("student.encoder", "student.blocks")}


@pytest.fixture
def cache(tmp_path):
    from camoseg.runtime.cache import Cache

    with Cache(tmp_path / "cache") as opened:
        yield opened


@pytest.fixture
def cpu():
    from camoseg.runtime.hardware import Hardware

    return Hardware.detect("cpu", "float32")


@pytest.fixture
def sighted_teacher(monkeypatch):
    from jobs import for_each, red_pixels

    from camoseg.teacher.teacher import Teacher

    monkeypatch.setattr(Teacher, "segment_each", for_each(red_pixels))


@pytest.fixture(scope="session")
def run(tmp_path_factory, tiny):
    """A trained model, beside its `collection`."""
    root = collection(tmp_path_factory.mktemp("trained"), 10, masks=range(10))
    camoseg.train(root / "images", root / "masks", out=root / "run", settings=tiny)
    return root / "run"


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium, which contacts nothing by itself."""
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium")
    offline = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=offline)
