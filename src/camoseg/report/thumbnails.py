"""An image and its objects, small enough to put in a page."""

import base64
import io
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from camoseg.imaging.colours import css_colour
from camoseg.imaging.outlines import outlines, simplified
from camoseg.labels.objects import Objects

LARGEST_SIDE = 448

_SMALLEST_SIDE = 16
_PIXELS_PER_BYTE = 8  # a first guess, for a textured photograph
_PATH_STEPS = 2  # cells of the outline's grid to each pixel of the thumbnail
_SPECK = 0.04  # of the picture's longer side: on a card, a line would hide a smaller object
_MOST_RINGED = 8  # objects in an image. Among more, rings would only add clutter

Kind = Literal["apart", "touching", "speck", "ring"]


class Stroke(NamedTuple):
    """All the outlines of one kind and colour. `page.css` says how each kind is drawn."""

    kind: Kind
    colour: str  # in CSS
    path: str  # in SVG


@dataclass(frozen=True)
class Thumbnail:
    webp: str  # in base64
    strokes: list[Stroke]  # on a grid of `grid_wh`
    grid_wh: tuple[int, int]


def legend(class_names: Sequence[str]) -> dict[str, str]:
    """The CSS colour of each class. Empty for a single class, which needs no legend."""
    named = enumerate(class_names if len(class_names) > 1 else ())
    return {name: css_colour(class_id) for class_id, name in named}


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
        strokes = _strokes(_on_grid(objects.numbers, grid_wh), by_object)
        excess = (len(webp) + sum(len(stroke.path) for stroke in strokes)) / most_bytes
        if excess <= 1 or side <= _SMALLEST_SIDE:
            return Thumbnail(webp, strokes, grid_wh)
        side *= 0.95 / math.sqrt(excess)


def _on_grid(numbers: NDArray[np.int32], grid_wh: tuple[int, int]) -> NDArray[np.int32]:
    grid = np.array(Image.fromarray(numbers).resize(grid_wh, Image.Resampling.NEAREST))
    is_lost = np.ones(numbers.max() + 1, bool)
    is_lost[grid] = is_lost[0] = False
    if 0 < is_lost.sum() <= _MOST_RINGED or not grid.any():  # a reviewer must see them all the same
        rows, columns = np.nonzero(is_lost[numbers])
        cells = rows * grid_wh[1] // numbers.shape[0], columns * grid_wh[0] // numbers.shape[1]
        grid[cells] = numbers[rows, columns]
    return grid


def _strokes(numbers: NDArray[np.int32], colours: Sequence[str]) -> list[Stroke]:
    """Each object is traced alone, so that a line runs between objects that touch."""
    windows = {n: its for n, its in enumerate(ndimage.find_objects(numbers), 1) if its}
    touching, side = _touching(numbers), _SPECK * max(numbers.shape)
    specks = {n for n, window in windows.items() if max(numbers[window].shape) < side} - touching
    specks = specks if len(windows) <= _MOST_RINGED else set()
    paths: dict[tuple[Kind, str], str] = defaultdict(str)
    for number, (rows, columns) in windows.items():
        colour, corner = colours[number - 1], np.array([columns.start, rows.start])
        kind: Kind = "touching" if number in touching else "speck" if number in specks else "apart"
        for part in outlines(numbers[rows, columns] == number):
            for ring in part:
                points = (simplified(ring, 0.7) + corner).round().astype(int)
                x, y, *moves = np.diff(points, axis=0, prepend=0).flat
                steps = " ".join(map(str, moves or (0, 0))).replace(" -", "-")
                paths[kind, colour] += f"M{x} {y}l{steps}z"
        if kind == "speck":
            paths["ring", colour] += _circle_round(rows, columns, math.ceil(side))
    return [Stroke(*key, path) for key, path in paths.items()]


def _touching(numbers: NDArray[np.int32]) -> set[int]:
    found: set[int] = set()
    for before, after in ((numbers[:-1], numbers[1:]), (numbers[:, :-1], numbers[:, 1:])):
        meet = (before != after) & (before > 0) & (after > 0)
        found.update(before[meet].tolist(), after[meet].tolist())
    return found


def _circle_round(rows: slice, columns: slice, radius: int) -> str:
    x, y = (columns.start + columns.stop) // 2, (rows.start + rows.stop) // 2
    arc = f"a{radius} {radius} 0 0 0"
    return f"M{x - radius} {y}{arc} {2 * radius} 0{arc} {-2 * radius} 0"
