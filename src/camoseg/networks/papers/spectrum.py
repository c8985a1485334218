"""The orthonormal real 2-D Fourier transform as matrix products.

Unlike `torch.fft`, matrix products export to ONNX and run on every device. Feature maps are small,
so the products are cheap.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor


def in_frequency(maps: Tensor, operation: Callable[[Tensor], Tensor]) -> Tensor:
    """Transform (B, C, H, W) maps, apply `operation`, and transform back, all in float32.

    `operation` is given (B, 2C, H, W // 2 + 1): the real parts, then the imaginary.
    """
    height, width = maps.shape[2:]
    with torch.autocast(maps.device.type, enabled=False):
        values = maps.float().contiguous()
        cos_h, sin_h = _waves(height, height, maps.device)
        cos_w, sin_w = _waves(width, width // 2 + 1, maps.device)
        real, imaginary = _complex_product(cos_h, -sin_h, values @ cos_w, values @ -sin_w)
        spectrum = operation(torch.cat([real, imaginary], dim=1))
        real, imaginary = _complex_product(cos_h, sin_h, *spectrum.chunk(2, dim=1))
        # Each frequency but 0 and the Nyquist frequency also stands for its complex conjugate.
        frequencies = torch.arange(width // 2 + 1, device=maps.device)
        copies = 1 + (2 * frequencies % width != 0).float()
        return (real @ (cos_w * copies).T - imaginary @ (sin_w * copies).T).to(maps.dtype)


def _waves(length: int, count: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The cosines and sines of the first `count` frequencies, each (length, count)."""
    places = torch.arange(length, device=device)
    angles = (places[:, None] * places[:count] % length).float() * (2 * math.pi / length)
    return angles.cos() / math.sqrt(length), angles.sin() / math.sqrt(length)


def _complex_product(
    cos: Tensor, sin: Tensor, real: Tensor, imaginary: Tensor
) -> tuple[Tensor, Tensor]:
    return cos @ real - sin @ imaginary, sin @ real + cos @ imaginary
