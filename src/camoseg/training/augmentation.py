"""Random changes to an example."""

import numpy as np
import torch
from torch import Tensor

from camoseg.runtime.frozen import Features

_COLOUR_CHANGE = 0.3


def augment(
    features: Features, maps: Tensor, random: np.random.Generator
) -> tuple[Features, Tensor]:
    """Change (C, h, w) features, with `maps` moving along.

    Cached features can only be mirrored as a grid. Bare pixels are also turned and recoloured.
    """
    if random.random() < 0.5:
        features, maps = {name: value.flip(2) for name, value in features.items()}, maps.flip(2)
    if features.keys() != {"pixels"}:
        return features, maps
    pixels = features["pixels"]
    turns = int(random.integers(4))
    pixels, maps = pixels.rot90(turns, (1, 2)), maps.rot90(turns, (1, 2))
    brightness, contrast, saturation = 1 + random.uniform(-_COLOUR_CHANGE, _COLOUR_CHANGE, 3)
    values = pixels.float() * brightness
    values = values.mean().lerp(values, contrast)
    values = values.mean(dim=0).lerp(values, saturation)
    return {"pixels": values.clamp(0, 255).to(torch.uint8)}, maps
