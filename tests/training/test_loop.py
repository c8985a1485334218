import math

import numpy as np
import pytest
import torch
from made import rectangle
from torch import nn

from camoseg import CamosegError
from camoseg.labels.masks import IGNORE
from camoseg.training import loop
from camoseg.training.augmentation import augment
from camoseg.training.losses import bce_iou, on_every_output
from camoseg.training.targets import Target


class Noisy:
    def __len__(self):
        return 10

    def item(self, index, random):
        return {"index": torch.tensor(index), "x": torch.tensor(random.normal(size=3)).float()}


def train(file, cpu, on_step=lambda batch: 1, seed=0):
    with loop.seeded(0):
        module = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1))
    trainer = loop.Loop(module, torch.optim.AdamW(module.parameters()), file, cpu, seed)
    for number in range(2):
        schedule = loop.Schedule(8, 4, loop.warm_cosine(0.1, 8))
        trainer.run(
            number, Noisy(), lambda b, _: module(b["x"] * on_step(b)).square().mean(), schedule, ""
        )
    return torch.cat([value.flatten() for value in module.state_dict().values()])


@pytest.mark.parametrize("stop_at", [0, 3, 8, 13])
def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path, cpu, monkeypatch, stop_at):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    steps = []

    def count(batch):
        steps.append(batch)
        if len(steps) == stop_at + 1:
            raise KeyboardInterrupt
        return 1

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "broken", cpu, count)
    assert torch.equal(train(tmp_path / "broken", cpu, count), train(tmp_path / "whole", cpu))
    assert len(steps) == 17  # only the interrupted step is done twice


def test_epochs_are_shuffled_without_repeats_and_seeds_matter(tmp_path, cpu):
    seen = []
    first = train(tmp_path / "a", cpu, lambda batch: seen.extend(batch["index"].tolist()) or 1)
    assert len(set(seen[:8])) == 8
    assert seen[:8] != seen[8:16]
    assert not torch.equal(first, train(tmp_path / "b", cpu, seed=1))


def test_one_bad_step_is_skipped_and_many_stop_the_run(tmp_path, cpu, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    once = iter([1, math.nan] + [1] * 14)
    assert train(tmp_path / "a", cpu, lambda _: next(once)).isfinite().all()
    for_ever = iter([1] * 9 + [math.nan] * 7)
    with pytest.raises(CamosegError, match="not a number 5 times"):
        train(tmp_path / "b", cpu, lambda _: next(for_ever))
    assert torch.equal(train(tmp_path / "b", cpu), train(tmp_path / "c", cpu))


def test_the_loss_by_hand():
    logits = torch.tensor([[[[0.0, math.log(3), 99.0]]]])
    target, weight = torch.tensor([[[[0.0, 1, 0]]]]), torch.tensor([[[[1.0, 1, 0]]]])
    expected = -(math.log(0.5) + math.log(0.75)) / 2 + 1 - 1.75 / 2.5
    assert bce_iou(logits, target, weight).item() == pytest.approx(expected)
    assert bce_iou(logits, target * 0, weight).item() == pytest.approx(math.log(8) / 2)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    ("logit", "target", "weight"), [(30, 0, 1), (-30, 0, 1), (30, 1, 1), (0, 1, 0)]
)
def test_the_loss_is_finite_at_the_extremes(dtype, logit, target, weight):
    ones = torch.ones(1, 1, 512, 512)
    outputs = {"logits": (logit * ones).to(dtype)}
    assert on_every_output(bce_iou)(outputs, target * ones, weight * ones, 0).isfinite()


def test_a_target_ignores_borders_and_survives_the_disk(tmp_path):
    mask = np.repeat(np.array([[0, IGNORE, 1]], np.uint8), 8, axis=1)
    Target.from_mask(mask, (1, 12)).save(tmp_path / "a.png")
    target = Target.load(tmp_path / "a.png")
    assert target.weight[0, [0, 5, 6, 11]].tolist() == [1, 0, 0, 1]
    assert target.mask[0, [0, 3, 8, 11]].tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("strength", ["flip", "mild", "strong"])
def test_augmentation_moves_the_mask_with_the_picture(strength):
    mask = torch.from_numpy(rectangle(4, 6, 20, 30, (40, 40))).float()[None]
    bare, places = {"pixels": (mask * 200 + 20).to(torch.uint8).repeat(3, 1, 1)}, set()
    for seed in range(30):
        for features in (bare, bare | {"patches": mask}):
            changed, maps = augment(features, mask, strength, np.random.default_rng(seed))
            places.add(maps.numpy().tobytes())
            for value in changed.values():
                assert np.corrcoef(value[0].flatten(), maps.flatten())[0, 1] > 0.85
    assert len(places) == 2 if strength == "flip" else len(places) > 10


def test_turning_a_picture_keeps_its_class_numbers():
    maps = torch.zeros(4, 32, 32)
    maps[3, 8:24, 8:24] = 3
    features = {"pixels": torch.zeros(3, 32, 32, dtype=torch.uint8)}
    for seed in range(10):
        _, moved = augment(features, maps, "mild", np.random.default_rng(seed))
        assert moved[3].unique().tolist() == [0, 3]
