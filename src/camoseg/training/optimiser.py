"""How a network is fitted: the settings that every recipe has, and the optimiser they make."""

from collections import defaultdict
from collections.abc import Callable
from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import nn

from camoseg.settings import Settings
from camoseg.training.augmentation import Strength
from camoseg.training.loop import Schedule

Optimiser = Literal["adamw", "adam", "sgd"]

_MOMENTUM = 0.9


class FitSettings(Settings):
    batch_size: PositiveInt = 8
    optimiser: Optimiser = "adamw"
    learning_rate: PositiveFloat = 4e-3
    # Pretrained weights learn at this share of the rate, since the full rate would ruin them.
    encoder_rate_share: NonNegativeFloat = 0.025
    weight_decay: NonNegativeFloat = 0.05
    largest_gradient: NonNegativeFloat = 5  # 0: no clipping
    augmentation: Strength = "mild"

    def schedule(self, steps: int, learning_rate: Callable[[int], float]) -> Schedule:
        return Schedule(steps, self.batch_size, learning_rate, self.largest_gradient)


def new_optimiser(
    module: nn.Module, settings: FitSettings, pretrained_parts: tuple[str, ...] = ()
) -> torch.optim.Optimizer:
    """`pretrained_parts` are prefixes of the weights' names. The loop sets the rate."""
    shares: dict[float, list[nn.Parameter]] = defaultdict(list)
    for name, weight in module.named_parameters():
        share = settings.encoder_rate_share if name.startswith(pretrained_parts) else 1
        shares[share].append(weight)
    groups = [{"params": weights, "lr_scale": share} for share, weights in shares.items()]
    if settings.optimiser == "sgd":
        return torch.optim.SGD(groups, momentum=_MOMENTUM, weight_decay=settings.weight_decay)
    # The fused kernel assumes that a weight and its state have the same memory layout. Restored
    # state is contiguous, so channels-last weights must use the plain kernel.
    is_contiguous = all(weight.is_contiguous() for weight in module.parameters())
    kind = torch.optim.AdamW if settings.optimiser == "adamw" else torch.optim.Adam
    return kind(groups, weight_decay=settings.weight_decay, fused=is_contiguous)
