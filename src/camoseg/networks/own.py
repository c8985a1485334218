"""A user's own network as a student."""

import copy
import hashlib
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from camoseg.errors import CamosegError
from camoseg.networks.layers import normalise

Network = nn.Module | Callable[[], nn.Module]
"""A module, which is copied, or a class or function that makes one."""

PRETRAINED_PARTS = ("network.encoder.", "network.backbone.")


class OwnNetwork(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        is_maker = callable(network) and not isinstance(network, nn.Module)
        self.network: Any = network() if is_maker else copy.deepcopy(network)
        if not isinstance(self.network, nn.Module):
            raise CamosegError(
                f"network= gave a {type(self.network).__name__}. Give a torch.nn.Module, or a "
                "function that makes one. To name one of ours, set student.network."
            )

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        result: Any = self.network(normalise(pixels))
        outputs: dict[str, Any] = (
            dict(result) if isinstance(result, Mapping) else {"logits": result}
        )
        logits = outputs.get("logits")
        if not isinstance(logits, Tensor) or logits.ndim != 4 or logits.shape[1] != 1:
            found = tuple(logits.shape) if isinstance(logits, Tensor) else type(result).__name__
            raise CamosegError(
                f"{type(self.network).__name__} returned {found}. It must return (B, 1, h, w) "
                'logits, or a dict with them under "logits".'
            )
        return outputs


def describe(network: Network) -> str:
    """The network's class and weight shapes, which must stay the same for a run to continue."""
    with torch.random.fork_rng(devices=[]):
        module = OwnNetwork(network)
    shapes = [(name, tuple(value.shape)) for name, value in module.state_dict().items()]
    return (
        f"{type(module.network).__name__} {hashlib.sha256(repr(shapes).encode()).hexdigest()[:8]}"
    )
