"""Losses that recipes share. Maps are (B, 1, H, W), and a weight of 0 ignores a pixel."""

from torch import Tensor
from torch.nn import functional

_PIXELS = (1, 2, 3)


def bce_iou(logits: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """Weighted cross-entropy plus one less the soft IoU, for each image, then averaged."""
    logits = logits.float()  # a sum over an image overflows half precision
    errors = functional.binary_cross_entropy_with_logits(logits, target, weight, reduction="none")
    bce = errors.sum(_PIXELS) / weight.sum(_PIXELS).clamp_min(1)
    probs = logits.sigmoid()
    shared = (weight * probs * target).sum(_PIXELS)
    either = (weight * (probs + target)).sum(_PIXELS) - shared
    return (bce + 1 - (shared + 1) / (either + 1)).mean()
