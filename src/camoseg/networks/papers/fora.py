"""Frequency-aware low-rank adaptation (FCL-COD Eqs. 4-7)."""

import math
from collections.abc import Iterable
from typing import cast

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from camoseg.networks.layers import conv
from camoseg.networks.papers.spectrum import in_frequency
from camoseg.settings import Settings


class ForaSettings(Settings):
    """With neither stage, this is plain LoRA."""

    rank: int = Field(default=4, ge=1, le=256)
    spatial: bool = True
    frequency: bool = True


class Fora(nn.Module):
    """Eq. 5 on (B, H, W, C) tokens. The caller multiplies the result by `up`, which starts at 0."""

    def __init__(self, inputs: int, outputs: int, settings: ForaSettings) -> None:
        super().__init__()
        # These are parameters and not nn.Linear layers, which would be quantised with the encoder.
        self.down = nn.Parameter(torch.empty(settings.rank, inputs))
        self.up = nn.Parameter(torch.zeros(outputs, settings.rank))
        nn.init.kaiming_uniform_(self.down, a=math.sqrt(5))
        # The stages use a forked generator, so that every ablation starts from the same `down`.
        with torch.random.fork_rng(devices=[]):
            self.spatial = SpatialStage(settings.rank) if settings.spatial else nn.Identity()
            self.frequency = FrequencyStage(settings.rank) if settings.frequency else nn.Identity()

    def forward(self, tokens: Tensor) -> Tensor:
        narrow = functional.linear(tokens, self.down).permute(0, 3, 1, 2)
        mixed: Tensor = self.frequency(self.spatial(narrow))
        return mixed.permute(0, 2, 3, 1)


class SpatialStage(nn.Module):
    """Eq. 6. The mean of three convolutions is one convolution, with the mean of their kernels."""

    def __init__(self, rank: int) -> None:
        super().__init__()
        self.kernels = nn.ParameterList(conv(rank, rank, side).weight for side in (1, 3, 5))

    def forward(self, maps: Tensor) -> Tensor:
        padded = [functional.pad(k, [2 - k.shape[2] // 2] * 4) for k in self.kernels]
        return maps + functional.conv2d(maps, torch.stack(padded).mean(dim=0), padding=2)


class FrequencyStage(nn.Module):
    """Eq. 7. The stage has no residual connection, so it starts as the identity."""

    def __init__(self, rank: int) -> None:
        super().__init__()
        self.mix = conv(2 * rank, 2 * rank, bias=False)  # a bias would be a spike at the origin
        nn.init.dirac_(self.mix.weight)

    def forward(self, maps: Tensor) -> Tensor:
        return in_frequency(maps, self.mix)


class AdaptedQkv(nn.Module):
    """A fused query, key and value projection, with adapters on the query and the value."""

    def __init__(self, base: nn.Linear, settings: ForaSettings) -> None:
        super().__init__()
        self.base, self.is_on = base, True
        self.adapters = nn.ModuleDict(
            {
                name: Fora(base.in_features, base.out_features // 3, settings)
                for name in ("query", "value")
            }
        )

    def forward(self, tokens: Tensor) -> Tensor:
        projected: Tensor = self.base(tokens)
        if not self.is_on:
            return projected
        # One product adds to the query and the value, so that no wide tensor is cut up and joined.
        query, value = cast(Iterable[Fora], self.adapters.values())
        up = torch.block_diag(query.up, query.up[:, :0], value.up)
        narrow = torch.cat([query(tokens), value(tokens)], dim=3)
        return torch.addmm(projected.flatten(0, 2), narrow.flatten(0, 2), up.T).view_as(projected)
