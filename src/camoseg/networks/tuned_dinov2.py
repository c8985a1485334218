"""DINOv2's later blocks as they learn, under a decoder.

This form exists only in training. A saved model has the tuned weights in its encoder, under their
published names, and runs them like any frozen weights.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from camoseg.networks.dinov2 import Block, DinoEncoder, Weights, as_map, standardised


class TunedDino(nn.Module):
    """Goes on from the block at which `frozen` stops. It takes crops of the patch grid too."""

    def __init__(
        self, config: Mapping[str, Any], read: Weights, frozen: DinoEncoder, decoder: nn.Module
    ) -> None:
        super().__init__()
        self.kept, self.width, self.decoder = frozen.kept, config["hidden_size"], decoder
        self.numbers = range(len(frozen.blocks) + 1, max(frozen.kept) + 1)
        self.blocks = nn.ModuleList(
            _TunedBlock(config, read, f"encoder.layer.{number - 1}") for number in self.numbers
        )
        # With no block frozen there is nothing worth caching, so pictures are embedded here.
        self.stem = None if frozen.blocks else frozen

    @property
    def presence(self) -> nn.Module:
        return self.decoder.get_submodule("presence")

    def forward(self, **features: Tensor) -> dict[str, Tensor]:
        features = self.stem(features["pixels"]) if self.stem else features
        earlier, patches = features["patches"].float().tensor_split([-self.width], dim=1)
        leading = features["leading"].float()
        tokens, kept = torch.cat([leading.flatten(2).mT, patches.flatten(2).mT], dim=1), [earlier]
        for number, block in zip(self.numbers, self.blocks, strict=True):
            tokens = block(tokens)
            if number in self.kept:
                kept.append(as_map(standardised(tokens[:, leading.shape[2] :]), patches.shape[2:]))
        outputs: dict[str, Tensor] = self.decoder(features["pixels"], torch.cat(kept, dim=1))
        return outputs

    def published(self) -> dict[str, Tensor]:
        """The tuned weights, by their published names."""
        blocks = (block for block in self.blocks if isinstance(block, _TunedBlock))
        return {name: value for block in blocks for name, value in block.published().items()}


class _TunedBlock(Block):
    """Keeps its layer scales apart. Many are tiny, so merged weights would learn far too fast."""

    def __init__(self, config: Mapping[str, Any], read: Weights, name: str) -> None:
        def unscaled(key: str) -> Tensor:
            return torch.ones_like(read(key)) if "layer_scale" in key else read(key).clone()

        super().__init__(config, unscaled, name)
        self.name, self.is_gated = name, config["use_swiglu_ffn"]
        self.scales = nn.ParameterList(
            read(f"{name}.layer_scale{number}.lambda1").clone() for number in (1, 2)
        )
        self.requires_grad_()

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = torch.addcmul(tokens, self.attention(tokens), self.scales[0])
        return torch.addcmul(tokens, self.mlp(tokens), self.scales[1])

    def published(self) -> dict[str, Tensor]:
        widen, narrow = self.mlp_names(is_gated=self.is_gated)
        layers = {
            "norm1": self.norms[0],
            "norm2": self.norms[1],
            "attention.output.dense": self.attended,
            f"mlp.{widen}": self.widen[0],
            f"mlp.{narrow}": self.narrow,
        }
        weights: dict[str, Tensor] = {}
        for name, layer in layers.items():
            layer.state_dict(destination=weights, prefix=f"{name}.")
        for kind, merged in self.qkv.state_dict().items():
            for name, part in zip(("query", "key", "value"), merged.chunk(3), strict=True):
                weights[f"attention.attention.{name}.{kind}"] = part
        for number, scale in enumerate(self.scales, 1):
            weights[f"layer_scale{number}.lambda1"] = scale.detach()
        return {f"{self.name}.{name}": value for name, value in weights.items()}
