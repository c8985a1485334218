"""Data-parallel training, on accelerate's DistributedDataParallel."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from camoseg import distributed
from camoseg.errors import CamosegError

LossFunction = Callable[[], Tensor]


class DataParallel:
    """Averages a module's gradients over the processes, for one round of training.

    accelerate keeps its state in a process-wide singleton, which a host program may have set up.
    So a single process never touches accelerate, and several adopt the host's state if it exists.
    """

    def __init__(self, module: nn.Module, device: torch.device) -> None:
        self._module = module
        self._forward: nn.Module = _LossModule(module)
        self._accelerator = _accelerator(device) if distributed.size() > 1 else None
        if self._accelerator:
            self._forward = self._accelerator.prepare_model(self._forward, device_placement=False)

    def backward(self, compute_loss: LossFunction) -> Tensor:
        """Compute this process's loss and the mean gradients. Returns the mean loss."""
        loss: Tensor = self._forward(compute_loss)
        if not self._accelerator:
            loss.backward()
            return loss.detach().float()
        with warnings.catch_warnings():
            # DDP warns about 1x1 convolutions, although their strides cannot affect the layout.
            warnings.filterwarnings("ignore", "Grad strides do not match")
            loss.backward()
        mean: Tensor = self._accelerator.reduce(loss.detach().float(), "mean")
        return mean

    def synchronise_buffers(self) -> None:
        """Give every process the first one's batch-norm statistics, as DDP does before a step."""
        if self._accelerator:
            from accelerate.utils import broadcast

            broadcast(list(self._module.buffers()))


class _LossModule(nn.Module):
    """DDP must see a step as one forward pass, but a recipe may call its module several times."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, compute_loss: LossFunction) -> Tensor:
        return compute_loss()


def _accelerator(device: torch.device) -> Any:
    from accelerate import Accelerator, DistributedDataParallelKwargs, DistributedType
    from accelerate.state import is_initialized

    distributed.connect()  # before accelerate would, with its short timeout
    on_cpu = device.type == "cpu"
    if not on_cpu and device.index != distributed.local_rank():
        raise CamosegError(
            f"Process {distributed.rank()} cannot train on {device}. Start one process for each "
            "GPU, leave --device at auto, and choose the GPUs with CUDA_VISIBLE_DEVICES."
        )
    # A student may have a head that the loss does not reach.
    options = DistributedDataParallelKwargs(find_unused_parameters=True)
    accelerator = Accelerator(cpu=on_cpu and not is_initialized(), kwargs_handlers=[options])
    needed = DistributedType.MULTI_CPU if on_cpu else DistributedType.MULTI_GPU
    if accelerator.distributed_type != needed:
        raise CamosegError(
            f"accelerate is set up for {accelerator.distributed_type.value}, but training on "
            f"{device} needs {needed.value}. Change its configuration, or launch camoseg by itself."
        )
    return accelerator
