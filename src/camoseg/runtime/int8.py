"""8-bit linear layers for x86 processors."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

_NARROWEST = 256  # below this, rounding the input takes longer than the product saves
_TINY = 1e-30


class _Rounded:
    """Weights have a scale for each output and inputs one for each token.

    A few of a vision transformer's tokens are many times larger than the rest, so one scale for
    the whole input would round the others away. It also makes results independent of the batch.
    """

    def __init__(self, weight: Tensor, steps: int, bias: Tensor | None = None) -> None:
        self.scales = _peaks(weight)[:, 0] / steps
        rounded = (weight / self.scales[:, None]).round_().to(torch.int8).contiguous()
        self.packed = torch.ops.onednn.qlinear_prepack(rounded, None)
        self.zero_points = torch.zeros(len(weight), dtype=torch.long)
        self.offset = torch.zeros(len(weight)) if bias is None else bias.detach().clone()

    def __call__(self, tokens: Tensor) -> Tensor:
        steps = _peaks(tokens) / 127
        # The cast truncates, so adding a half beyond the zero point of 128 rounds. It is three
        # times as fast by way of 16 bits.
        rounded = (tokens * steps.reciprocal()).add_(128.5).to(torch.int16).to(torch.uint8)
        products = torch.ops.onednn.qlinear_pointwise(
            rounded, 1.0, 128, self.packed, self.scales, self.zero_points,
            None, 1.0, 0, torch.float32, "none", [], "",
        )  # fmt: skip
        return torch.addcmul(self.offset, products, steps, out=products)


def _peaks(rows: Tensor) -> Tensor:
    highest, lowest = rows.amax(dim=1, keepdim=True), rows.amin(dim=1, keepdim=True)
    return torch.maximum(highest, -lowest).clamp_min_(_TINY)


@cache
def _weight_steps() -> int:
    """Without VNNI, pairs of products are added in 16 bits, which 8-bit weights overflow."""
    ones = torch.ones(_NARROWEST, _NARROWEST)
    return 127 if _Rounded(ones, 127)(ones).allclose(ones * _NARROWEST) else 63


class Int8Linear(nn.Module):
    """With `passes_gradients`, layers before it can learn: gradients go back in 8 bits too."""

    def __init__(self, linear: nn.Linear, *, passes_gradients: bool = False) -> None:
        super().__init__()
        weight, steps = linear.weight.detach(), _weight_steps()
        self.forth = _Rounded(weight, steps, linear.bias)
        self.back = _Rounded(weight.T, steps) if passes_gradients else None

    def forward(self, inputs: Tensor) -> Tensor:
        tokens = inputs.reshape(-1, inputs.shape[-1]).float()
        outputs: Tensor = _BothWays.apply(tokens, self) if self.back else self.forth(tokens)
        return outputs.view(*inputs.shape[:-1], -1)


class _BothWays(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tokens: Tensor, layer: Int8Linear) -> Tensor:
        context.back = layer.back
        return layer.forth(tokens)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.back(gradient), None


def quantise(network: nn.Module, *, passes_gradients: bool = False) -> None:
    for name, layer in list(network.named_modules()):
        if type(layer) is nn.Linear and layer.in_features >= _NARROWEST:
            network.set_submodule(name, Int8Linear(layer, passes_gradients=passes_gradients))
