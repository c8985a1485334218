"""Safetensors files that carry a checksum, so that any damage to a file is noticed."""

import zlib
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from camoseg.storage.outputs import replacing

_CHECKSUM = "camoseg/crc32"


def write_tensors(
    path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None
) -> None:
    """Write without a checksum. Safetensors refuses tied or strided tensors, so each is copied."""
    _write(path, save(_plain(tensors), metadata))


def write_checked(path: Path, tensors: Mapping[str, Tensor], *, flush: bool = True) -> None:
    plain = _plain(tensors)
    _write(path, save(plain | {_CHECKSUM: torch.tensor(_checksum(plain))}), flush=flush)


def read_checked(path: Path) -> dict[str, Tensor] | None:
    """Read what `write_checked` wrote. Returns None if the file is absent or damaged."""
    try:
        tensors = load(path.read_bytes())
    except (FileNotFoundError, SafetensorError):
        return None
    stored = tensors.pop(_CHECKSUM, None)
    return tensors if stored is not None and stored.item() == _checksum(tensors) else None


def _write(path: Path, content: bytes, *, flush: bool = True) -> None:
    with replacing(path, flush=flush) as partial:
        partial.write_bytes(content)  # a full disk is then an OSError, as everywhere else


def _plain(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    layout = torch.contiguous_format
    return {k: v.detach().to("cpu", copy=True, memory_format=layout) for k, v in tensors.items()}


def _checksum(tensors: Mapping[str, Tensor]) -> int:
    total = 0
    for name, tensor in sorted(tensors.items()):
        total = zlib.crc32(f"{name} {tensor.dtype} {list(tensor.shape)}".encode(), total)
        total = zlib.crc32(tensor.reshape(-1).view(torch.uint8).numpy().data, total)
    return total
