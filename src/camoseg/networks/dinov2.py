"""DINOv2, frozen, from the weights as they are published for transformers.

This module stands in for transformers' own, because importing that library takes longer than
segmenting an image. It also merges weights that never learn: the three projections of attention,
and each layer scale with the layer before it.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from camoseg.networks.layers import attend, evenly_exposed, normalise, resize

PATCH = 14  # pixels, in every DINOv2

Weights = Callable[[str], Tensor]
"""Gives the float32 tensor of a published name."""


class DinoEncoder(nn.Module):
    """Patch features from the chosen blocks, and the picture as the decoder takes it.

    If the last `tuned` blocks are left to `TunedDino`, `patches` ends with the tokens that those
    blocks take, and `leading` has the class and register tokens, as (B, C, n, 1).
    """

    positions: Tensor
    leading: Tensor

    def __init__(
        self,
        config: Mapping[str, Any],
        read: Weights,
        blocks: Sequence[int],
        size: int,
        picture: Callable[[Tensor, Sequence[int]], Tensor],
        tuned: int = 0,
        *,
        evens_exposure: bool = False,
    ) -> None:
        """`picture` prepares the pixels for the decoder, given the patches down and across."""
        super().__init__()
        self.picture, self.evens_exposure = picture, evens_exposure
        self.kept, self.grid = blocks, size // config["patch_size"]
        self.channels = config["hidden_size"] * len(blocks)
        self.kernel, self.bias = _pair(read, "embeddings.patch_embeddings.projection")
        self.blocks = nn.ModuleList(
            Block(config, read, f"encoder.layer.{number}") for number in range(max(blocks) - tuned)
        )
        has_registers = config["model_type"] == "dinov2_with_registers"
        learned = read("embeddings.position_embeddings")
        square = learned[:, 1:].mT.unflatten(2, (math.isqrt(learned.shape[1]), -1))
        square = functional.interpolate(square, self.grid, mode="bicubic", antialias=has_registers)
        leading = [read("embeddings.cls_token") + learned[:, :1]]
        leading += [read("embeddings.register_tokens")] if has_registers else []
        self.register_buffer("positions", square)
        self.register_buffer("leading", torch.cat(leading, dim=1))

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        """(B, 3, H, W) uint8 to `patches` (B, C, h, w) and `pixels`."""
        pixels = evenly_exposed(pixels) if self.evens_exposure else pixels
        patches = functional.conv2d(normalise(pixels), self.kernel, self.bias, self.kernel.shape[2])
        grid_hw, count = patches.shape[2:], self.leading.shape[1]
        patches = patches + resize(self.positions, grid_hw)  # for a crop or a strip
        leading = self.leading.expand(patches.shape[0], -1, -1)
        tokens, kept = torch.cat([leading, patches.flatten(2).mT], dim=1), []
        for number, block in enumerate(self.blocks, 1):
            tokens = block(tokens)
            if number in self.kept:
                kept.append(standardised(tokens[:, count:]))
        features = {"pixels": self.picture(pixels, grid_hw)}
        if len(self.blocks) < max(self.kept):
            kept.append(tokens[:, count:].float())
            features["leading"] = as_map(tokens[:, :count], (count, 1))
        return features | {"patches": as_map(torch.cat(kept, dim=2), grid_hw)}


def standardised(tokens: Tensor) -> Tensor:
    return functional.layer_norm(tokens.float(), tokens.shape[2:])


def as_map(tokens: Tensor, grid_hw: Sequence[int]) -> Tensor:
    """(B, N, C) to (B, C, h, w)."""
    return torch.unflatten(tokens.mT, 2, grid_hw)


class Block(nn.Module):
    def __init__(self, config: Mapping[str, Any], read: Weights, name: str) -> None:
        super().__init__()
        self.heads, is_gated = config["num_attention_heads"], config["use_swiglu_ffn"]
        self.norms = nn.ModuleList(
            nn.LayerNorm(config["hidden_size"], config["layer_norm_eps"]) for _ in range(2)
        )
        for number, norm in enumerate(self.norms, 1):
            norm.weight, norm.bias = _pair(read, f"{name}.norm{number}")
        three = [_pair(read, f"{name}.attention.attention.{n}") for n in ("query", "key", "value")]
        self.qkv = _linear(torch.cat([w for w, _ in three]), torch.cat([b for _, b in three]))
        scales = [read(f"{name}.layer_scale{number}.lambda1") for number in (1, 2)]
        self.attended = _linear(*_pair(read, f"{name}.attention.output.dense"), scale=scales[0])
        widen, narrow = self.mlp_names(is_gated=is_gated)
        self.widen = nn.Sequential(
            _linear(*_pair(read, f"{name}.mlp.{widen}")), _Gate() if is_gated else nn.GELU()
        )
        self.narrow = _linear(*_pair(read, f"{name}.mlp.{narrow}"), scale=scales[1])

    @staticmethod
    def mlp_names(*, is_gated: bool) -> tuple[str, str]:
        return ("weights_in", "weights_out") if is_gated else ("fc1", "fc2")

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.attention(tokens)
        return tokens + self.mlp(tokens)

    def attention(self, tokens: Tensor) -> Tensor:
        query, key, value = self.qkv(self.norms[0](tokens)).chunk(3, dim=2)
        attended: Tensor = self.attended(attend(query, key, value, self.heads))
        return attended

    def mlp(self, tokens: Tensor) -> Tensor:
        narrowed: Tensor = self.narrow(self.widen(self.norms[1](tokens)))
        return narrowed


class _Gate(nn.Module):
    """SwiGLU, as in the largest DINOv2."""

    def forward(self, wide: Tensor) -> Tensor:
        gate, values = wide.chunk(2, dim=2)
        return functional.silu(gate) * values


def _pair(read: Weights, name: str) -> tuple[nn.Parameter, nn.Parameter]:
    return _fixed(read(f"{name}.weight")), _fixed(read(f"{name}.bias"))


def _linear(weight: Tensor, bias: Tensor, scale: Tensor | None = None) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
    if scale is not None:
        weight, bias = weight * scale[:, None], bias * scale
    layer.weight, layer.bias = _fixed(weight), _fixed(bias)
    return layer


def _fixed(values: Tensor) -> nn.Parameter:
    return nn.Parameter(values, requires_grad=False)
