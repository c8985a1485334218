"""An image and its mask, small enough to put in a page."""

import base64
import io
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from camoseg.imaging.outlines import outlines, simplified

LARGEST_SIDE = 448

_SMALLEST_SIDE = 16
_PIXELS_PER_BYTE = 8  # a first guess, for a textured photograph
_PATH_STEPS = 2  # cells of the outline's grid to each pixel of the thumbnail


@dataclass(frozen=True)
class Thumbnail:
    webp: str  # in base64
    path: str  # the mask's outline in SVG, on a grid of `grid_wh`
    grid_wh: tuple[int, int]


def thumbnail(picture: Image.Image, mask: NDArray[np.bool_], most_bytes: int) -> Thumbnail:
    """The largest thumbnail whose picture and outline together fit in `most_bytes`."""
    height, width = mask.shape
    side = min(math.sqrt(most_bytes * _PIXELS_PER_BYTE), LARGEST_SIDE, max(width, height))
    while True:
        size = [max(round(length * side / max(width, height)), 1) for length in (width, height)]
        grid_wh = size[0] * _PATH_STEPS, size[1] * _PATH_STEPS
        content = io.BytesIO()
        small = picture.resize((size[0], size[1]), Image.Resampling.BILINEAR, reducing_gap=2)
        small.info.clear()
        small.save(content, "WEBP", quality=55, method=2)
        made = Thumbnail(
            base64.b64encode(content.getvalue()).decode(), _path(mask, grid_wh), grid_wh
        )
        excess = (len(made.webp) + len(made.path)) / most_bytes
        if excess <= 1 or side <= _SMALLEST_SIDE:
            return made
        side *= 0.95 / math.sqrt(excess)


def _path(mask: NDArray[np.bool_], grid_wh: tuple[int, int]) -> str:
    grey = Image.fromarray(mask.view(np.uint8) * 255).resize(grid_wh, Image.Resampling.BOX)
    shares = np.asarray(grey)
    # An object of less than a cell would vanish, and it is just what a reviewer must see.
    coarse = shares > (127 if shares.max() > 127 else 0)
    rings = (
        simplified(ring, 0.7).round().astype(int) for part in outlines(coarse) for ring in part
    )
    steps = (np.diff(ring, axis=0, prepend=0).ravel().tolist() for ring in rings)
    return "".join(
        f"M{x} {y}l{' '.join(map(str, moves or (0, 0)))}z".replace(" -", "-")
        for x, y, *moves in steps
    )
