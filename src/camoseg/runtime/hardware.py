"""The device, and the precision that suits it."""

import platform
from dataclasses import dataclass
from typing import Literal, get_args

import torch

from camoseg import distributed
from camoseg.errors import CamosegError, require_choice

Precision = Literal["float32", "bfloat16", "float16", "int8", "mixed"]
"""`mixed` is int8 in wide linear layers, and bfloat16 in the rest."""

PrecisionChoice = Literal["auto", Precision]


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
        return hardware

    @property
    def engine(self) -> str:
        return f"torch-{self.device.type}"

    @property
    def uses_bfloat16(self) -> bool:
        return self.precision in ("bfloat16", "mixed")

    @property
    def uses_int8(self) -> bool:
        return self.precision in ("int8", "mixed")

    @property
    def batch_size(self) -> int:
        """For frozen networks. One image already fills a CPU's cores."""
        return 1 if self.device.type == "cpu" else 8

    def pinned(self, tensor: torch.Tensor) -> torch.Tensor:
        """In memory that a GPU can copy from while it works. Any thread may call this."""
        return tensor.pin_memory() if self.device.type == "cuda" and tensor.is_cpu else tensor

    def move(self, tensor: torch.Tensor) -> torch.Tensor:
        return self.pinned(tensor).to(self.device, non_blocking=self.device.type == "cuda")

    def training_autocast(self) -> torch.autocast:
        """Training is in bfloat16 or float32, since neither needs its loss scaled."""
        return torch.autocast(self.device.type, torch.bfloat16, self.uses_bfloat16)

    def __str__(self) -> str:
        return f"{self.device}, {self.precision}"


def _device(name: str) -> torch.device:
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    has_mps = (
        torch.backends.mps.is_available() and distributed.size() == 1
    )  # processes cannot share it
    present += ["cuda"] * bool(present) + ["mps"] * has_mps + ["cpu"]
    if name != "auto" and name not in present:
        raise CamosegError(f"There is no device {name} here. Choose from: {', '.join(present)}.")
    name = present[0] if name == "auto" and not torch.cuda.is_available() else name
    if name in ("auto", "cuda"):  # under a launcher, each process has its own
        name = f"cuda:{distributed.local_rank() % torch.cuda.device_count()}"
    return torch.device(name)


def _fastest(device: torch.device) -> Precision:
    if device.type == "cuda":
        return "bfloat16" if torch.cuda.get_device_capability(device)[0] >= 8 else "float16"
    if device.type == "mps":
        return "float16"
    if has_bfloat16(device):  # without its own instructions, it is slower than float32
        # AMX multiplies so fast that rounding to 8 bits would not be repaid.
        return "bfloat16" if torch.cpu.get_capabilities().get("amx_bf16") else "mixed"
    return "int8" if _has_int8(device) else "float32"


def has_bfloat16(device: torch.device) -> bool:
    """Whether it is an x86 processor with instructions for that."""
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _has_int8(device: torch.device) -> bool:
    is_x86 = device.type == "cpu" and platform.machine().lower() in ("x86_64", "amd64")
    return is_x86 and bool(torch.cpu.get_capabilities().get("avx2"))
