"""The papers' recipes from start to finish, on tiny models."""

from collections import Counter
from functools import partial

import pytest
import torch
from made import collection, photo, quality, rows
from torch import nn

import camoseg
from camoseg.recipes.st_sam import expansion
from camoseg.runs import folder as run_folder
from camoseg.runtime import hub
from camoseg.teacher.teacher import Teacher
from camoseg.training import loop

pytestmark = pytest.mark.usefixtures("sighted_teacher")

SHORT = {
    "auto": {"fit.min_steps": 30, "fit.max_steps": 30},
    "st-sam": {
        "fit": {"warm_epochs": 1, "first_epochs": 30, "epochs": 34, "expand_every": 1},
        "filtering.window": 1,
    },
    "fcl-cod": {"fit": {"epochs": 12, "optimiser": "adam"}, "adaptation.steps": 3},
}


class Redness(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 8, 1), nn.ReLU(), nn.Conv2d(8, 1, 1))

    def forward(self, images):
        return self.layers(images) * (4 if self.training else 40)  # sure enough for the filter


@pytest.fixture
def train(tmp_path, models):
    collection(tmp_path, 16, masks=range(3), boxes=range(16))

    def run(recipe, changes=None, out="run", network=Redness, **options):
        settings = {
            "precision": "float32",
            "student.size": 64,
            "teacher": {"model": str(models / "sam2"), "size": 64},
            "fit.batch_size": 4,
            "fit.learning_rate": 0.05,
        }
        options.setdefault("labels", tmp_path / ("boxes.json" if recipe == "fcl-cod" else "masks"))
        return camoseg.train(
            tmp_path / "images",
            out=tmp_path / out,
            recipe=recipe,
            settings=settings | SHORT[recipe] | (changes or {}),
            network=network,
            **options,
        )

    return run


def admissions(capsys):
    return [int(s.split()[3]) for s in capsys.readouterr().err.splitlines() if " admits " in s]


@pytest.mark.parametrize("recipe", SHORT)
def test_a_users_own_network_and_loss_serve_in_any_recipe(train, tmp_path, recipe):
    calls = []

    def loss(logits, target, weight):
        calls.append(logits.shape)
        return ((logits.sigmoid() - target).square() * weight).mean()

    assert quality(train(recipe, loss=loss)) > 0.8
    assert calls.count((4, 1, 64, 64)) > 20
    assert quality(camoseg.load(tmp_path / "run", network=Redness())) > 0.8
    with pytest.raises(camoseg.CamosegError, match="network="):
        camoseg.load(tmp_path / "run")
    with pytest.raises(camoseg.CamosegError, match="own_network was Redness"):
        train(recipe, network=nn.Conv2d(3, 1, 1), loss=loss)
    with pytest.raises(camoseg.CamosegError, match="own_loss was"):
        train(recipe, loss=lambda *maps: 2 * loss(*maps))
    with pytest.raises(camoseg.CamosegError, match="must take logits, target and weight"):
        train(recipe, loss=nn.BCEWithLogitsLoss())


@pytest.mark.parametrize("network", ["dino", "st-sam", "prnet", "fcl-cod"])
@pytest.mark.parametrize("recipe", SHORT)
def test_our_students_serve_in_any_recipe(train, models, recipe, network):
    student = {"network": network, "encoder": "test_resnet", "pretrained": False, "size": 64}
    if network == "dino":
        student = {"network": network, "encoder": str(models / "dino"), "blocks": [2], "size": 56}
    brief = {
        "auto": {"fit.max_steps": 1, "self_training.rounds": 0},
        "st-sam": {"fit": {"warm_epochs": 0, "first_epochs": 1, "epochs": 1}},
        "fcl-cod": {"fit.epochs": 1, "fit.batch_size": 9, "adaptation.steps": 0},
    }[recipe]
    changes = {"student": student, "fit.batch_size": 2, "fit.learning_rate": 1e-3} | brief
    probs = train(recipe, changes, network=None).predict(photo()[0]).probs
    assert 0 <= probs.min() < probs.max() <= 1


