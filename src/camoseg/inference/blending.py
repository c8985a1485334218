"""Join the logits of an image's tiles without a seam."""

from collections.abc import Iterator

import torch
from torch import Tensor

from camoseg.imaging.tiles import OVERLAP, tiles, window
from camoseg.networks.layers import resize


def blend(all_logits: Iterator[Tensor], size_hw: tuple[int, int], tile: int | None) -> Tensor:
    """Take a (1, 1, h, w) map for each of an image's `tiles`, and give one map for the image.

    A tile's weight falls towards its border, where the network has seen only part of an object.
    """
    crops = tiles(size_hw, tile)
    if crops == [None]:
        return next(all_logits)
    total, weights = torch.zeros(size_hw), torch.zeros(size_hw)
    for place in map(window, crops):
        height, width = total[place].shape
        weight = _ramp(height)[:, None] * _ramp(width)
        total[place] += weight * resize(next(all_logits), (height, width))[0, 0]
        weights[place] += weight
    return total.div_(weights)[None, None]


def _ramp(length: int) -> Tensor:
    centres = torch.arange(length) + 0.5
    return (torch.minimum(centres, length - centres) / (OVERLAP * length)).clamp_max(1)
