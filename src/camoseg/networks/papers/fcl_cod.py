"""FCL-COD's detector: one encoder at three scales, joined by frequency-aware attention."""

from collections.abc import Collection, Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from camoseg.networks.layers import conv, conv_block, normalise, resize
from camoseg.networks.papers.patch_pyramid import PatchPyramid
from camoseg.networks.papers.spectrum import in_frequency
from camoseg.networks.timm_encoder import TimmEncoder

AttentionPart = Literal["gates", "spatial", "frequency"]

_SCALES = (0.5, 1, 1.5)
_GATE_REDUCTION = 4
_FIRST_LOGIT = -2  # most pixels are background, and a bias takes thousands of steps to learn that
_VOTES = 8  # the last layer's first weights sum to this in magnitude


class FclCodNetwork(nn.Module):
    def __init__(
        self, encoder: TimmEncoder | PatchPyramid, parts: Collection[AttentionPart], width: int = 64
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.projections = nn.ModuleList(conv_block(count, width) for count in encoder.channels)
        self.attentions = nn.ModuleList(Msfa(width, parts) for _ in encoder.channels)
        self.stages = nn.ModuleList(
            nn.Sequential(_Residual(width), _Residual(width)) for _ in encoder.channels
        )
        self.head = nn.Sequential(
            nn.Upsample(scale_factor=2, mode="bilinear"),
            conv_block(width, width),
            nn.Upsample(scale_factor=2, mode="bilinear"),
            conv_block(width, width // 2),
            _logit_layer(width // 2),
        )

    def forward(self, pixels: Tensor, **frozen: Tensor) -> dict[str, Tensor]:
        """With a `PatchPyramid`, `frozen` has the `patches`, which serve all three scales."""
        images, state = normalise(pixels), None
        by_scale = [
            self.encoder(resize(images, [int(side * scale) for side in images.shape[2:]]), **frozen)
            for scale in _SCALES
        ]
        for level in reversed(range(len(self.stages))):
            small, middle, large = self._project(level, [levels[level] for levels in by_scale])
            size_hw = middle.shape[2:]
            joined = self.attentions[level]([resize(small, size_hw), middle, two_thirds(large)])
            state = self.stages[level](joined if state is None else joined + resize(state, size_hw))
        return {"logits": self.head(state)}

    def _project(self, level: int, scales: Sequence[Tensor]) -> list[Tensor]:
        """The scales share one batch norm call, so that training and inference statistics match."""
        convolve, norm, activate = self.projections[level].children()
        maps = [convolve(one) for one in scales]
        strip = activate(norm(torch.cat([one.flatten(2) for one in maps], dim=2)[..., None]))
        pieces = strip.split([one.shape[2] * one.shape[3] for one in maps], dim=2)
        return [
            piece.reshape(one.shape).contiguous(memory_format=torch.channels_last)
            for piece, one in zip(pieces, maps, strict=True)
        ]


def _logit_layer(channels: int) -> nn.Conv2d:
    """Half the channels vote for the object, and half against.

    The inputs are never negative, and training seldom changes a weight's sign. Random signs can
    therefore leave one side too few votes, and small weights leave the background hazy.
    """
    layer = conv(channels, 1, 1)
    signs = (-1.0) ** torch.arange(channels)
    layer.weight = nn.Parameter((_VOTES / channels * signs).view_as(layer.weight))
    layer.bias = nn.Parameter(torch.full((1,), float(_FIRST_LOGIT)))
    return layer


def two_thirds(maps: Tensor) -> Tensor:
    """Adaptive max-pooling plus average-pooling to 2/3 of the size, in a form that ONNX exports."""
    pooled = functional.max_pool2d(maps, 2, stride=1) + functional.avg_pool2d(maps, 2, stride=1)
    for dim in (2, 3):
        starts = torch.arange(maps.shape[dim] * 2 // 3, device=maps.device) * 3 // 2
        pooled = pooled.index_select(dim, starts)
    return pooled


class Msfa(nn.Module):
    """Multi-scale frequency-aware attention, over three maps of one size (Eqs. 14-17).

    A part that is left out passes its input through.
    """

    def __init__(self, width: int, parts: Collection[AttentionPart]) -> None:
        super().__init__()
        self.spatial: nn.Module = nn.Identity()
        if "spatial" in parts:
            self.spatial = nn.Sequential(conv_block(width, width), conv_block(width, width))
        self.frequency = FrequencyBranch(width) if "frequency" in parts else nn.Identity()
        gated = _SCALES if "gates" in parts else ()
        self.spatial_gates = nn.ModuleList(TriChannelGate(width) for _ in gated)
        self.frequency_gates = nn.ModuleList(TriChannelGate(width) for _ in gated)
        self.spatial_out = conv(len(_SCALES) * width, width, 1)
        self.frequency_out = conv(len(_SCALES) * width, width, 1)

    def forward(self, scales: list[Tensor]) -> Tensor:
        stacked = torch.cat(scales).contiguous(memory_format=torch.channels_last)
        spatial = self.spatial(stacked).unflatten(0, (len(scales), -1)).unbind()  # Eq. 14
        frequency = self.frequency(stacked).unflatten(0, (len(scales), -1)).unbind()
        if self.spatial_gates:  # Eq. 16
            spatial, frequency = (
                _gated(self.spatial_gates, spatial, frequency),
                _gated(self.frequency_gates, frequency, spatial),
            )
        return torch.add(  # Eq. 17
            self.spatial_out(torch.cat(spatial, dim=1)),
            self.frequency_out(torch.cat(frequency, dim=1)),
        )


def _gated(gates: nn.ModuleList, maps: Sequence[Tensor], others: Sequence[Tensor]) -> list[Tensor]:
    summaries = [other.mean(dim=(2, 3)) for other in others]
    return [gate(one, summaries) for gate, one in zip(gates, maps, strict=True)]


class FrequencyBranch(nn.Module):
    """Eq. 14's second line."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix = conv(2 * width, 2 * width, 1, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        return in_frequency(maps, self.mix).contiguous(memory_format=torch.channels_last)


class TriChannelGate(nn.Module):
    """Eq. 15: weights a map's channels by the (B, C) means of three other maps."""

    def __init__(self, width: int) -> None:
        super().__init__()
        narrow = width // _GATE_REDUCTION
        self.mlps = nn.ModuleList(
            nn.Sequential(
                nn.Linear(width, narrow, bias=False),
                nn.ReLU(),
                nn.Linear(narrow, width, bias=False),
            )
            for _ in _SCALES
        )

    def forward(self, maps: Tensor, summaries: Sequence[Tensor]) -> Tensor:
        votes = [mlp(summary) for mlp, summary in zip(self.mlps, summaries, strict=True)]
        return maps * torch.stack(votes).sigmoid().mean(dim=0)[..., None, None]


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.block = conv_block(width, width)

    def forward(self, maps: Tensor) -> Tensor:
        return torch.add(maps, self.block(maps))
