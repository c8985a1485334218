"""Augment cached features, which cannot be recoloured or relit as pixels can.

An image's mean feature says much about its habitat, light and camera. Moving patches along the gap
between two images' means therefore imitates another scene, and unlabelled images supply the means.
"""

import torch
from torch import Tensor

from camoseg.networks.layers import resize

_SCENE_SHIFT = 0.7  # at most this share of the way from the image's own mean to another


def restyled(patches: Tensor, mask: Tensor, means: Tensor) -> Tensor:
    """Shift each image's (B, C, h, w) patches, and then the patches of its object once more.

    `mask` is (B, 1, H, W), and `means` is (N, C): the mean features of N images.
    """
    patches, count = patches.to(torch.float32, copy=True), len(patches)
    first, second = means[torch.randint(len(means), (2, count), device=means.device), :, None, None]
    scene_share, object_share = torch.rand(2, count, 1, 1, 1, device=means.device)
    scene = _SCENE_SHIFT * scene_share * (first - patches.mean(dim=(2, 3), keepdim=True))
    on_object = resize(mask, patches.shape[2:])
    return patches.add_(scene).addcmul_(on_object, object_share * (first - second))
