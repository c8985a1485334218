"""EXIF orientation, applied alike to pictures, masks and coordinates."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def upright(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(_TURNS[orientation]) if orientation in _TURNS else image


def upright_mask(mask: NDArray[Any], orientation: int) -> NDArray[Any]:
    return np.array(upright(Image.fromarray(mask), orientation)) if orientation > 1 else mask


def upright_size(size_hw: tuple[int, int], orientation: int) -> tuple[int, int]:
    """Swap the sides for a quarter turn. The same call converts an upright size back."""
    return (size_hw[1], size_hw[0]) if orientation >= 5 else size_hw


def upright_points(
    points_xy: NDArray[np.float64], stored_hw: tuple[int, int], orientation: int
) -> NDArray[np.float64]:
    x, y = points_xy.T
    x = stored_hw[1] - x if orientation in (2, 3, 7, 8) else x
    y = stored_hw[0] - y if orientation in (3, 4, 6, 7) else y
    return np.stack((y, x) if orientation >= 5 else (x, y), axis=1)
