import numpy as np
import pytest
import torch
from made import rectangle

from camoseg.inference.separation import ObjectRules
from camoseg.labels.objects import Objects
from camoseg.training.balance import balance_classes
from camoseg.training.crops import random_crop
from camoseg.training.examples import Example
from camoseg.training.object_losses import class_loss
from camoseg.training.targets import Target

RULES = ObjectRules(class_names=("frog", "toad"), has_cores=True)


def target(*classes):
    numbers = sum(n * rectangle(9 * n, 0, 9 * n + 9, 9) for n in range(1, len(classes) + 1))
    plain = Target.from_mask((numbers > 0).astype(np.uint8), numbers.shape)
    return plain.with_objects(Objects(numbers.astype(np.int32), classes), RULES)


def test_a_target_keeps_cores_and_classes_on_disk(tmp_path):
    target("toad", None).save(tmp_path / "a.png")
    loaded = Target.load(tmp_path / "a.png")
    assert loaded.class_ids[4, [0, 13, 22]].tolist() == [0, 2, 0]
    assert loaded.cores[4, [13, 17, 18, 22]] == pytest.approx([1, 0.2, 0.2, 1])


def test_pixels_without_a_class_teach_no_class():
    logits = torch.zeros(1, 2, 2, 2, requires_grad=True)
    class_ids = torch.zeros(1, 1, 4, 4)
    class_ids[..., :2, :2] = 2
    class_loss(logits, class_ids, torch.ones(2)).backward()
    assert logits.grad[0, 1, 0, 0] < 0 < logits.grad[0, 0, 0, 0]
    assert logits.grad.count_nonzero() == 2


def test_two_examples_weigh_as_much_as_two_hundred(tmp_path):
    for name in RULES.class_names:
        target(name).save(tmp_path / f"{name}.png")
    frog, toad = (Example(None, tmp_path / f"{name}.png") for name in RULES.class_names)
    examples, weights = balance_classes([frog] * 200 + [toad] * 2, 2)
    assert (examples.count(frog), examples.count(toad)) == (200, 20)
    assert 200 * weights[0] == pytest.approx(20 * weights[1])


def test_a_crop_moves_patches_pixels_and_mask_together():
    patches = torch.zeros(1, 32, 32)
    patches[0, 25, 3] = patches[0, 25, 4] = patches[0, 26, 3] = 1
    mask = patches.repeat_interleave(14, 1).repeat_interleave(14, 2)
    features = {"patches": patches, "pixels": 100 * mask.expand(3, -1, -1)}
    crops = [random_crop(features, mask, np.random.default_rng(seed)) for seed in range(40)]
    for cropped, maps in crops:
        assert torch.equal(cropped["patches"], maps[:, ::14, ::14])
        assert torch.equal(cropped["pixels"][:1] > 50, maps > 0)
    assert 24 <= sum(bool(maps.any()) for _, maps in crops) < 40
