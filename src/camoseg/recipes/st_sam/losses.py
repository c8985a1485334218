"""ST-SAM's loss (Eqs. 10-12). Maps are (B, 1, H, W), and a weight of 0 ignores a pixel."""

import math

from torch import Tensor
from torch.nn import functional

from camoseg.networks.layers import resize
from camoseg.recipes.st_sam.settings import LossSettings
from camoseg.training.losses import PIXELS, Outputs, all_logits, bce_iou, uncertainty


def total_loss(
    outputs: Outputs, target: Tensor, weight: Tensor, ramp: float, settings: LossSettings
) -> Tensor:
    """Eq. 12. Each coarser output counts half as much as the one before."""
    maps = all_logits(outputs)
    emphasis = weight * outline_emphasis(target, settings.window)
    loss = settings.uncertainty_weight * ramp * uncertainty(maps[0], weight)
    for level, logits in enumerate(maps):
        loss = loss + bce_iou(logits, target, emphasis) / 2**level
    if "edges" in outputs:
        outline = edge_target(target) * weight
        edges = resize(outputs["edges"].float(), target.shape[2:]) * weight
        for level, edge in enumerate(edges.split(1, dim=1), 1):
            loss = loss + settings.edge_weight * edge_dice(edge, outline) / 2**level
    return loss


def outline_emphasis(target: Tensor, window: int) -> Tensor:
    """The structural loss's weights: 1 plus 5 times a pixel's difference from its surroundings."""
    half = window // 2
    down = functional.avg_pool2d(functional.pad(target, (half,) * 4), (window, 1), stride=1)
    return 1 + 5 * (functional.avg_pool2d(down, (1, window), stride=1) - target).abs()


def edge_target(target: Tensor) -> Tensor:
    """The mask's outermost pixels. The image's own border is no edge."""
    mask = (target > 0.5).float()
    return mask * functional.max_pool2d(1 - mask, 3, stride=1, padding=1)


def edge_dice(edge: Tensor, outline: Tensor) -> Tensor:
    """Eq. 10."""
    shared, squares = (edge * outline).sum(PIXELS), (edge.square() + outline.square()).sum(PIXELS)
    return (1 - (2 * shared + 1) / (squares + 1)).mean()


def sawtooth(step: int, epoch_steps: int) -> float:
    """Eq. 11's weight as the authors' release has it, rising from 0 within each epoch."""
    return (1 - math.cos(math.pi * (step % epoch_steps) / epoch_steps)) / 2
