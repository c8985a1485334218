"""Losses for a student's classes and cores. Targets are (B, 1, H, W), at the view's size."""

import torch
from torch import Tensor
from torch.nn import functional

_CORE_WEIGHT, _CLASS_WEIGHT = 2, 0.5  # beside the mask's loss
_BACKGROUND_WEIGHT = 0.05  # a core matters only inside the mask


def core_loss(logits: Tensor, cores: Tensor, mask: Tensor, weight: Tensor) -> Tensor:
    """Cross-entropy with each pixel's depth in its object. All four maps are of one size."""
    weight = weight * (mask + _BACKGROUND_WEIGHT)
    errors = functional.binary_cross_entropy_with_logits(logits, cores, reduction="none")
    return _CORE_WEIGHT * (errors * weight).sum() / weight.sum().clamp_min(1)


def class_loss(logits: Tensor, class_ids: Tensor, class_weights: Tensor) -> Tensor:
    """Cross-entropy on the pixels whose class is known, which have ids from 1.

    Each class in an image counts the same, whatever its area, times its entry in `class_weights`.
    """
    shares = _class_shares(class_ids, *logits.shape[1:])
    errors = -(shares * logits.log_softmax(dim=1)).sum(dim=(2, 3)) / (shares.sum(dim=(2, 3)) + 1)
    return _CLASS_WEIGHT * (errors * class_weights).sum(dim=1).mean()


def _class_shares(class_ids: Tensor, classes: int, height: int, width: int) -> Tensor:
    """(B, classes, height, width): how much of each cell each class covers."""
    rows, columns = (
        torch.arange(pixels, device=class_ids.device) * cells // pixels
        for pixels, cells in zip(class_ids.shape[2:], (height, width), strict=True)
    )
    places = ((class_ids.long() * height + rows[:, None]) * width + columns).flatten(1)
    counts = class_ids.new_zeros(len(class_ids), (classes + 1) * height * width)
    counts.scatter_add_(1, places, class_ids.new_ones(()).expand_as(places))
    return counts.view(-1, classes + 1, height, width)[:, 1:] * (height * width / places.shape[1])
