"""An image's logits in a few kilobytes, from which a `Cut` gives what the network would give."""

import io
import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

LOWEST_THRESHOLD = 0.002  # packed logits serve this threshold and any higher

_OBJECT_STEPS, _OTHER_STEPS = 256, 32  # to a logit. A probability moves by at most 1/2048
_LIMIT = 80  # the steps fit in 16 bits, and the sigmoid is still above zero
_MARGIN = 0.05  # in logits, so that rounding errors never lift the floor over a threshold


def rounded(logits: Tensor) -> Tensor:
    """(1, C, h, w) logits on the grid that `pack` keeps exactly. Every prediction uses these."""
    steps = _steps(logits.shape[1])
    return logits.clamp(-_LIMIT, _LIMIT).mul_(steps).round_().div_(steps)


def pack(logits: Tensor, peak: float) -> bytes:
    """`peak` is the highest probability at the image's size.

    Most of a map is plain background, which no cut can reach. Only the cells over that floor are
    kept, with their neighbours, since a pixel is interpolated from the cells round it.
    """
    floor = math.log(min(LOWEST_THRESHOLD, peak / 2)) - _MARGIN
    logits = rounded(logits)
    is_kept = functional.max_pool2d(logits[:, :1], 3, stride=1, padding=1)[0, 0] > floor
    values = (logits[0][:, is_kept] * _steps(logits.shape[1])[:, 0]).short().numpy()
    # Neighbours differ little, so the high bytes of their differences compress to almost nothing.
    moves = np.diff(values, prepend=np.int16(0))
    folded = ((moves << 1) ^ (moves >> 15)).view(np.uint16)
    content = io.BytesIO()
    np.savez_compressed(
        content,
        floor=np.float32(floor),
        is_kept=is_kept.numpy(),
        moves=np.stack([folded >> 8, folded]).astype(np.uint8),
    )
    return content.getvalue()


def unpack(packed: bytes) -> Tensor:
    with np.load(io.BytesIO(packed)) as arrays:
        floor, is_kept = float(arrays["floor"]), torch.from_numpy(arrays["is_kept"])
        high, low = arrays["moves"].astype(np.uint16)
    folded = high << 8 | low
    values = ((folded >> 1) ^ -(folded & 1)).view(np.int16).cumsum(axis=1, dtype=np.int16)
    logits = torch.zeros(len(values), *is_kept.shape)
    logits[0] = floor
    logits[:, is_kept] = torch.from_numpy(values) / _steps(len(values))[:, 0]
    return logits[None]


def _steps(channels: int) -> Tensor:
    return torch.tensor([_OBJECT_STEPS] + [_OTHER_STEPS] * (channels - 1)).float()[:, None, None]
