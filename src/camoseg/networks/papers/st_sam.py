"""ST-SAM's network (its Fig. 5): wavelet features and ASPP under a reverse-fusion decoder."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from camoseg.networks.layers import BatchNorm, conv, conv_block, normalise, resize
from camoseg.networks.papers.patch_pyramid import PatchPyramid
from camoseg.networks.timm_encoder import TimmEncoder

_EDGE_LEVELS = 3  # the loss uses the edges of only the three finest levels


class StSamNetwork(nn.Module):
    """In training it also gives `sides` (B, 4, H, W), finest first, and `edges` (B, 3, H, W)."""

    def __init__(self, encoder: TimmEncoder | PatchPyramid, width: int = 64) -> None:
        super().__init__()
        self.encoder = encoder
        self.frequency = FrequencyModule(encoder.channels, width)
        self.aspp = Aspp(encoder.channels[-1])
        self.fusions = nn.ModuleList(ReverseFusion(width) for _ in encoder.channels)
        self.edge_heads = nn.ModuleList(EdgeHead(width) for _ in range(_EDGE_LEVELS))

    def forward(self, pixels: Tensor, **frozen: Tensor) -> dict[str, Tensor]:
        levels, size_hw = self.encoder(normalise(pixels), **frozen), pixels.shape[2:]
        coarsest = logits = self.aspp(levels[-1]).float()
        maps: list[Tensor] = []
        fused: list[Tensor] = []
        for fusion, features in zip(self.fusions, reversed(self.frequency(levels)), strict=True):
            logits, mixed = fusion(features, logits)
            maps, fused = [logits, *maps], [mixed, *fused]

        def full_size(maps: Tensor) -> Tensor:
            return resize(maps, size_hw, align_corners=True)

        if not self.training:
            return {"logits": full_size(logits)}
        edges = (head(mixed) for head, mixed in zip(self.edge_heads, fused, strict=False))
        return {
            "logits": full_size(logits),
            "sides": torch.cat([*map(full_size, maps[1:]), resize(coarsest, size_hw)], dim=1),
            "edges": torch.cat([*map(full_size, edges)], dim=1),
        }


def haar(maps: Tensor) -> tuple[Tensor, Tensor]:
    """The LL and HH bands of each 2x2 cell."""
    diagonal = maps[..., ::2, ::2] + maps[..., 1::2, 1::2]
    antidiagonal = maps[..., ::2, 1::2] + maps[..., 1::2, ::2]
    return (diagonal + antidiagonal) / 2, (diagonal - antidiagonal) / 2


class FrequencyModule(nn.Module):
    """The "Frequency Transformer": high frequencies join the fine levels, low ones the coarse."""

    def __init__(self, channels: Sequence[int], width: int) -> None:
        super().__init__()
        self.before = nn.ModuleList(TextureBlock(count, width) for count in channels)
        self.mix = conv(len(channels) * width, width)
        self.to_16, self.towards_32, self.to_32 = (
            conv_block(width, width, stride=2) for _ in range(3)
        )
        self.after = nn.ModuleList(TextureBlock(2 * width, width) for _ in channels)

    def forward(self, levels: Sequence[Tensor]) -> list[Tensor]:
        textures = [block(level) for block, level in zip(self.before, levels, strict=True)]
        finest_hw = textures[0].shape[2:]
        low, high = haar(self.mix(torch.cat([resize(t, finest_hw) for t in textures], dim=1)))
        bands = (
            functional.interpolate(high, scale_factor=2),
            high,
            self.to_16(low),
            self.to_32(self.towards_32(low)),
        )
        return [
            block(torch.cat([band, texture], dim=1))
            for block, band, texture in zip(self.after, bands, textures, strict=True)
        ]


class TextureBlock(nn.Module):
    """Ever wider strip convolutions in series, gathered and added to a shortcut."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.first, self.shortcut = conv_block(inputs, width), conv_block(inputs, width)
        self.strips = nn.ModuleList(
            nn.Sequential(
                *(conv_block(width, width, k) for k in (1, (1, m), (m, 1), (1, n), (n, 1)))
            )
            for m, n in ((3, 5), (5, 7), (7, 9))
        )
        self.gather = conv_block(4 * width, width, 1)

    def forward(self, maps: Tensor) -> Tensor:
        stages = [self.first(maps)]
        for strips in self.strips:
            stages.append(strips(stages[-1]))
        # Both terms have been through a ReLU, so another ReLU after their sum would do nothing.
        return torch.add(self.gather(torch.cat(stages, dim=1)), self.shortcut(maps))


class Aspp(nn.Module):
    """Atrous spatial pyramid pooling, from the deepest level to the coarsest logits."""

    def __init__(self, inputs: int, width: int = 32) -> None:
        super().__init__()
        self.pooled = nn.Sequential(nn.AdaptiveAvgPool2d(1), conv_block(inputs, width, 1))
        self.branches = nn.ModuleList(
            [conv_block(inputs, width, 1)]
            + [conv_block(inputs, width, dilation=dilation) for dilation in (6, 12, 18)]
        )
        self.head = nn.Sequential(
            conv_block(5 * width, width, 1),
            conv(width, width),
            BatchNorm(width),
            nn.PReLU(),
            conv(width, 1),
        )
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.normal_(layer.weight, std=0.01)

    def forward(self, maps: Tensor) -> Tensor:
        seen = [branch(maps) for branch in self.branches]
        logits: Tensor = self.head(torch.cat([self.pooled(maps).expand_as(seen[0]), *seen], dim=1))
        return logits


class ReverseFusion(nn.Module):
    """Refines the coarser logits by reverse attention. Also returns the fused features."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.fuse = nn.Sequential(
            conv(2 * width, width, 1), conv_block(width, width), conv_block(width, width)
        )
        self.head = nn.Sequential(
            conv_block(2 * width, width), conv_block(width, width // 2), conv(width // 2, 1)
        )

    def forward(self, features: Tensor, coarser: Tensor) -> tuple[Tensor, Tensor]:
        prior = resize(coarser, features.shape[2:])
        repeated = prior.to(features.dtype).expand_as(features)
        repeated = repeated.contiguous(memory_format=torch.channels_last)
        fused = self.fuse(torch.cat([features, repeated], dim=1))
        left_out = features * (-prior).sigmoid().to(features.dtype)
        return prior + self.head(torch.cat([left_out, fused], dim=1)), fused


class EdgeHead(nn.Module):
    """An edge map in [0, 1], at twice the features' size."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.ConvTranspose2d(
                width, width // 2, 3, stride=2, padding=1, output_padding=1, bias=False
            ),
            BatchNorm(width // 2),
            nn.ReLU(inplace=True),
            conv_block(width // 2, width // 4),
            conv(width // 4, 1),
        )

    def forward(self, fused: Tensor) -> Tensor:
        return edge_response(self.layers(fused).float())


def edge_response(maps: Tensor) -> Tensor:
    """The map minus its absolute differences, taken between rows and then between columns.

    The last row and column are compared with zero.
    """
    down = maps.diff(dim=2, append=torch.zeros_like(maps[:, :, :1])).abs()
    across = down.diff(dim=3, append=torch.zeros_like(down[..., :1])).abs()
    return (maps - across).clamp(0, 1)
