"""Each fast path is used where it works, and gives way to the stock code where it does not."""

from unittest.mock import Mock

import pytest
import torch
from made import photo
from torch import nn

from camoseg.networks.papers.fora import ForaSettings
from camoseg.runtime import bfloat16, int8
from camoseg.runtime.frozen import Frozen
from camoseg.runtime.hardware import Hardware, has_bfloat16
from camoseg.students.building import StudentSettings, build_student
from camoseg.teacher import models as sam
from camoseg.teacher.hiera import HieraBlock
from camoseg.teacher.learning import LearningSam
from camoseg.teacher.teacher import TeacherSettings

needs_int8 = pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="needs AVX2")
MISSING = Mock(side_effect=AttributeError("no such operator"))
PICTURE = photo(size_hw=(56, 56))[0]


@pytest.fixture(autouse=True)
def _check_again():
    checks = int8.int8_works, bfloat16._packing_works
    for check in checks:
        check.cache_clear()
    yield
    for check in checks:
        check.cache_clear()


def encode(models, precision):
    """The wide encoder's features, and the kinds of layer that made them."""
    settings = StudentSettings(encoder=str(models / "wide-dino"), size=56, blocks=(2,))
    network = build_student(settings).frozen
    features = Frozen(network, Hardware.detect("cpu", precision))([PICTURE])
    return features["patches"].float(), {type(layer) for layer in network.modules()}


@needs_int8
@pytest.mark.parametrize("precision", ["int8", "mixed"])
def test_an_encoder_in_int8_is_close_to_float32(models, capsys, precision):
    (exact, _), (rounded, layers) = encode(models, "float32"), encode(models, precision)
    assert int8.Int8Linear in layers
    assert 0 < (rounded - exact).norm() < 0.02 * exact.norm()
    assert "Warning" not in capsys.readouterr().err


@needs_int8
@pytest.mark.parametrize(
    "operator", [MISSING, lambda tokens, *rest: torch.ones(len(tokens), len(rest[3]))]
)
def test_broken_int8_gives_way_with_one_warning(models, monkeypatch, capsys, operator):
    monkeypatch.setattr(torch.ops.onednn, "qlinear_pointwise", operator)
    assert torch.equal(encode(models, "int8")[0], encode(models, "float32")[0])
    assert Hardware.detect("cpu", "mixed").precision == "bfloat16"
    assert capsys.readouterr().err.count("int8 does not work with torch") == 1


@pytest.mark.parametrize(
    "operator", [MISSING, lambda tokens, weight, bias, *_: bias.expand(*tokens.shape[:-1], -1)]
)
def test_broken_packing_leaves_the_layers_alone(monkeypatch, capsys, operator):
    monkeypatch.setattr(torch.ops.mkldnn, "_reorder_linear_weight", lambda weight, _: weight)
    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", operator)
    bfloat16.pack(network := nn.Sequential(nn.Linear(8, 8)))
    assert type(network[0]) is nn.Linear
    assert "packed bfloat16 does not work" in capsys.readouterr().err


@pytest.mark.skipif(not has_bfloat16(torch.device("cpu")), reason="needs AVX-512 bfloat16")
def test_an_encoder_in_bfloat16_is_packed(models):
    assert bfloat16.PackedLinear in encode(models, "bfloat16")[1]


@pytest.mark.parametrize(
    ("method", "broken"), [("__init__", MISSING), ("_projected", None)], ids=["missing", "wrong"]
)
def test_sam2_falls_back_on_the_stock_encoder(models, cpu, monkeypatch, capsys, method, broken):
    picture = photo(size_hw=(96, 96))[0]
    fast = sam.load_sam(models / "sam2", 96)[1]
    expected = Frozen(fast, cpu)([picture])
    assert isinstance(fast, sam.FastSam2Encoder)

    original = getattr(HieraBlock, method)
    monkeypatch.setattr(HieraBlock, method, broken or (lambda *inputs: -original(*inputs)))
    stock = sam.load_sam(models / "sam2", 96)[1]
    assert "SAM 2's fast encoder does not work with transformers" in capsys.readouterr().err
    torch.testing.assert_close(Frozen(stock, cpu)([picture]), expected, atol=1e-3, rtol=1e-2)

    teacher = TeacherSettings(model=str(models / "sam2"), size=96)
    learning = LearningSam(teacher, ForaSettings(), cpu, recompute=True)
    pixels = torch.from_numpy(picture).permute(2, 0, 1)[None]
    learning.predict(pixels, torch.tensor([[9.0, 9, 60, 60]]))[0].logits.sum().backward()
    assert learning.adapters[0]["value"].up.grad.any()
