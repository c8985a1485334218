"""The fastest way to run a network that no longer learns."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from camoseg.errors import is_out_of_memory
from camoseg.runtime.bfloat16 import pack
from camoseg.runtime.hardware import Hardware, has_bfloat16
from camoseg.runtime.int8 import quantise

Features = dict[str, Tensor]

_HALF_DTYPES = {"bfloat16": torch.bfloat16, "mixed": torch.bfloat16, "float16": torch.float16}


def lower_precision(
    network: nn.Module, hardware: Hardware, *, passes_gradients: bool = False
) -> None:
    """Convert the linear layers to the hardware's precision. Their weights must be frozen."""
    if hardware.uses_int8:
        quantise(network, passes_gradients=passes_gradients)
    if half := _HALF_DTYPES.get(hardware.precision):
        for layer in network.modules():
            if isinstance(layer, nn.Linear):
                layer.to(half)  # autocast would convert the weights on every call
            set_attention = getattr(layer, "set_attn_implementation", None)  # of transformers
            if hardware.device.type == "cpu" and set_attention:
                set_attention("eager")  # the fused CPU kernel is slow in bfloat16


class Frozen:
    """Runs a network from (B, 3, H, W) uint8 to named tensors. Converts the network in place."""

    def __init__(self, network: nn.Module, hardware: Hardware) -> None:
        _reuse_freed_memory()
        self.hardware = hardware
        self._network = network.eval().requires_grad_(False)
        self._half = _HALF_DTYPES.get(hardware.precision)
        lower_precision(network, hardware)
        if hardware.uses_bfloat16 and has_bfloat16(hardware.device):
            pack(network)
        network.to(hardware.device)

    @torch.no_grad()
    def __call__(self, pictures: Sequence[NDArray[np.uint8]]) -> Features:
        """HWC pictures of one size to batched features. Floats are float16, as in the cache."""
        try:
            return self._run(self.hardware.move(torch.from_numpy(np.stack(pictures))))
        except RuntimeError as error:  # MPS does not raise torch.OutOfMemoryError
            is_full = isinstance(error, torch.OutOfMemoryError) or is_out_of_memory(error)
            if len(pictures) == 1 or not is_full:
                raise
        each = [self([picture]) for picture in pictures]  # the batch did not fit in memory
        return {name: torch.cat([one[name] for one in each]) for name in each[0]}

    def _run(self, pictures: Tensor) -> Features:
        with torch.autocast(pictures.device.type, self._half, enabled=self._half is not None):
            features: Features = self._network(pictures.permute(0, 3, 1, 2).contiguous())
        return {name: v.half() if v.is_floating_point() else v for name, v in features.items()}


def _reuse_freed_memory() -> None:
    """Make glibc keep freed blocks, so that each layer does not wait for fresh pages.

    glibc returns blocks over a threshold to the system, and freeing a block of nearly 32 MiB raises
    that threshold (see mallopt(3)).
    """
    np.empty(32_000_000, np.uint8)
