"""Random crops of a view or its cached features, for a decoder that works at full resolution."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from camoseg.networks.dinov2 import PATCH
from camoseg.runtime.frozen import Features
from camoseg.training.augmentation import jitter

CROPS_PER_EXAMPLE = 2  # reading an example costs about as much as learning from one crop

_SIDE = 12  # in patches
_ON_AN_OBJECT = 0.7  # of the crops; the others lie anywhere
_OFF_CENTRE = 0.4  # of a crop's side: how far from its middle that object may lie
_JITTER = 0.25  # of the pixels' contrast, and of their brightness, which is in standard deviations


def random_crop(features: Features, maps: Tensor, random: Generator) -> tuple[Features, Tensor]:
    """Crop, flip and turn (C, h, w) features and `maps` alike, and jitter the pixels.

    The first of `maps` is the mask. Most crops hold an object, however small the objects are.
    """
    grid_hw = np.array(features["pixels"].shape[1:]) // PATCH
    rows, side = int(grid_hw[0]), int(min(_SIDE, *grid_hw))
    occupied = (functional.max_pool2d(maps[:1], maps.shape[1] // rows)[0] > 0.25).nonzero().numpy()
    if len(occupied) and random.random() < _ON_AN_OBJECT:
        centre = random.choice(occupied) + 0.5 + random.uniform(-1, 1, 2) * _OFF_CENTRE * side
    else:
        centre = random.uniform(0, grid_hw)
    top, left = np.round(centre - side / 2).clip(0, grid_hw - side).astype(int).tolist()
    is_mirrored, turns = random.random() < 0.5, int(random.integers(4))

    def moved(values: Tensor) -> Tensor:
        part = _cut(values, top, left, side, rows)
        return (part.flip(2) if is_mirrored else part).rot90(turns, (1, 2))

    crop = _changed(features, moved)
    return crop | {"pixels": _jittered(crop["pixels"], random)}, moved(maps)


def corner_crop(features: Features) -> Features:
    """A crop of the size that `random_crop` gives."""
    rows, columns = (length // PATCH for length in features["pixels"].shape[1:])
    return _changed(features, lambda values: _cut(values, 0, 0, min(_SIDE, rows, columns), rows))


def _changed(features: Features, move: Callable[[Tensor], Tensor]) -> Features:
    """The leading tokens have no place in the picture, so they stay as they are."""
    return {name: v if name == "leading" else move(v) for name, v in features.items()}


def _cut(values: Tensor, top: int, left: int, side: int, rows: int) -> Tensor:
    """A square that is given in patches, from a map that is `rows` patches high."""
    cell = values.shape[1] // rows
    return values[:, top * cell : (top + side) * cell, left * cell : (left + side) * cell]


def _jittered(pixels: Tensor, random: Generator) -> Tensor:
    if not pixels.is_floating_point():  # the picture itself, of which no features are cached
        return jitter(_JITTER)(pixels, random)
    contrast = float(np.exp(random.uniform(-_JITTER, _JITTER)))
    shifts = random.uniform(-_JITTER, _JITTER) + random.normal(0, _JITTER / 5, (3, 1, 1))
    return pixels.float() * contrast + torch.from_numpy(shifts).float()
