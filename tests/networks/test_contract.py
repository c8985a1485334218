"""What every student must do, on every device and precision that is here."""

import numpy as np
import pytest
import torch
from made import photo
from torch import nn
from torch.utils.data import default_collate

import camoseg
from camoseg.inference.model_folder import Model, save_model
from camoseg.inference.packing import rounded
from camoseg.inference.prediction import enlarge, outputs_of
from camoseg.recipes.st_sam.settings import PRESETS
from camoseg.runtime.frozen import Frozen
from camoseg.runtime.hardware import Hardware
from camoseg.runtime.randomness import seeded
from camoseg.settings import changed
from camoseg.students.building import StudentSettings, build_student
from camoseg.training.crops import random_crop


def over_timm(network, encoder="test_resnet"):
    return {"network": network, "encoder": encoder, "pretrained": False}


def own():
    tied = nn.Conv2d(4, 4, 1)
    return nn.Sequential(nn.Conv2d(3, 4, 3, stride=2), tied, tied, nn.Conv2d(4, 1, 1))


STUDENTS = {
    "dino": {"blocks": [1, 2]},
    "wide": {"blocks": [2], "decoder": "wide"},
    "fine": {"blocks": [2], "decoder": "fine"},
    "partly tuned": {"blocks": [2], "decoder": "fine", "tuned_blocks": 1},
    "tuned": {"blocks": [1, 2], "tuned_blocks": 2},
    "own": {"network": "own"},
    **{network: over_timm(network) for network in ("pyramid", "st-sam", "prnet", "fcl-cod")},
    "no attention": over_timm("fcl-cod") | {"attention": []},
    "st-sam on dino": {"network": "dino-st-sam", "blocks": [2], "width": 8},
    "fcl-cod on dino": {"network": "dino-fcl-cod", "blocks": [2], "width": 8},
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
    side = {"dino": 56, "dino-st-sam": 56, "dino-fcl-cod": 112}.get(
        settings.get("network", "dino"), 64
    )
    return lambda times=1: build_student(StudentSettings(**settings, size=side * times), own)


def pictures(student, count):
    return [photo(seed, (student.settings.size,) * 2)[0] for seed in range(count)]


@pytest.mark.parametrize(("count", "times"), [(1, 2), (3, 1)])
@pytest.mark.parametrize(("device", "precision"), HARDWARE)
def test_every_trainable_weight_gets_a_gradient(build, device, precision, count, times):
    student, hardware = build(times), Hardware.detect(device, precision)
    trainable = student.new_trainable().to(hardware.device)
    with hardware.training_autocast():
        outputs = trainable(**Frozen(student.frozen, hardware)(pictures(student, count)))
    assert outputs["logits"].shape[:2] == (count, 1)
    sum(maps.float().square().mean() for maps in outputs.values()).backward()
    learning = [w for name, w in trainable.named_parameters() if not name.startswith("stem.")]
    assert all(weight.grad.isfinite().all() for weight in learning)
    assert all(weight.grad is None for weight in student.frozen.parameters())


@pytest.mark.parametrize(
    ("network", "encoder"),
    [
        ("st-sam", "convnext_atto"),
        ("prnet", "pvt_v2_b0"),
        ("fcl-cod", "pvt_v2_b0"),
        ("fcl-cod", "swin_tiny_patch4_window7_224"),  # of one size, and channels last
        ("st-sam", "vit_tiny_patch16_224"),  # of one stride
        ("prnet", "test_efficientnet"),
    ],
)
def test_any_kind_of_timm_encoder_serves(network, encoder, cpu):
    trainable = build_student(
        StudentSettings(**over_timm(network, encoder), size=64)
    ).new_trainable()
    pixels = torch.randint(256, (1, 3, 64, 64), dtype=torch.uint8)
    assert outputs_of(trainable, {"pixels": pixels}, cpu)["logits"].shape == (1, 1, 64, 64)
    trainable.encoder.freeze(2)
    levels = trainable.encoder(pixels.float())
    assert [level.requires_grad for level in levels] == [False, False, True, True]


@pytest.mark.parametrize(
    ("network", "message"),
    [(nn.Conv2d(3, 2, 1), r"Conv2d returned \(1, 2, 8, 8\)"), ("dino", "set student.network")],
)
def test_an_unfit_network_is_explained(network, message):
    with pytest.raises(camoseg.CamosegError, match=message):
        build_student(StudentSettings(network="own"), network).new_trainable()(
            torch.ones(1, 3, 8, 8)
        )


def test_another_network_brings_its_own_encoder():
    settings = changed(PRESETS["paper"], {"student.network": "dino", "student.size": 224})
    assert (settings.student.encoder, settings.student.size) == ("facebook/dinov2-base", 224)
    assert changed(PRESETS["small"], {"student.network": "prnet"}).student.size == 256


def test_an_answer_does_not_depend_on_its_batch(build, cpu):
    student = build()
    frozen, trainable = Frozen(student.frozen, cpu), student.new_trainable()
    together = outputs_of(trainable, frozen(pictures(student, 3)), cpu)["logits"]
    assert torch.allclose(
        together[:1], outputs_of(trainable, frozen(pictures(student, 1)), cpu)["logits"], atol=1e-2
    )


def test_saves_and_loads(build, cpu, tmp_path):
    student = build()
    trainable = student.new_trainable()
    for name, weight in trainable.named_parameters():
        if name.startswith(student.pretrained_parts):
            weight.data += torch.randn_like(weight) / 10
    save_model(tmp_path, Model(student, trainable, (48, 64)))
    (picture,) = pictures(student, 1)
    logits = outputs_of(trainable, Frozen(student.frozen, cpu)([picture]), cpu)["logits"]
    network = own if student.settings.network == "own" else None
    found = camoseg.load(tmp_path, device="cpu", precision="float32", network=network).predict(
        picture
    )
    expected = enlarge(rounded(logits), picture.shape[:2])
    np.testing.assert_allclose(found.probs, expected, atol=1e-3 * student.settings.tuned_blocks)


@pytest.mark.parametrize("tuned", [1, 2])
def test_tuned_blocks_start_as_the_frozen_ones_and_learn_from_crops(models, cpu, tuned):
    outputs = []
    for count in (0, tuned):
        settings = {"encoder": str(models / "dino"), "blocks": [2], "decoder": "fine", "size": 196}
        student = build_student(StudentSettings(**settings, tuned_blocks=count))
        with seeded(0):
            trainable = student.new_trainable()
        features = Frozen(student.frozen, cpu)(pictures(student, 1))
        outputs.append(outputs_of(trainable, features, cpu))
    torch.testing.assert_close(*outputs, atol=5e-3, rtol=0)

    one = {name: value[0] for name, value in features.items()}
    crop, mask = random_crop(one, torch.ones(1, 196, 196), np.random.default_rng(0))
    logits = trainable.train()(**default_collate([crop]))["logits"]
    assert logits.shape[1:] == mask.shape == (1, 168, 168)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"size": 60, "blocks": [1]}, "multiple of 14, such as 56"),
        ({"blocks": [3]}, r"student.blocks=\[2\]"),
        ({"blocks": [2], "tuned_blocks": 3}, "tuned_blocks=2 or fewer"),
        ({"network": "pyramid"}, "not a timm model"),
        ({"network": "fcl-cod", "size": 96}, "multiple of 64, such as 128"),
    ],
)
def test_a_bad_setting_gets_one_that_works(models, settings, message):
    with pytest.raises(camoseg.CamosegError, match=message):
        build_student(StudentSettings(encoder=str(models / "dino"), **settings))


def test_exports_to_onnx(build, tmp_path):
    if (student := build()).settings.tuned_blocks:
        pytest.skip("once saved, it is a frozen student")
    trainable = student.new_trainable()
    for _ in range(20):  # without statistics, a random network says much the same everywhere
        trainable(**Frozen(student.frozen, Hardware.detect("cpu", "float32"))(pictures(student, 2)))
    save_model(tmp_path, Model(student, trainable, (150, 201)))
    network = own if student.settings.network == "own" else None
    exported = camoseg.export(tmp_path, out=tmp_path / "a.onnx", network=network)
    assert (exported.checked_hw, exported.largest_difference < 0.1) == ((150, 201), True)
    assert b"site-packages" not in exported.file.read_bytes()
