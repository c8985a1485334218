import platform

import huggingface_hub
import pytest
import torch
from torch import nn

from camoseg import CamosegError
from camoseg.networks.layers import attend
from camoseg.runtime import hub
from camoseg.runtime.bfloat16 import PackedLinear, pack
from camoseg.runtime.hardware import Hardware, has_bfloat16
from camoseg.runtime.int8 import Int8Linear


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
    tokens[0, 1] = linear.weight[0].sign().detach()  # the largest sums that there can be
    with torch.no_grad():
        exact, rounded = linear(tokens), Int8Linear(linear)(tokens)
    assert ((rounded - exact).norm(dim=2) / exact.norm(dim=2)).max() < 0.02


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


def test_a_failed_download_says_what_to_do(monkeypatch):
    def refuse(*_, **__):
        assert huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY
        raise OSError("no route")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", refuse)
    with pytest.raises(CamosegError, match=r"some/model is not a folder.*no route.*connection"):
        hub.fetch("some/model")
