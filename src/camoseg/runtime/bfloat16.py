"""bfloat16 linear layers for x86 processors that have instructions for it."""

from typing import cast

import torch
from torch import Tensor, nn

_USUAL_TOKENS = 1024  # only a hint for the weights' layout


class PackedLinear(nn.Module):
    """Lays out its weights for oneDNN once, where nn.Linear does it on every call."""

    def __init__(self, linear: nn.Linear, *, gelu: bool = False) -> None:
        super().__init__()
        weight = linear.weight.detach().bfloat16()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(weight, _USUAL_TOKENS)
        self.offset = None if linear.bias is None else linear.bias.detach().bfloat16()
        self.activation = "gelu" if gelu else "none"

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise(
            inputs.bfloat16(), self.packed, self.offset, self.activation, [], "none"
        )
        return outputs


def pack(network: nn.Module) -> None:
    """No gradient passes afterwards. A linear layer and the GELU after it become one step."""
    for name, layer in network.named_children():
        if type(layer) is nn.Linear:
            network.add_module(name, PackedLinear(layer))
        elif isinstance(layer, nn.Sequential) and [*map(type, layer)] == [nn.Linear, nn.GELU]:
            network.add_module(name, PackedLinear(cast(nn.Linear, layer[0]), gelu=True))
        else:
            pack(layer)
