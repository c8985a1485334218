"""Random changes to an example. They draw only on the generator that they are given."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional
from torchvision.transforms.v2 import functional as photo

from camoseg.runtime.frozen import Features

Strength = Literal["flip", "mild", "strong"]
Recolouring = Callable[[Tensor, Generator], Tensor]
"""Of (3, H, W) uint8."""


def augment(
    features: Features, maps: Tensor, strength: Strength, random: Generator
) -> tuple[Features, Tensor]:
    """Change (C, h, w) features, with `maps` moving along.

    Cached features can only be mirrored as a grid. Bare pixels are also turned and recoloured:
    `mild` is FCL-COD's second stage, and `strong` is ST-SAM's.
    """
    if random.random() < 0.5:
        features, maps = {name: value.flip(2) for name, value in features.items()}, maps.flip(2)
    if strength == "flip" or features.keys() != {"pixels"}:
        return features, maps
    pixels = features["pixels"]
    if strength == "mild":
        if random.random() < 0.5:
            pixels, maps = _warp(pixels, maps, random.uniform(-90, 90))
        return {"pixels": _some(pixels, [(0.5, jitter(0.1))], random)}, maps

    if random.random() < 0.5:
        turns = int(random.integers(1, 4))  # with the mirror, this gives upside-down flips too
        turns = turns if pixels.shape[1] == pixels.shape[2] else 2
        pixels, maps = pixels.rot90(turns, (1, 2)), maps.rot90(turns, (1, 2))
    if random.random() < 0.75:
        kept = random.uniform(0.8, 1)  # a border crop
        shift_xy = random.uniform(kept - 1, 1 - kept, 2)
        degrees = random.uniform(-30, 30) * (random.random() < 0.5)
        pixels, maps = _warp(pixels, maps, degrees, kept, shift_xy.tolist())
    return {"pixels": _some(pixels, _STRONG, random)}, maps


def strong_view(pixels: Tensor, random: Generator) -> Tensor:
    """What FCL-COD's student sees of the teacher's picture. Nothing moves."""
    return _some(pixels, _STRONG_VIEW, random)


def _warp(
    pixels: Tensor,
    maps: Tensor,
    degrees: float,
    kept: float = 1,
    shift_xy: Sequence[float] = (0, 0),
) -> tuple[Tensor, Tensor]:
    """Turn and crop. The corners that come into view are filled by reflection."""
    cos, sin = (kept * part(math.radians(degrees)) for part in (math.cos, math.sin))
    aspect = pixels.shape[2] / pixels.shape[1]  # the grid spans -1 to 1 along both sides
    matrix = torch.tensor([[[cos, -sin / aspect, shift_xy[0]], [sin * aspect, cos, shift_xy[1]]]])
    stack = torch.cat([pixels.float(), maps])[None]
    grid = functional.affine_grid(matrix, list(stack.shape), align_corners=False)
    sample = partial(functional.grid_sample, padding_mode="reflection", align_corners=False)
    moved = sample(stack[:, :6], grid)[0]
    # A target's fourth map holds class numbers, which must be neither blended nor clamped.
    class_ids = sample(maps[None], grid, mode="nearest")[0, 3:]
    return _as_pixels(moved[:3]), torch.cat([moved[3:].clamp(0, 1), class_ids])


def _some(
    pixels: Tensor, changes: Sequence[tuple[float, Recolouring]], random: Generator
) -> Tensor:
    for chance, change in changes:
        if random.random() < chance:
            pixels = change(pixels, random)
    return pixels.contiguous()


def _as_pixels(values: Tensor) -> Tensor:
    return values.round().clamp(0, 255).to(torch.uint8)


def jitter(amount: float) -> Recolouring:
    def change(pixels: Tensor, random: Generator) -> Tensor:
        brightness, contrast, saturation = 1 + random.uniform(-amount, amount, 3)
        values = pixels.float() * brightness
        values = values.mean().lerp(values, contrast)
        return _as_pixels(values.mean(dim=0).lerp(values, saturation))

    return change


def _noise(pixels: Tensor, random: Generator) -> Tensor:
    noise = torch.from_numpy(random.standard_normal(pixels.shape, np.float32))
    return _as_pixels(pixels + noise * random.uniform(2, 8))


def _tint(pixels: Tensor, random: Generator) -> Tensor:
    return _as_pixels(pixels + torch.tensor(random.uniform(-20, 20, (3, 1, 1)), dtype=torch.float))


def _shadow(pixels: Tensor, random: Generator) -> Tensor:
    """Darken a straight band."""
    angle, middle, width = random.uniform((0, -0.7, 0.1), (math.pi, 0.7, 0.5))
    rows, columns = (torch.linspace(-1, 1, side) for side in pixels.shape[1:])
    across = rows[:, None] * math.sin(angle) + columns * math.cos(angle)
    return torch.where((across - middle).abs() < width, pixels // 2, pixels)


def _posterise(pixels: Tensor, random: Generator) -> Tensor:
    posterised: Tensor = photo.posterize(pixels, int(random.integers(4, 7)))
    return posterised


_STRONG: Sequence[tuple[float, Recolouring]] = (
    (0.5, jitter(0.5)),
    (0.5, _tint),
    (0.5, lambda pixels, random: pixels[random.permutation(3).tolist()]),
    (0.25, lambda pixels, _: photo.equalize(pixels)),
    (0.25, _posterise),
    (0.2, lambda pixels, _: photo.rgb_to_grayscale(pixels, 3)),
    (0.2, lambda pixels, random: photo.gaussian_blur(pixels, [5, 5], random.uniform(0.3, 1.5))),
    (0.5, _noise),
)
_STRONG_VIEW: Sequence[tuple[float, Recolouring]] = (
    (0.5, _posterise),
    (0.5, lambda pixels, _: photo.equalize(pixels)),
    (0.5, lambda pixels, random: photo.adjust_sharpness(pixels, random.uniform(1.5, 3))),
    (0.5, lambda pixels, _: photo.solarize(pixels, 128)),
    (0.5, jitter(0.2)),
    (0.5, _shadow),
)
