"""What every student must do, on every device and precision that is here."""

import numpy as np
import pytest
import torch
from made import photo

import camoseg
from camoseg.inference.model_folder import save_model
from camoseg.inference.prediction import enlarge, logits_of
from camoseg.networks.student import StudentSettings, build_student
from camoseg.runtime.frozen import Frozen
from camoseg.runtime.hardware import Hardware

STUDENTS = {
    "dino": {"blocks": [1, 2]},
    "pyramid": {"network": "pyramid", "encoder": "test_resnet", "pretrained": False},
}
NO_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
NO_MPS = pytest.mark.skipif(not torch.backends.mps.is_available(), reason="needs Apple's GPU")
HARDWARE = [
    ("cpu", "float32"),
    ("cpu", "auto"),
    ("cpu", "bfloat16"),
    pytest.param("cuda", "auto", marks=NO_CUDA),
    pytest.param("mps", "auto", marks=NO_MPS),
]


@pytest.fixture(params=STUDENTS)
def build(request, models):
    settings = {"encoder": str(models / "dino")} | STUDENTS[request.param]
    return lambda size=56: build_student(StudentSettings(**settings, size=size))


def pictures(count, size=56):
    return [photo(seed, (size, size))[0] for seed in range(count)]


@pytest.mark.parametrize(("count", "size"), [(1, 70), (3, 56)])
@pytest.mark.parametrize(("device", "precision"), HARDWARE)
def test_every_trainable_weight_gets_a_gradient(build, device, precision, count, size):
    student, hardware = build(size), Hardware.detect(device, precision)
    trainable = student.new_trainable().to(hardware.device)
    with hardware.training_autocast():
        logits = trainable(**Frozen(student.frozen, hardware)(pictures(count, size)))["logits"]
    assert logits.shape[:2] == (count, 1)
    logits.float().square().mean().backward()
    assert all(weight.grad.isfinite().all() for weight in trainable.parameters())
    assert all(weight.grad is None for weight in student.frozen.parameters())


def test_an_answer_does_not_depend_on_its_batch(build, cpu):
    student = build()
    frozen, trainable = Frozen(student.frozen, cpu), student.new_trainable()
    together = logits_of(trainable, frozen(pictures(3)), cpu)
    assert torch.allclose(together[:1], logits_of(trainable, frozen(pictures(1)), cpu), atol=1e-2)


def test_saves_and_loads(build, cpu, tmp_path):
    student = build()
    save_model(tmp_path, student, trainable := student.new_trainable())
    expected = enlarge(
        logits_of(trainable, Frozen(student.frozen, cpu)(pictures(1)), cpu), (56, 56)
    )
    found = camoseg.load(tmp_path, device="cpu", precision="float32").predict(pictures(1)[0])
    assert np.array_equal(found.probs, expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"size": 60, "blocks": [1]}, "multiple of 14, such as 56"),
        ({"blocks": [3]}, r"student.blocks=\[2\]"),
        ({"network": "pyramid"}, "not a timm model"),
    ],
)
def test_a_bad_setting_gets_one_that_works(models, settings, message):
    with pytest.raises(camoseg.CamosegError, match=message):
        build_student(StudentSettings(encoder=str(models / "dino"), **settings))
