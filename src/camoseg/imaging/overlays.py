"""Pictures of masks on their images."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageOps
from scipy import ndimage

_COLOUR = np.array([255, 40, 200])  # magenta is rare in nature
_TINT = 0.25
_CELL, _GAP, _MARGIN = 256, 4, 70


def outlined(pixels: NDArray[np.uint8], mask: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """A copy of HWC pixels with the mask tinted and outlined."""
    width = max(max(mask.shape) // 200, 1)
    shown = pixels.copy()
    shown[mask] = (1 - _TINT) * pixels[mask] + _TINT * _COLOUR
    shown[mask & ~ndimage.minimum_filter(mask, 2 * width + 1)] = _COLOUR
    return shown


def contact_sheet(rows: Mapping[str, Sequence[NDArray[np.uint8]]]) -> Image.Image:
    """A grid with a row of pictures for each key of `rows`, which is drawn as its title."""
    step, columns = _CELL + _GAP, max(map(len, rows.values()))
    sheet = Image.new("RGB", (_MARGIN + columns * step, _GAP + len(rows) * step), "white")
    for row, (title, pictures) in enumerate(rows.items()):
        top = _GAP + row * step
        ImageDraw.Draw(sheet).text(
            (_MARGIN / 2, top + _CELL / 2), title, "black", anchor="mm", font_size=18
        )
        for column, pixels in enumerate(pictures):
            cell = ImageOps.pad(Image.fromarray(pixels), (_CELL, _CELL), color="white")
            sheet.paste(cell, (_MARGIN + column * step, top))
    return sheet
