"""Join the logits of an image's tiles without a seam."""

from collections.abc import Iterator
from itertools import chain

import torch
from torch import Tensor

from camoseg.imaging.tiles import OVERLAP, tiles, window
from camoseg.networks.layers import resize


def blend(all_logits: Iterator[Tensor], size_hw: tuple[int, int], tile: int | None) -> Tensor:
    """Take (1, C, h, w) maps for each of an image's `tiles`, and give maps for the image.

    A tile's weight falls towards its border, where the network has seen only part of an object.
    """
    crops, first = tiles(size_hw, tile), next(all_logits)
    if crops == [None]:
        return first
    total, weights = torch.zeros(first.shape[1], *size_hw), torch.zeros(size_hw)
    for (rows, columns), logits in zip(
        map(window, crops), chain([first], all_logits), strict=False
    ):
        height, width = weights[rows, columns].shape
        weight = _ramp(height)[:, None] * _ramp(width)
        total[:, rows, columns] += weight * resize(logits, (height, width))[0]
        weights[rows, columns] += weight
    return total.div_(weights)[None]


def _ramp(length: int) -> Tensor:
    centres = torch.arange(length) + 0.5
    return (torch.minimum(centres, length - centres) / (OVERLAP * length)).clamp_max(1)
