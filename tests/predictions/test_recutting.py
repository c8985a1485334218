"""A new threshold, least area or miss rate, applied to a folder's stored results."""

import shutil
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from colour_model import colour_model, tile
from hypothesis import given
from hypothesis import strategies as st
from made import rows, save
from PIL import Image

import camoseg
from camoseg.evaluation.evidence import HeldOutPresence
from camoseg.evaluation.metrics import to_levels
from camoseg.evaluation.operating_point import OperatingPoint
from camoseg.evaluation.scores import auroc
from camoseg.inference.cut import Cut
from camoseg.inference.packing import LOWEST_THRESHOLD, pack, rounded, unpack
from camoseg.inference.prediction import to_prediction
from camoseg.inference.presence import Calibration
from camoseg.inference.separation import ObjectRules
from camoseg.networks.layers import resize
from camoseg.predictions import files

FADES = {"a": 1, "b": 0.6, "c": 0.45, "d": 0.2}  # the model marks a and b, and nearly marks c


@pytest.fixture
def model(tmp_path, monkeypatch):
    """Beside `in`, which holds ever fainter tiles, and a video of them."""
    monkeypatch.chdir(tmp_path)
    pictures = [(tile() * fade).astype(np.uint8) for fade in FADES.values()]
    for name, pixels in zip(FADES, pictures, strict=True):
        save(Path(f"in/{name}.png"), pixels)
    with av.open("in/v.mp4", "w") as container:
        stream = container.add_stream("h264", 10, width=64, height=64)
        for pixels in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    return colour_model(tmp_path / "model")


def contents(out):
    """All but the records, which name their folder."""
    paths = (p for p in Path(out).rglob("[!.]*") if p.is_file() and p.name[:7] != "camoseg")
    return {path.relative_to(out).as_posix(): path.read_bytes() for path in paths}


def column(out, name):
    return [row[name] for row in rows(Path(out, "images.csv")) if not row["frame"]]


@given(
    st.integers(0, 999),
    st.floats(-30, 5),
    st.floats(LOWEST_THRESHOLD, 1),
    st.sampled_from([None, 0]),
    st.sampled_from([(9, 70), (90, 120)]),
)
def test_packed_logits_give_the_same_objects(seed, shift, threshold, least_presence, size_hw):
    coarse = torch.randn(1, 4, 5, 5, generator=torch.Generator().manual_seed(seed))
    logits = resize(8 * coarse, (32, 32)) + torch.tensor([shift, 0, 0, 0])[:, None, None]
    rules = ObjectRules(class_names=("a", "b"), has_cores=True, core_level=0.5, splits_classes=True)
    rest = size_hw, rules, None, Cut(threshold, 0, least_presence), None, 0.5
    fresh = to_prediction(rounded(logits), *rest)
    again = to_prediction(unpack(pack(logits, float(fresh.probs.max()))), *rest)
    assert np.array_equal(to_levels(fresh.probs), to_levels(again.probs))
    for name in ("instances", "class_ids", "scores"):
        assert np.array_equal(getattr(fresh, name), getattr(again, name))


@pytest.mark.parametrize("outputs", [{"overlays": True, "format": "coco"}, {"masks": False}])
def test_new_settings_give_a_fresh_runs_files_without_the_network(model, monkeypatch, outputs):
    cuts = [{"threshold": 0.3}, {"threshold": 0.9, "min_area": 150}, {}]
    for number, cut in enumerate(cuts):
        camoseg.predict(model, "in", out=f"fresh-{number}", **cut, **outputs)
    camoseg.predict(model, "in", out="out", **outputs)
    monkeypatch.setattr(camoseg.Segmenter, "logits", None)
    for number, cut in enumerate(cuts):
        camoseg.predict(model, "in", out="out", masks=False, **cut)
        assert (
            contents("out") == contents(f"fresh-{number}") != contents(f"fresh-{(number + 1) % 3}")
        )


def test_a_threshold_under_what_is_stored_runs_the_network(model):
    camoseg.predict(model, "in", out="out")
    for out in ("out", "fresh"):
        camoseg.predict(model, "in", out=out, threshold=0)
    assert contents("out") == contents("fresh")


def test_results_of_absent_sources_are_updated_too(model):
    camoseg.predict(model, "in", out="fresh", threshold=0.3)
    camoseg.predict(model, "in", out="out", overlays=True)
    for name in ("c.png", "v.mp4"):
        Path("in", name).unlink()
    camoseg.predict(model, "in", out="out", threshold=0.3)
    assert contents("out").keys() - contents("fresh") == {f"overlays/{n}.jpg" for n in "abd"}
    assert contents("out").items() > contents("fresh").items()


@pytest.mark.parametrize("then", [0.3, 0.5])
def test_a_stopped_change_can_be_finished_or_taken_back(model, monkeypatch, then):
    camoseg.predict(model, "in", out="fresh", threshold=then, overlays=True)
    camoseg.predict(model, "in", out="out", overlays=True)
    write = files.write_mask

    def stopping(path, mask):
        write(path, mask)
        if path.stem == "c":
            raise KeyboardInterrupt

    monkeypatch.setattr(files, "write_mask", stopping)
    with pytest.raises(KeyboardInterrupt):
        camoseg.predict(model, "in", out="out", threshold=0.3)
    monkeypatch.setattr(files, "write_mask", write)
    assert not Path("out/images.csv").exists()
    monkeypatch.setattr(camoseg.Segmenter, "logits", None)
    camoseg.predict(model, "in", out="out", threshold=then)
    assert contents("out") == contents("fresh")


