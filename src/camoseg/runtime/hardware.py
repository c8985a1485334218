"""The device, and the precision that suits it."""

import platform
from dataclasses import dataclass
from functools import cache
from typing import Literal, get_args

import torch

from camoseg import distributed
from camoseg.errors import CamosegError, is_out_of_memory, require_choice
from camoseg.progress import say
from camoseg.runtime.int8 import int8_works

Precision = Literal["float32", "bfloat16", "float16", "int8", "mixed"]
"""`mixed` is int8 in wide linear layers, and bfloat16 in the rest."""

PrecisionChoice = Literal["auto", Precision]

_OLDEST_FOR_MPS = "2.14"  # earlier versions compute wrongly on Apple's GPUs


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: Precision  # of frozen networks

    @classmethod
    def detect(cls, device: str = "auto", precision: PrecisionChoice = "auto") -> "Hardware":
        chosen = _device(device)
        require_choice("precision", precision, get_args(PrecisionChoice))
        hardware = cls(chosen, _fastest(chosen) if precision == "auto" else precision)
        if hardware.uses_int8 and not _has_int8(chosen):
            raise CamosegError(
                f"Precision {precision} needs an x86 processor with AVX2. Use --device cpu on one, "
                "or start a new --out with another precision."
            )
        if hardware.uses_int8 and not int8_works():
            return cls(chosen, "bfloat16" if hardware.uses_bfloat16 else "float32")
        return hardware

    @property
    def engine(self) -> str:
        """Names the arithmetic in cache keys."""
        return f"torch-{self.device.type}" + "-rotated" * self.uses_int8

    @property
    def uses_bfloat16(self) -> bool:
        return self.precision in ("bfloat16", "mixed")

    @property
    def uses_int8(self) -> bool:
        return self.precision in ("int8", "mixed")

    @property
    def batch_size(self) -> int:
        """The batch size of frozen networks. One image is enough to keep a CPU's cores busy."""
        return 1 if self.device.type == "cpu" else 8

    @property
    def processes(self) -> int:
        """How many processes share the job, each with hardware like this."""
        return distributed.size()

    def pinned(self, tensor: torch.Tensor) -> torch.Tensor:
        """The tensor in page-locked memory, for asynchronous copies to a GPU. Thread-safe."""
        return tensor.pin_memory() if self.device.type == "cuda" and tensor.is_cpu else tensor

    def move(self, tensor: torch.Tensor) -> torch.Tensor:
        return self.pinned(tensor).to(self.device, non_blocking=self.device.type == "cuda")

    def training_autocast(self) -> torch.autocast:
        """Training is in bfloat16 or float32, since neither needs its loss scaled."""
        return torch.autocast(self.device.type, torch.bfloat16, self.uses_bfloat16)

    def __str__(self) -> str:
        return f"{self.device}, {self.precision}"


def _device(name: str) -> torch.device:
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    has_mps = torch.backends.mps.is_available() and distributed.size() == 1  # MPS cannot be shared
    present = ["cuda"] * bool(gpus) + gpus + ["mps"] * has_mps + ["cpu"]
    if name == "auto":
        return _usable_or_cpu(present[0])
    if name not in present:
        raise CamosegError(f"There is no device {name} here. Choose from: {', '.join(present)}.")
    return _usable(name)


def _usable_or_cpu(name: str) -> torch.device:
    try:
        return _usable(name)
    except CamosegError as error:
        _say_once(f"Using the CPU. {error}")
        return torch.device("cpu")


_say_once = cache(say)


def _usable(name: str) -> torch.device:
    """The device of that name, or an error that says why torch cannot compute on it."""
    if name == "mps" and torch.__version__ < _OLDEST_FOR_MPS:
        raise CamosegError(
            f"On Apple's GPUs, torch {torch.__version__} gives wrong gradients and attention. "
            f"To use the GPU, upgrade torch to {_OLDEST_FOR_MPS} or later."
        )
    if not name.startswith("cuda"):
        return torch.device(name)
    try:
        device = torch.device(f"cuda:{_own_gpu()}" if name == "cuda" else name)
        # torch also counts a GPU whose driver is too old, or for which it has no kernels.
        torch.ones(1, device=device).item()
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise CamosegError(
            f"torch {torch.__version__} cannot run on the GPU: {cause}. To use the GPU, update the "
            "NVIDIA driver, or install a build of torch that supports this card and driver."
        ) from None
    return device


def _own_gpu() -> int:
    if distributed.size() > 1:
        return distributed.local_rank() % torch.cuda.device_count()
    return torch.cuda.current_device()


def _fastest(device: torch.device) -> Precision:
    if device.type == "cuda":
        return "bfloat16" if torch.cuda.get_device_capability(device)[0] >= 8 else "float16"
    if device.type == "mps":
        return "float16"
    if has_bfloat16(device):  # emulated bfloat16 is slower than float32
        # With AMX, quantising the inputs to int8 would cost more time than it saves.
        return "bfloat16" if torch.cpu.get_capabilities().get("amx_bf16") else "mixed"
    return "int8" if _has_int8(device) else "float32"


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device is an x86 processor with bfloat16 instructions."""
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _has_int8(device: torch.device) -> bool:
    is_x86 = device.type == "cpu" and platform.machine().lower() in ("x86_64", "amd64")
    return is_x86 and bool(torch.cpu.get_capabilities().get("avx2"))
