"""Weights as small integers: the form in which they are saved, and in which int8 multiplies them.

A vision transformer has a few huge channels, whose scale would leave the rest only a few levels.
So each group of input channels is first rotated by a Hadamard matrix, which spreads a huge value
over its group, as in "QuaRot: Outlier-Free 4-Bit Inference in Rotated LLMs". A layer's inputs get
the same rotation, so its products are unchanged.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

ZERO_POINT = 128  # of rounded inputs, which are unsigned

_LARGEST = 127
_NARROWEST = 256  # with fewer input features, quantising them costs more time than int8 saves
_GROUP = 32  # wider groups take longer to rotate, and gain little
_TINY = 1e-30


def _hadamard() -> Tensor:
    """Its rows have Rudin-Shapiro signs, which also spread an offset that all channels share."""
    numbers = range(_GROUP)
    signs = [[(-1) ** (i & (j ^ i >> 1)).bit_count() for j in numbers] for i in numbers]
    return torch.tensor(signs, dtype=torch.float32, device="cpu") / math.sqrt(_GROUP)


ROTATION = _hadamard()  # saved models depend on it


class Rounded(NamedTuple):
    """A linear layer's weights, rotated and rounded."""

    integers: Tensor  # (outputs, inputs) int8
    scales: Tensor  # (outputs,)

    @classmethod
    def of(cls, weight: Tensor) -> "Rounded":
        """Weights that were `restored` give the same integers again."""
        rows = rotated(weight.detach().float())
        # Without VNNI, a processor adds neighbouring products in 16 bits, so a pair's sum must fit
        # in 8 bits too. Every processor gets the same weights, so that a model gives one answer.
        pair_sums = rows[:, ::2] + rows[:, 1::2]
        scales = torch.maximum(_absolute_max(rows), _absolute_max(pair_sums)) / _LARGEST
        return cls(rows.div_(scales).round_().to(torch.int8), scales[:, 0])

    def restored(self) -> Tensor:
        return rotated(self.integers.float(), ROTATION.T).mul_(self.scales[:, None])


def is_worth_rounding(weight: Tensor) -> bool:
    return (
        weight.ndim == 2
        and weight.shape[1] >= _NARROWEST
        and not any(side % _GROUP for side in weight.shape)
    )


def wide_layers(network: nn.Module) -> dict[str, nn.Linear]:
    """The layers that are worth rounding, by name."""
    linear = ((name, layer) for name, layer in network.named_modules() if type(layer) is nn.Linear)
    return {name: layer for name, layer in linear if is_worth_rounding(layer.weight)}


def token_steps(tokens: Tensor) -> Tensor:
    """(N, 1): the value of one level, for each of (N, C) rotated tokens."""
    return _absolute_max(tokens) / _LARGEST


def rotated(rows: Tensor, rotation: Tensor = ROTATION) -> Tensor:
    """A new (N, C) float32 tensor."""
    with torch.autocast("cpu", enabled=False):
        return (rows.reshape(-1, _GROUP) @ rotation).view(-1, rows.shape[1])


def _absolute_max(rows: Tensor) -> Tensor:
    """(N, 1) from (N, C). It is never zero."""
    highest, lowest = rows.amax(dim=1, keepdim=True), rows.amin(dim=1, keepdim=True)
    return torch.maximum(highest, -lowest).clamp_min(_TINY)