def test_st_sam_doubles_its_training_set(train, tmp_path, capsys):
    held = [tmp_path / "images" / "015.png"]
    segmenter = train("st-sam", val_images=held, val_labels=tmp_path / "truth")
    assert admissions(capsys) == [3, 6, 3]
    assert quality(segmenter) > 0.8
    assert list(segmenter.evidence.scores) == ["masks alone", "self-trained"]
    labels = Counter((r["source"], r["used"]) for r in rows(tmp_path / "run/labels/labels.csv"))
    assert labels == {("mask", "true"): 3, ("model", "true"): 12}
    assert camoseg.evaluate(tmp_path / "run", tmp_path / "run" / "labels" / "masks").images == 3
    first = camoseg.load(tmp_path / "run" / "first-phase", network=Redness)
    assert (first.predict(photo()[0]).probs != segmenter.predict(photo()[0]).probs).any()


@pytest.mark.parametrize(
    ("changes", "admitted", "prompts"),
    [
        ({"filtering.enabled": False, "correction.enabled": False}, [13], set()),
        ({"filtering.growth": "one-shot", "correction.prompt": "box"}, [13], {(True, False)}),
        (
            {"filtering.growth": "equal-ratio", "correction.prompt": "points"},
            [3] * 4,
            {(False, True)},
        ),
        ({"filtering.threshold": 0, "loss.kind": "bce-iou"}, [0] * 4, set()),
        (
            {"filtering.order": "random", "loss.uncertainty_ramp": "learning-rate"},
            [3, 6, 4],
            {(True, True)},
        ),
    ],
)
def test_st_sams_variants(train, capsys, monkeypatch, changes, admitted, prompts):
    seen, segment = set(), Teacher.segment

    def spy(self, view, features, prompt):
        seen.add((prompt.box_xyxy is not None, prompt.points_xy is not None))
        return segment(self, view, features, prompt)

    monkeypatch.setattr(Teacher, "segment", spy)
    assert quality(train("st-sam", changes)) > 0.8
    assert (admissions(capsys), seen) == (admitted, prompts)


@pytest.mark.parametrize(("passing", "admitted"), [(4, [3, 1, 0, 0]), (7, [3, 4, 6])])
def test_the_filter_is_dropped_only_for_a_minority(train, capsys, monkeypatch, passing, admitted):
    choose = expansion.Expansion.choose

    def among_the_easy(self, pool, *arguments):
        return choose(self, [s for s in pool if int(s.name) < 3 + passing], *arguments)

    monkeypatch.setattr(expansion.Expansion, "choose", among_the_easy)
    train("st-sam")
    assert admissions(capsys) == admitted


def test_a_denied_mask_is_never_learned_from(train, tmp_path, monkeypatch):
    monkeypatch.setattr(expansion, "fuse", lambda probs, *_: probs * 0)
    train("st-sam", labels=tmp_path / "truth", keep_masks="25%")
    table = rows(tmp_path / "run/labels/labels.csv")
    assert Counter(row["source"] for row in table) == {"mask": 4, "model": 12}
    assert camoseg.evaluate(tmp_path / "run", tmp_path / "truth").miss_rate >= 4 / 16


def test_fcl_cod_leaves_an_adapter_that_others_use(train, tmp_path, models, monkeypatch):
    segment, adapters = Teacher.segment_each, set()
    monkeypatch.setattr(
        Teacher,
        "segment_each",
        lambda t, *a, **k: adapters.add(t.settings.adapter) or segment(t, *a, **k),
    )
    assert quality(train("fcl-cod", labels=tmp_path / "truth", labels_as="boxes")) > 0.8
    assert adapters == {str(tmp_path / "run" / "adapter.safetensors")}
    teacher = {"model": str(models / "sam2"), "size": 64, "adapter": tmp_path / "run"}

    def label():
        paths = tmp_path / "images", tmp_path / "boxes.json"
        return camoseg.label(*paths, out=tmp_path / "masks-2", settings={"teacher": teacher})

    assert len(label()) == 16
    train("fcl-cod", {"teacher.adapter": tmp_path / "run"}, out="again")
    assert not (tmp_path / "again" / "adapter.safetensors").exists()
    train("fcl-cod", {"fora.rank": 2, "contrast.kind": "plain"}, out="other")
    (tmp_path / "other" / "adapter.safetensors").replace(tmp_path / "run" / "adapter.safetensors")
    with pytest.raises(camoseg.CamosegError, match="adapter has changed"):
        label()


