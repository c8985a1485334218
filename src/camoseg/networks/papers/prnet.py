"""The light network of ST-SAM's Table 5, after PRNet."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from camoseg.networks.layers import BatchNorm, conv, conv_block, normalise, resize
from camoseg.networks.timm_encoder import TimmEncoder

_WIDTH = 64


class PrNet(nn.Module):
    """In training it also gives `sides` (B, 3, H, W), finest first."""

    def __init__(self, encoder: TimmEncoder) -> None:
        super().__init__()
        self.encoder, channels = encoder, encoder.channels
        self.refiners = nn.ModuleList(map(Refiner, channels, [*channels[1:], None]))
        self.gatherers = nn.ModuleList(Gatherer(channels[n:]) for n in range(len(channels)))
        self.stages = nn.ModuleList(DecoderStage(count * _WIDTH) for count in (1, 2, 2, 2))
        self.heads = nn.ModuleList(conv(_WIDTH, 1) for _ in channels)

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        levels = self.encoder(normalise(pixels))
        refined: list[Tensor] = []  # finest first, like `levels`
        state: list[Tensor] = []
        maps: list[Tensor] = []
        for level, stage, head in zip((3, 2, 1, 0), self.stages, self.heads, strict=True):
            refined.insert(0, self.refiners[level](levels[level], *refined[:1]))
            state = [stage(torch.cat([self.gatherers[level](refined), *state], dim=1))]
            maps.insert(0, resize(head(*state).float(), pixels.shape[2:]))
        sides = {"sides": torch.cat(maps[1:], dim=1)} if self.training else {}
        return {"logits": maps[0], **sides}


class Refiner(nn.Module):
    """Replaces half of a level's channels with the deeper level's, then applies attention."""

    def __init__(self, channels: int, deeper: int | None) -> None:
        super().__init__()
        self.kept = channels // 2
        self.project = conv(deeper, channels - self.kept, 1) if deeper else nn.Identity()
        self.mix = nn.Sequential(
            conv(channels, channels, bias=False), BatchNorm(channels), nn.GELU()
        )
        self.coordinates = CoordinateAttention(channels)
        self.gate, self.out = conv(1, 1, 7, bias=False), conv(channels, channels, 1)

    def forward(self, maps: Tensor, deeper: Tensor | None = None) -> Tensor:
        if deeper is not None:
            joined = resize(self.project(deeper), maps.shape[2:])
            maps = torch.cat([maps[:, : self.kept], joined], dim=1)
        maps = self.mix(maps)
        gate = self.gate(self.coordinates(maps).amax(dim=1, keepdim=True)).sigmoid()
        refined: Tensor = self.out(maps * gate)
        return refined


class CoordinateAttention(nn.Module):
    """Weights each channel by row and by column."""

    def __init__(self, channels: int, reduction: int = 32) -> None:
        super().__init__()
        narrow = max(channels // reduction, 8)
        self.squeeze = nn.Sequential(conv(channels, narrow, 1), BatchNorm(narrow), nn.Hardswish())
        self.by_row, self.by_column = conv(narrow, channels, 1), conv(narrow, channels, 1)

    def forward(self, maps: Tensor) -> Tensor:
        lines = torch.cat([maps.mean(dim=3), maps.mean(dim=2)], dim=2)[..., None]  # (B, C, H+W, 1)
        rows, columns = self.squeeze(lines).split(maps.shape[2:], dim=2)
        weights: Tensor = self.by_row(rows).sigmoid() * self.by_column(columns).sigmoid().mT
        return maps * weights


class Gatherer(nn.Module):
    """Sums projections of a level and of all deeper levels, at the first level's size."""

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        self.projections = nn.ModuleList(conv_block(count, _WIDTH, 1) for count in channels)

    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        first, *deeper = (
            resize(project(level), levels[0].shape[2:])
            for project, level in zip(self.projections, levels, strict=True)
        )
        return sum(deeper, first)


class DecoderStage(nn.Module):
    """A residual block that convolves only half its channels, then doubles the size."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.narrow = conv(inputs, _WIDTH, 1)
        self.partial = conv(_WIDTH // 2, _WIDTH // 2, bias=False)
        self.mlp = nn.Sequential(conv_block(_WIDTH, 4 * _WIDTH, 1), conv(4 * _WIDTH, _WIDTH, 1))

    def forward(self, maps: Tensor) -> Tensor:
        maps = self.narrow(maps)
        convolved, passed = maps.chunk(2, dim=1)
        maps = maps + self.mlp(torch.cat([self.partial(convolved), passed], dim=1))
        return resize(maps, [2 * side for side in maps.shape[2:]])
