"""A frozen DINOv2 in the place of the papers' encoders."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from camoseg.networks.heads import DroppedProjection
from camoseg.networks.layers import conv_block, resize
from camoseg.networks.timm_encoder import STRIDES

_WIDTH = 64
_DETAIL_WIDTH = 16
_DROPOUT = 0.3


class PatchPyramid(nn.Module):
    """Four levels at `STRIDES` of a picture, from patch features that have only one size.

    Patches are coarse, so the finest level also has features of the pixels.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.project = DroppedProjection(channels, _WIDTH, _DROPOUT)
        self.detail = nn.Sequential(
            conv_block(3, _DETAIL_WIDTH, stride=2),
            conv_block(_DETAIL_WIDTH, _DETAIL_WIDTH, stride=2),
        )
        self.channels = [_WIDTH + _DETAIL_WIDTH] + [_WIDTH] * len(STRIDES[1:])

    def forward(self, images: Tensor, patches: Tensor) -> list[Tensor]:
        """`images` are normalised, and `patches` (B, C, h, w) span the same scene."""
        detail = self.detail(images.contiguous(memory_format=torch.channels_last))
        grid = functional.gelu(self.project(patches.float()))
        grid = resize(grid.contiguous(memory_format=torch.channels_last), detail.shape[2:])
        coarser = [functional.avg_pool2d(grid, stride // STRIDES[0]) for stride in STRIDES[1:]]
        return [torch.cat([grid, detail], dim=1), *coarser]
