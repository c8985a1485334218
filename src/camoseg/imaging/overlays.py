"""Pictures of objects on their images."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont, ImageOps
from scipy import ndimage

from camoseg.imaging.colours import Colour, class_colour

_TINT = 0.25
_CELL, _GAP, _MARGIN = 256, 4, 70


def outlined(
    pixels: NDArray[np.uint8],
    numbers: NDArray[np.int32] | NDArray[np.bool_],
    class_ids: Sequence[int] = (0,),
    class_names: Sequence[str] = (),
) -> NDArray[np.uint8]:
    """A copy of HWC pixels with each object tinted and outlined in its class's colour.

    `numbers` is n on the nth object; a plain mask is one object. If there are several
    `class_names`, a legend names the classes that are shown.
    """
    shown, shown_ids = pixels.copy(), set()
    for index, window in enumerate(ndimage.find_objects(numbers.astype(np.int32, copy=False))):
        if window is None:
            continue
        shown_ids.add(class_ids[index])
        inside, colour = numbers[window] == index + 1, np.array(class_colour(class_ids[index]))
        # A thick line would fill a small object, and hide where its neighbour begins.
        width = max(min(max(numbers.shape) // 200, math.isqrt(np.count_nonzero(inside)) // 16), 1)
        core = ndimage.minimum_filter(inside, 2 * width + 1, mode="constant")
        shown[window][core] = (1 - _TINT) * pixels[window][core] + _TINT * colour
        shown[window][inside & ~core] = colour
    if len(class_names) > 1 and shown_ids:
        return _with_legend(shown, {class_names[k]: class_colour(k) for k in sorted(shown_ids)})
    return shown


def _with_legend(pixels: NDArray[np.uint8], colours: Mapping[str, Colour]) -> NDArray[np.uint8]:
    """Put a tag in each class's colour, with its name, down the top left corner."""
    picture, size = Image.fromarray(pixels), max(math.isqrt(pixels[..., 0].size) // 32, 10)
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(size)
    for line, (name, colour) in enumerate(colours.items()):
        place = size / 2, size * (1 + 1.5 * line)
        right = draw.textbbox(place, name, font, "lm")[2] + size / 4
        draw.rectangle((size / 4, place[1] - 0.65 * size, right, place[1] + 0.65 * size), colour)
        draw.text(place, name, "black", font, "lm")
    return np.array(picture)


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