def test_fcl_cod_without_boxes_says_how_to_get_them(train, tmp_path):
    with pytest.raises(camoseg.CamosegError, match="--labels-as boxes"):
        train("fcl-cod", labels=tmp_path / "masks")


@pytest.mark.parametrize("recipe", ["st-sam", "fcl-cod"])
def test_interrupted_it_ends_as_an_unbroken_run(train, tmp_path, monkeypatch, recipe):
    student = {"network": "pyramid", "encoder": "test_resnet", "pretrained": False}
    sgd = {"student": student, "fit.optimiser": "sgd"}
    train = partial(train, changes=sgd, network=None) if recipe == "fcl-cod" else train
    train(recipe, out="whole")
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    calls = Counter()
    for owner, name, at in (
        (torch.optim.Optimizer, "zero_grad", (2, 9, 35, 40)),
        (run_folder, "write_json", (2, 4)),
    ):

        def failing(*arguments, name=name, at=at, original=getattr(owner, name)):  # noqa: B008
            calls[name] += 1
            if calls[name] in at:
                raise KeyboardInterrupt
            return original(*arguments)

        monkeypatch.setattr(owner, name, failing)
    for _ in range(6):
        with pytest.raises(KeyboardInterrupt):
            train(recipe, out="broken")
    train(recipe, out="broken")
    for file in (tmp_path / "whole").rglob("*.safetensors"):
        twin = tmp_path / "broken" / file.relative_to(tmp_path / "whole")
        assert file.read_bytes() == twin.read_bytes()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fit.epochs": 5}, r"first_epochs \(30\), and that at most epochs \(5\)"),
        ({"loss.window": 4}, "loss.window=4: a window's side must be odd"),
        ({"correction.fusion": "mean"}, "'equal', 'intersection' or 'union'"),
    ],
)
def test_a_bad_setting_is_explained(train, changes, message):
    with pytest.raises(camoseg.CamosegError, match=message):
        train("st-sam", changes)


def test_fcl_cod_repeats_no_step_of_either_stage(train, monkeypatch):
    update, steps = loop.Loop._update, []

    def counted(self, parallel, step, batch, schedule, number):
        steps.append(number)
        if len(steps) in (3, 7):
            raise KeyboardInterrupt
        return update(self, parallel, step, batch, schedule, number)

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop.Loop, "_update", counted)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            train("fcl-cod")
    train("fcl-cod")
    assert steps[:9] == [0, 1, 2, 2, 0, 1, 2, 2, 3]


@pytest.mark.parametrize(("recipe", "labels"), [("st-sam", "masks"), ("fcl-cod", "boxes.json")])
def test_a_cpu_hears_of_other_presets_before_any_download(
    tmp_path, monkeypatch, capsys, recipe, labels
):
    def refuse(name, *_):
        raise camoseg.CamosegError(f"{name} is not here.")

    monkeypatch.setattr(hub, "download", refuse)
    collection(tmp_path, 4, masks=range(2), boxes=range(4))
    with pytest.raises(camoseg.CamosegError, match="is not here"):
        camoseg.train(
            tmp_path / "images",
            tmp_path / labels,
            out=tmp_path / "run",
            recipe=recipe,
            device="cpu",
        )
    assert "--preset cached and --preset small" in capsys.readouterr().err


@pytest.mark.parametrize("recipe", ["st-sam", "fcl-cod"])
def test_the_cached_presets_learn_from_frozen_features(train, models, recipe):
    student = {"encoder": str(models / "dino"), "blocks": [2], "size": 112, "width": 8}
    brief = {
        "st-sam": {"fit.first_epochs": 12, "fit.epochs": 13},
        "fcl-cod": {"fit.optimiser": "adamw"},
    }
    changes = {"student": student, "fit.learning_rate": 0.02} | brief[recipe]
    assert quality(train(recipe, changes, network=None, preset="cached")) > 0.5