def test_what_a_person_edited_is_kept(model):
    camoseg.predict(model, "in", out="out")
    save(Path("out/masks/a.png"), tile(pit=False)[..., 0] > 0)
    with Image.open("out/classes/b.png") as picture:
        picture.paste(2, (4, 4, 24, 14))
        picture.save("out/classes/b.png")
    Path("out/images.csv").write_text("my notes")
    before = contents("out")
    camoseg.predict(model, "in", out="out", threshold=1)
    after = contents("out")
    for name in (f"{kind}/{n}.png" for kind in ("masks", "instances", "classes") for n in "ab"):
        assert after[name] == before[name]
    assert after.keys() - before == {"images-kept-1.csv"}
    assert after["images-kept-1.csv"] == b"my notes"
    assert set(column("out", "status")) == {"empty"}


def test_an_edited_mask_does_not_pass_to_another_photo_of_its_name(model, capsys):
    camoseg.predict(model, "in", out="out")
    for number, other in enumerate("bc", 1):
        edited = save(Path("out/masks/a.png"), np.eye(64, k=number, dtype=bool)).read_bytes()
        shutil.copy(f"in/{other}.png", "in/a.png")
        camoseg.predict(model, "in", out="out")
        assert Path(f"out/kept-{number}/masks/a.png").read_bytes() == edited
        assert Path("out/masks/a.png").read_bytes() == Path(f"out/masks/{other}.png").read_bytes()
        assert "results of 1 changed file" in capsys.readouterr().err


def test_a_reused_card_loses_no_results(model):
    camoseg.predict(model, "in", out="out")
    before = {name: Path("out", name).read_bytes() for name in ("images.csv", "masks/a.png")}
    shutil.copy("in/b.png", "in/a.png")
    camoseg.predict(model, "in", out="out")
    assert {name: Path("out/kept-1", name).read_bytes() for name in before} == before


def test_a_miss_rate_decides_by_presence(model, monkeypatch):
    Path("in/v.mp4").unlink()
    save(Path("in/e.png"), b"broken")
    camoseg.predict(model, "in", out="out")
    a, b, c, d = map(float, column("out", "presence")[:4])
    assert a > b > 0.5 > c > d > 0
    assert c == model.predict("in/c.png").presence
    assert "decision" not in rows(Path("out/images.csv"))[0]
    with pytest.raises(camoseg.CamosegError, match="19 or more labelled"):
        camoseg.predict(model, "in", out="out", miss_rate=0.05)

    model.calibration = Calibration(held_out=HeldOutPresence((c, *[a] * 18), (d, d, d, b)))
    assert model.predict("in/c.png", miss_rate=0.05).mask.any()
    monkeypatch.setattr(camoseg.Segmenter, "logits", lambda *_: [])
    said = str(camoseg.predict(model, "in", out="out", miss_rate=0.05))
    assert column("out", "decision") == ["fail", "fail", "fail", "pass", "fail"]
    assert column("out", "status") == ["object", "object", "object", "empty", "failed"]
    assert "at most 5% on average" in said
    assert "about 25% false alarms (1% to 81%)" in said
    assert "1 pass and 4 fail" in said
    said = str(camoseg.predict(model, "in", out="out", miss_rate=0.01))
    assert "too few to promise 1%, which takes 99" in said
    camoseg.predict(model, "in", out="out", miss_rate=0.1)
    assert column("out", "status")[:4] == ["object", "empty", "empty", "empty"]


@pytest.mark.parametrize(("gap", "least", "most"), [(1, 0.07, 0.1), (8, 0, 0.001)])
def test_the_miss_rate_holds_on_new_images_and_is_not_spent_for_nothing(gap, least, most):
    random, missed = np.random.default_rng(0), []

    def presences(mean, count):
        return np.sort(1 / (1 + np.exp(-random.normal(mean, 1, count))))

    for _ in range(400):
        held_out = HeldOutPresence(tuple(presences(gap, 25)), tuple(presences(0, 14)))
        point = OperatingPoint.for_miss_rate(held_out, 0.1)
        missed.append(np.mean(presences(gap, 200) < point.least_presence))
    assert least * 0.8 <= np.mean(missed) <= most


def test_an_empty_mask_is_doubted_as_far_as_an_object_is_likely(model):
    model.calibration = Calibration(intercept=3)
    camoseg.predict(model, "in", out="out")
    assert column("out", "status")[2:] == ["empty", "empty"]
    doubts, presences = ([*map(float, column("out", name))] for name in ("doubt", "presence"))
    assert doubts[2:] == pytest.approx(presences[2:], abs=1e-4)
    assert doubts[2] > 0.9


def test_presence_is_scored_from_the_table(model):
    assert (auroc([0.2, 0.9], [0.1, 0.2]), auroc([0.2], [])) == (0.875, None)
    Path("in/v.mp4").unlink()
    shutil.move("in/c.png", "in/=c.png")
    for name in ("a", "b", "=c", "d"):
        save(Path(f"truth/{name}.png"), (tile()[..., 0] > 0) & (name in ("a", "=c")))
    camoseg.predict(model, "in", out="out")
    assert camoseg.evaluate("out", "truth").presence_auroc == 0.75
    model.calibration = Calibration(slope=-1)  # the maps stay the same
    camoseg.predict(model, "in", out="reversed")
    assert camoseg.evaluate("reversed", "truth").presence_auroc == 0.25
