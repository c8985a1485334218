"""Photos as the page shows them: a thumbnail, an overview, and tiles for zooming in."""

import io
import math
import threading

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from camoseg.annotation.areas import Area
from camoseg.errors import CamosegError
from camoseg.imaging.images import ImageFile
from camoseg.imaging.overlays import outlined
from camoseg.imaging.views import View, scaled_down

OVERVIEW_SIDE, TILE_SIDE, THUMBNAIL_SIDE = 2048, 512, 320

_FULL_DECODING = threading.Lock()  # so that a screen's tiles share one decoding of their photo


def overview(image: ImageFile) -> bytes:
    return _jpeg(_fitted(image, OVERVIEW_SIDE).pixels())


def thumbnail(image: ImageFile, area: Area | None) -> bytes:
    view = _fitted(image, THUMBNAIL_SIDE)
    pixels = view.pixels()
    return _jpeg(outlined(pixels, area.sampled(view.size_hw)) if area else pixels, quality=80)


def tile(image: ImageFile, level: int, column: int, row: int) -> bytes:
    """One square of a grid over the image, reduced by a factor of 2 to the power of `level`."""
    (height, width), step = image.size_hw, 2 ** min(level, 16)
    left, top = column * TILE_SIDE * step, row * TILE_SIDE * step
    if not (left < width and top < height):
        raise CamosegError(f"{image.path} has no tile {column}, {row} at level {level}.")
    right, bottom = min(left + TILE_SIDE * step, width), min(top + TILE_SIDE * step, height)
    size_hw = math.ceil((bottom - top) / step), math.ceil((right - left) / step)
    with _FULL_DECODING:
        pixels = View(image, size_hw, (left, top, right, bottom)).pixels()
    return _jpeg(pixels)


def _fitted(image: ImageFile, longest_side: int) -> View:
    return View(image, scaled_down(image.size_hw, longest_side / max(image.size_hw)))


def _jpeg(pixels: NDArray[np.uint8], quality: int = 95) -> bytes:
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "JPEG", quality=quality, subsampling=0)
    return content.getvalue()
