"""An image and its objects, small enough to put in a page."""

import base64
import io
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from camoseg.imaging.colours import class_colour
from camoseg.imaging.outlines import outlines, simplified
from camoseg.labels.objects import Objects

LARGEST_SIDE = 448

_SMALLEST_SIDE = 16
_PIXELS_PER_BYTE = 8  # a first guess, for a textured photograph
_PATH_STEPS = 2  # cells of the outline's grid to each pixel of the thumbnail


@dataclass(frozen=True)
class Thumbnail:
    webp: str  # in base64
    paths: dict[str, str]  # the objects' outlines in SVG, on a grid of `grid_wh`, by CSS colour
    grid_wh: tuple[int, int]


def legend(class_names: Sequence[str]) -> dict[str, str]:
    """The CSS colour of each class. Empty for a single class, which needs no legend."""
    named = enumerate(class_names if len(class_names) > 1 else ())
    return {name: f"#{bytes(class_colour(class_id)).hex()}" for class_id, name in named}


def thumbnail(
    picture: Image.Image, objects: Objects, colours: Mapping[str, str], most_bytes: int
) -> Thumbnail:
    """The largest thumbnail whose picture and outlines together fit in `most_bytes`.

    `colours` is a `legend`. An object whose class is not in it is white, or without one, magenta.
    """
    height, width = objects.numbers.shape
    by_object = [colours.get(name or "", "#fff" if colours else "") for name in objects.classes]
    side = min(math.sqrt(most_bytes * _PIXELS_PER_BYTE), LARGEST_SIDE, max(width, height))
    while True:
        size = [max(round(length * side / max(width, height)), 1) for length in (width, height)]
        grid_wh = size[0] * _PATH_STEPS, size[1] * _PATH_STEPS
        content = io.BytesIO()
        small = picture.resize((size[0], size[1]), Image.Resampling.BILINEAR, reducing_gap=2)
        small.info.clear()
        small.save(content, "WEBP", quality=55, method=2)
        webp = base64.b64encode(content.getvalue()).decode()
        paths = _paths(_on_grid(objects.numbers, grid_wh), by_object)
        excess = (len(webp) + sum(map(len, paths.values()))) / most_bytes
        if excess <= 1 or side <= _SMALLEST_SIDE:
            return Thumbnail(webp, paths, grid_wh)
        side *= 0.95 / math.sqrt(excess)


def _on_grid(numbers: NDArray[np.int32], grid_wh: tuple[int, int]) -> NDArray[np.int32]:
    grid = np.array(Image.fromarray(numbers).resize(grid_wh, Image.Resampling.NEAREST))
    if not grid.any():  # objects smaller than a cell would vanish, and a reviewer must see them
        rows, columns = np.nonzero(numbers)
        cells = rows * grid_wh[1] // numbers.shape[0], columns * grid_wh[0] // numbers.shape[1]
        grid[cells] = numbers[rows, columns]
    return grid


def _paths(numbers: NDArray[np.int32], colours: Sequence[str]) -> dict[str, str]:
    """Each object is traced alone, so that a line runs between objects that touch."""
    paths: dict[str, str] = defaultdict(str)
    for index, window in enumerate(ndimage.find_objects(numbers)):
        for part in outlines(numbers[window] == index + 1) if window else ():
            for ring in part:
                points = simplified(ring, 0.7) + np.array([window[1].start, window[0].start])
                x, y, *moves = np.diff(points.round().astype(int), axis=0, prepend=0).flat
                steps = " ".join(map(str, moves or (0, 0))).replace(" -", "-")
                paths[colours[index]] += f"M{x} {y}l{steps}z"
    return dict(paths)
