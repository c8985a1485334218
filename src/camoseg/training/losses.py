"""Losses that recipes share. Maps are (B, 1, H, W) float32, and a weight of 0 ignores a pixel."""

import math
from collections.abc import Callable, Mapping

import torch
from torch import Tensor
from torch.nn import functional

from camoseg.errors import CamosegError
from camoseg.networks.dinov2 import PATCH
from camoseg.networks.layers import resize

Outputs = Mapping[str, Tensor]
Loss = Callable[[Outputs, Tensor, Tensor, int], Tensor]
"""Takes a student's outputs, the target, the pixels' weights and the step's number in the round."""

MapLoss = Callable[[Tensor, Tensor, Tensor], Tensor]
"""Takes one map of logits, the target and the pixels' weights."""

PIXELS = (1, 2, 3)

_PEAK_WEIGHT = 0.1
_FAINT = 0.05  # a target under this is background
_OUTSIDE_WEIGHT = 10
_CROSSING = 3  # pixels: the least width of an object that is learned from its box


def all_logits(outputs: Outputs) -> list[Tensor]:
    """The main map, and then any side outputs resized to match."""
    logits = outputs["logits"].float()  # a sum over an image overflows half precision
    if "sides" not in outputs:
        return [logits]
    return [logits, *resize(outputs["sides"].float(), logits.shape[2:]).split(1, dim=1)]


def on_every_output(loss: MapLoss) -> Loss:
    def total(outputs: Outputs, target: Tensor, weight: Tensor, _: int) -> Tensor:
        first, *sides = (loss(logits, target, weight) for logits in all_logits(outputs))
        return sum(sides, first)

    return total


def describe_loss(loss: MapLoss) -> str:
    """Check a user's loss, and describe its value on fixed maps, so that a changed loss shows."""
    ramp = torch.linspace(0, 1, 2 * 64 * 64).view(2, 1, 64, 64)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            value = loss((ramp * 99).sin().requires_grad_() * 3, ramp.mT.round(), 1 - ramp / 2)
    except TypeError as error:
        raise CamosegError(f"loss= must take logits, target and weight: {error}") from error
    if not isinstance(value, Tensor) or value.numel() != 1 or not value.requires_grad:
        raise CamosegError("loss= must return one number, as a tensor that has a gradient.")
    return f"a loss of {value.item():.4g} on the trial maps"


def weighted_mean(values: Tensor, weight: Tensor) -> Tensor:
    """Over each image's pixels. Returns (B,)."""
    return (values * weight).sum(PIXELS) / weight.sum(PIXELS).clamp_min(1)


def bce(logits: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    errors = functional.binary_cross_entropy_with_logits(logits, target, reduction="none")
    return weighted_mean(errors, weight).mean()


def bce_iou(logits: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """Weighted cross-entropy plus one less the soft IoU, for each image, then averaged.

    An empty image gets no IoU term. That term would push every probability towards zero, and so
    shrink the masks of other images.
    """
    probs = logits.sigmoid()
    shared = (weight * probs * target).sum(PIXELS)
    either = (weight * (probs + target)).sum(PIXELS) - shared
    overlap = (1 - (shared + 1) / (either + 1)) * (target.amax(PIXELS) > 0)
    return bce(logits, target, weight) + overlap.mean()


def pooled_bce_iou(logits: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """`bce_iou` over the batch as one image, so that false objects in blank tiles cost IoU too."""
    return bce_iou(*(maps.flatten(0, 2)[None, None] for maps in (logits, target, weight)))


def peak_loss(logits: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """Cross-entropy of each map's highest logit on its objects, and of the highest away from them.

    A false speck costs almost nothing as a share of the pixels, yet it is a false alarm, and
    presence is read from the highest logit.
    """
    peaks = functional.max_pool2d(functional.avg_pool2d(logits, 2), PATCH // 2)
    on_object = functional.max_pool2d(target * weight, PATCH) >= 0.5
    perhaps = functional.max_pool2d(torch.maximum(target, 1 - weight), PATCH)
    is_far = functional.max_pool2d(perhaps, 3, stride=1, padding=1) < _FAINT
    false, true = (peaks.masked_fill(~its, -math.inf).amax(PIXELS) for its in (is_far, on_object))
    missed = functional.softplus(-true.nan_to_num(neginf=0)) * true.isfinite()
    return _PEAK_WEIGHT * (functional.softplus(false) + missed).mean()


def box_loss(logits: Tensor, boxes: Tensor, weight: Tensor) -> Tensor:
    """Learn masks from a map of tight boxes, by the two things that a box makes certain.

    Everything outside is background, and every row and column inside crosses the object. The
    student's likeliest pixels in that row or column are taken for the crossing. A weak
    penalty on the area keeps the object from widening to fill its box.
    """
    inside = boxes > 0.5
    outside = weight * ~inside
    total = _OUTSIDE_WEIGHT * (functional.softplus(logits) * outside).sum() / (outside.sum() + 1)
    # Smoothing stops the student from satisfying a box with single, scattered pixels.
    smooth = functional.avg_pool2d(logits, 3, stride=1, padding=1).masked_fill(~inside, -math.inf)
    for axis in (2, 3):
        likeliest = smooth.topk(_CROSSING, dim=axis).values
        is_inside = likeliest.isfinite()
        errors = functional.softplus(-likeliest.nan_to_num(neginf=0)) * is_inside
        total = total + errors.sum() / is_inside.sum().clamp_min(1) / 2
    return total + (logits.sigmoid() * inside).sum() / inside.sum().clamp_min(1)


def uncertainty(logits: Tensor, weight: Tensor) -> Tensor:
    """1 where the probability is a half, 0 where it is sure (ST-SAM Eq. 11, FCL-COD Eq. 18)."""
    return weighted_mean(1 - (2 * logits.sigmoid() - 1).square(), weight).mean()
