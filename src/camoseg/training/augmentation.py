"""Random changes to an example, for students that learn from pixels."""

import numpy as np
import torch
from torch import Tensor

_COLOUR_CHANGE = 0.3


def augment(pixels: Tensor, maps: Tensor, random: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Mirror, turn and recolour (3, S, S) uint8 pixels. `maps`, (C, S, S), move with them."""
    if random.random() < 0.5:
        pixels, maps = pixels.flip(2), maps.flip(2)
    turns = int(random.integers(4))
    pixels, maps = pixels.rot90(turns, (1, 2)), maps.rot90(turns, (1, 2))
    brightness, contrast, saturation = 1 + random.uniform(-_COLOUR_CHANGE, _COLOUR_CHANGE, 3)
    values = pixels.float() * brightness
    values = values.mean().lerp(values, contrast)
    values = values.mean(dim=0).lerp(values, saturation)
    return values.clamp(0, 255).to(torch.uint8), maps
