"""8-bit linear layers for x86 processors."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from camoseg.runtime.fast_paths import agrees_with_stock
from camoseg.runtime.rounding import (
    ROTATION,
    ZERO_POINT,
    Rounded,
    rotated,
    token_steps,
    wide_layers,
)

_TRIAL_WIDTH = 256


class _QuantisedMatmul:
    """An int8 product, with a scale for each output channel and for each input token.

    A few of a vision transformer's tokens are many times larger than the rest, so one scale for
    the whole input would round the others to zero. Results are also independent of the batch.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        integers, self.scales = Rounded.of(weight)
        self.packed = torch.ops.onednn.qlinear_prepack(integers, None)
        self.zero_points = torch.zeros(len(weight), dtype=torch.long)
        self.offset = torch.zeros(len(weight)) if bias is None else bias.detach().clone()

    def __call__(self, tokens: Tensor) -> Tensor:
        tokens = rotated(tokens)
        steps = token_steps(tokens)
        # The cast truncates, so adding a half beyond the zero point rounds. Casting
        # through int16 is three times as fast as casting straight to uint8.
        levels = tokens.mul_(steps.reciprocal()).add_(ZERO_POINT + 0.5)
        rounded = levels.to(torch.int16).to(torch.uint8)
        products = torch.ops.onednn.qlinear_pointwise(
            rounded, 1.0, ZERO_POINT, self.packed, self.scales, self.zero_points,
            None, 1.0, 0, torch.float32, "none", [], "",
        )  # fmt: skip
        return torch.addcmul(self.offset, products, steps, out=products)


class Int8Linear(nn.Module):
    """With `passes_gradients`, earlier layers can learn, through a backward pass in int8."""

    def __init__(self, linear: nn.Linear, *, passes_gradients: bool = False) -> None:
        super().__init__()
        self.product = _QuantisedMatmul(linear.weight, linear.bias)
        self.transposed = _QuantisedMatmul(linear.weight.T) if passes_gradients else None

    def forward(self, inputs: Tensor) -> Tensor:
        tokens = inputs.reshape(-1, inputs.shape[-1]).float()
        outputs: Tensor = (
            _Int8Function.apply(tokens, self) if self.transposed else self.product(tokens)
        )
        return outputs.view(*inputs.shape[:-1], -1)


class _Int8Function(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tokens: Tensor, layer: Int8Linear) -> Tensor:
        context.transposed = layer.transposed
        return layer.product(tokens)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.transposed(gradient), None


@cache
def int8_works() -> bool:
    """Whether this torch's private oneDNN operators still give what `nn.Linear` gives."""

    def trial() -> tuple[Tensor, Tensor]:
        linear, tokens = nn.Linear(_TRIAL_WIDTH, 32), torch.randn(2, 5, _TRIAL_WIDTH)
        # These would overflow if the operator added other pairs of products than `Rounded` expects.
        signs = torch.tensor([[1.0, -1, 1, -1], [1, -1, -1, 1]]).repeat(1, _TRIAL_WIDTH // 4)
        linear.weight[:2] = rotated(signs, ROTATION.T) / 16
        tokens[0, :2] = rotated(signs, ROTATION.T)
        return Int8Linear(linear)(tokens), linear(tokens)

    return agrees_with_stock("int8", "torch", trial, tolerance=0.03)


def quantise(network: nn.Module, *, passes_gradients: bool = False) -> None:
    """Replace the network's wide linear layers with `Int8Linear`, in place."""
    for name, layer in wide_layers(network).items():
        network.set_submodule(name, Int8Linear(layer, passes_gradients=passes_gradients))
