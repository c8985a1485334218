import platform
from unittest.mock import Mock

import pytest
import torch
from made import photo
from torch import nn
from torch.torch_version import TorchVersion

from camoseg import CamosegError
from camoseg.networks.layers import attend
from camoseg.runtime.bfloat16 import PackedLinear, pack
from camoseg.runtime.frozen import Frozen
from camoseg.runtime.hardware import Hardware, has_bfloat16
from camoseg.runtime.int8 import Int8Linear
from camoseg.runtime.rounding import ROTATION, rotated


@pytest.mark.parametrize(
    ("machine", "capabilities", "precision"),
    [
        ("x86_64", {"avx2": True, "avx512_bf16": True, "amx_bf16": True}, "bfloat16"),
        ("x86_64", {"avx2": True, "avx512_bf16": True}, "mixed"),
        ("AMD64", {"avx2": True}, "int8"),
        ("x86_64", {}, "float32"),
        ("arm64", {}, "float32"),
    ],
)
def test_precision_suits_the_processor(monkeypatch, machine, capabilities, precision):
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    assert Hardware.detect("cpu").precision == precision


def test_an_absent_device_lists_the_present():
    with pytest.raises(CamosegError, match=r"no device cuda:99.*cpu"):
        Hardware.detect("cuda:99")


@pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="needs AVX2")
def test_int8_is_accurate_beside_an_outlying_token():
    torch.manual_seed(0)
    linear, tokens = nn.Linear(256, 64), torch.randn(2, 9, 256)
    tokens[0, 0] *= 1000
    signs = rotated(linear.weight[:1].detach()).sign()
    tokens[0, 1] = rotated(signs, ROTATION.T)  # the largest sums that there can be
    with torch.no_grad():
        exact, rounded = linear(tokens), Int8Linear(linear)(tokens)
    assert ((rounded - exact).norm(dim=2) / exact.norm(dim=2)).max() < 0.02


@pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="needs AVX2")
@torch.no_grad()
def test_int8_is_accurate_beside_a_huge_channel():
    torch.manual_seed(0)
    linear, tokens = nn.Linear(256, 64), torch.randn(9, 256)
    tokens[:, 7], linear.weight[:, 7] = 100, 0
    error = (Int8Linear(linear)(tokens) - linear(tokens)).norm() / linear(tokens).norm()
    assert error < 0.12  # about a quarter without the rotation


def test_bfloat16_attention_is_accurate_on_keys_with_a_large_common_part():
    torch.manual_seed(0)
    query, key, value = torch.randn(3, 1, 50, 32).unbind()
    exact = attend(query, key + 100, value, 2)
    with torch.autocast("cpu", torch.bfloat16):
        assert (attend(query, key + 100, value, 2) - exact).norm() < 0.02 * exact.norm()


@pytest.mark.skipif(not has_bfloat16(torch.device("cpu")), reason="needs AVX-512 bfloat16")
@torch.no_grad()
def test_packed_layers_give_what_plain_ones_do():
    torch.manual_seed(0)
    widen = nn.Sequential(nn.Linear(24, 96), nn.GELU())
    network = nn.Sequential(widen, nn.Linear(96, 8, bias=False), nn.ReLU())
    tokens = torch.randn(2, 24, 5, 7).permute(0, 2, 3, 1)
    exact = network(tokens)
    pack(network)
    assert [*map(type, network)] == [PackedLinear, PackedLinear, nn.ReLU]
    torch.testing.assert_close(network(tokens).float(), exact, atol=0.01, rtol=0)


@pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="needs AVX2")
def test_int8_passes_gradients_however_small():
    torch.manual_seed(0)
    linear, tokens = nn.Linear(256, 64), torch.randn(2, 9, 256, requires_grad=True)
    arriving = torch.randn(2, 9, 64) * torch.logspace(-14, 2, 9)[:, None]
    (exact,), (rounded,) = (
        torch.autograd.grad(layer(tokens), tokens, arriving)
        for layer in (linear, Int8Linear(linear, passes_gradients=True))
    )
    assert ((rounded - exact).norm(dim=2) / exact.norm(dim=2)).max() < 0.02


@pytest.mark.parametrize(
    ("is_available", "owner", "name", "cause"),
    [
        (False, torch.cuda, "current_device", "The NVIDIA driver on your system is too old"),
        (True, torch, "ones", "CUDA error: no kernel image is available for execution"),
    ],
)
def test_an_unusable_gpu_is_passed_over_with_the_reason(
    monkeypatch, capsys, is_available, owner, name, cause
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: is_available)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(owner, name, Mock(side_effect=RuntimeError(f"{cause}.\nMore detail")))
    for _ in range(2):
        assert Hardware.detect("auto", "float32").device.type == "cpu"
    assert capsys.readouterr().err.count(cause) == 1
    with pytest.raises(CamosegError, match=f"{cause}.*update the NVIDIA driver"):
        Hardware.detect("cuda")


@pytest.mark.parametrize(("version", "device"), [("2.13.1", "cpu"), ("2.14.0", "mps")])
def test_apples_gpu_needs_a_torch_that_computes_rightly(monkeypatch, capsys, version, device):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch, "__version__", TorchVersion(version))
    assert Hardware.detect("auto", "float32").device.type == device
    assert ("upgrade torch to 2.14" in capsys.readouterr().err) == (device == "cpu")


def test_a_batch_too_large_for_apples_gpu_is_encoded_singly(cpu):
    class Small(nn.Module):
        error = "MPS backend out of memory (MPS allocated: 9 GB)"

        def forward(self, pixels):
            if len(pixels) > 1:
                raise RuntimeError(self.error)
            return {"pixels": pixels}

    frozen, pictures = Frozen(Small(), cpu), [photo(seed)[0] for seed in range(3)]
    assert frozen(pictures)["pixels"].shape == (3, 3, 48, 64)
    Small.error = "another fault"
    with pytest.raises(RuntimeError, match="another fault"):
        frozen(pictures)
