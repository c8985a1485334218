"""bfloat16 linear layers for x86 processors with AVX-512 bfloat16."""

from functools import cache
from typing import cast

import torch
from torch import Tensor, nn

from camoseg.runtime.fast_paths import agrees_with_stock

_USUAL_TOKENS = 1024  # only a hint for the weights' layout


class PackedLinear(nn.Module):
    """Lays out its weights for oneDNN once, whereas nn.Linear does so on every call."""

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
    """Replace linear layers with `PackedLinear` in place, fusing each with a GELU that follows.

    Gradients no longer pass through the network. If packing fails its check, nothing changes.
    """
    if _packing_works():
        _pack(network)


@cache
def _packing_works() -> bool:
    def trial() -> tuple[Tensor, Tensor]:
        network = nn.Sequential(nn.Sequential(nn.Linear(32, 64), nn.GELU()), nn.Linear(64, 32))
        stock = network(tokens := torch.randn(2, 5, 32))
        _pack(network)
        return network(tokens), stock

    return agrees_with_stock("packed bfloat16", "torch", trial, tolerance=0.03)


def _pack(network: nn.Module) -> None:
    for name, layer in network.named_children():
        if type(layer) is nn.Linear:
            network.add_module(name, PackedLinear(layer))
        elif isinstance(layer, nn.Sequential) and [*map(type, layer)] == [nn.Linear, nn.GELU]:
            network.add_module(name, PackedLinear(cast(nn.Linear, layer[0]), gelu=True))
        else:
            _pack(layer)
