"""The objects that label files describe.

Coordinates are continuous pixels: (0, 0) is the top-left corner of the top-left pixel.
"""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_masks

from camoseg.imaging.geometry import BoxXYXY, Points
from camoseg.labels.special_classes import class_of
from camoseg.storage.limits import MAX_PIXELS, MAX_POLYGON_POINTS

Patch = tuple[int, int, NDArray[np.bool_]]
"""The left and top of a box round a shape, and the shape's pixels inside that box."""


@dataclass(frozen=True, slots=True, eq=False)
class Box:
    label: str
    points_xy: Points  # two opposite corners, or all four

    @property
    def class_name(self) -> str | None:
        return class_of(self.label)

    @property
    def xyxy(self) -> BoxXYXY:
        (left, top), (right, bottom) = self.points_xy.min(axis=0), self.points_xy.max(axis=0)
        return float(left), float(top), float(right), float(bottom)


@dataclass(frozen=True, slots=True, eq=False)
class Click:
    label: str
    points_xy: Points  # all on one object

    @property
    def class_name(self) -> str | None:
        return class_of(self.label)


@dataclass(frozen=True, slots=True, eq=False)
class Polygon:
    label: str
    points_xy: Points
    group: Hashable = None  # an image's shapes with the same label and group are one object

    def __post_init__(self) -> None:
        if len(self.points_xy) > MAX_POLYGON_POINTS:
            raise ValueError(f"a polygon is over the limit of {MAX_POLYGON_POINTS:,} points")

    def patch(self, size_hw: tuple[int, int]) -> Patch:
        limit = size_hw[::-1]
        left, top = np.floor(self.points_xy.min(axis=0)).clip(0, limit).astype(int)
        right, bottom = np.ceil(self.points_xy.max(axis=0)).clip(0, limit).astype(int)
        if len(self.points_xy) < 3 or right == left or bottom == top:
            return left, top, np.zeros((0, 0), bool)
        outline = (self.points_xy - (left, top)).ravel().tolist()
        (encoded,) = coco_masks.frPyObjects([outline], bottom - top, right - left)
        return (
            left,
            top,
            Runs(self.label, encoded["counts"].decode(), encoded["size"], "F").pixels(),
        )


@dataclass(frozen=True, slots=True, eq=False)
class Runs:
    """Run lengths of background and object in turn, inside a box of `size_hw`."""

    label: str
    counts: NDArray[np.int64] | str  # the string is COCO's compressed form
    size_hw: Sequence[int]
    order: Literal["C", "F"]  # along rows, or down columns
    left: int = 0
    top: int = 0
    group: Hashable = None  # as for a polygon
    is_layer: bool = False  # it paints all of a class, so each connected region is an object

    def patch(self, size_hw: tuple[int, int]) -> Patch:
        left, top, pixels = self._cropped()
        left, top = left + self.left, top + self.top
        rows = slice(max(-top, 0), max(size_hw[0] - top, 0))
        columns = slice(max(-left, 0), max(size_hw[1] - left, 0))
        return max(left, 0), max(top, 0), pixels[rows, columns]

    def pixels(self) -> NDArray[np.bool_]:
        """The whole box of `size_hw`. `patch` is much quicker for a small object in a large box."""
        return _expand(self._checked_counts()).reshape(pixel_size(*self.size_hw), order=self.order)

    def _checked_counts(self) -> NDArray[np.int64]:
        height, width = pixel_size(*self.size_hw)
        counts = _uncompress(self.counts) if isinstance(self.counts, str) else self.counts
        if (
            not 0 <= counts.min() <= counts.max() <= height * width
            or counts.sum() != height * width
        ):
            raise ValueError(f"its run lengths do not add up to {width}x{height} pixels")
        return counts

    def _cropped(self) -> Patch:
        """Decode only the tight box round the object. COCO's runs span the whole image."""
        counts = self._checked_counts()
        lengths, stops = counts[1::2], np.cumsum(counts)[1::2]
        lengths, starts = lengths[lengths > 0], (stops - lengths)[lengths > 0]
        if not len(starts):
            return 0, 0, np.zeros((0, 0), bool)
        # A line is a row or a column, whichever the runs follow.
        line_length = pixel_size(*self.size_hw)[self.order == "C"]
        lines, offsets = np.divmod(starts, line_length)
        low, high = int(offsets.min()), int((offsets + lengths).max())
        if high > line_length:  # a run continues on the next line
            low, high = 0, line_length
        first_line = int(lines[0])
        line_count = int(starts[-1] + lengths[-1] - 1) // line_length - first_line + 1
        starts = (lines - first_line) * (high - low) + offsets - low
        changes = np.stack([starts, starts + lengths], axis=1).ravel()
        pixels = _expand(np.diff(changes, prepend=0, append=line_count * (high - low)))
        pixels = pixels.reshape(line_count, high - low)
        return (low, first_line, pixels) if self.order == "C" else (first_line, low, pixels.T)

    @classmethod
    def of(cls, label: str, pixels: NDArray[np.bool_], left: int = 0, top: int = 0) -> "Runs":
        changes = np.flatnonzero(np.diff(pixels.ravel(), prepend=False))
        counts = np.diff(changes, prepend=0, append=pixels.size)
        return cls(label, counts, pixels.shape, "C", left, top)


Region = Polygon | Runs
Shape = Box | Click | Region


def grouped(shape: Shape, group: Hashable) -> Shape:
    """The shape as a part of the object `group`. Boxes and clicks are never joined."""
    return replace(shape, group=group) if isinstance(shape, Region) else shape


def with_layers(shapes: Sequence[Shape]) -> list[Shape]:
    """Mark as a layer each painted mask that is the only one of its class, and is in no group."""
    counts = Counter(shape.label for shape in shapes if isinstance(shape, Runs))
    return [
        replace(shape, is_layer=True)
        if isinstance(shape, Runs) and counts[shape.label] == 1 and shape.group is None
        else shape
        for shape in shapes
    ]


def points(values: Any) -> Points:
    """Convert numbers or numeric strings, flat or in pairs, to an (N, 2) array of points."""
    array = np.asarray(values, dtype=np.float64)
    if not array.size or array.size % 2 or not (np.abs(array) < 1e15).all():
        raise ValueError("coordinates must be finite numbers, in pairs")
    return array.reshape(-1, 2)


def whole(value: Any) -> int:
    """An integer however it was written: 3, 3.0 or "3"."""
    return round(float(value))


def pixel_size(height: Any, width: Any) -> tuple[int, int]:
    height, width = whole(height), whole(width)
    if min(height, width) < 1 or height * width > MAX_PIXELS:
        raise ValueError(f"a size of {width}x{height} is not within 1 to {MAX_PIXELS:,} pixels")
    return height, width


def box_from_size(label: str, left_top_width_height: Any) -> Box:
    corner, size = points(left_top_width_height)
    return Box(label, np.stack([corner, corner + size]))


def corners(opposite_xy: Points) -> Points:
    (left, top), (right, bottom) = opposite_xy
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)])


def rotated(points_xy: Points, centre_xy: Points, degrees: Any) -> Points:
    """Turned clockwise as seen on screen."""
    angle = math.radians(float(degrees))
    cos, sin = math.cos(angle), math.sin(angle)
    return points((points_xy - centre_xy) @ np.array([[cos, sin], [-sin, cos]]) + centre_xy)


def ellipse(label: str, centre_xy: Points, radii_xy: Any, degrees: Any = 0) -> Polygon:
    angles = np.linspace(0, 2 * np.pi, 360, endpoint=False)
    outline = centre_xy + np.stack([np.cos(angles), np.sin(angles)], axis=1) * radii_xy
    return Polygon(label, rotated(outline, centre_xy, degrees))


def line_clicks(label: str, vertices_xy: Points) -> Click:
    """Three clicks along a line. Its ends are left out, as they tend to lie on the outline."""
    along = np.cumsum(np.hypot(*np.diff(vertices_xy, axis=0, prepend=vertices_xy[:1]).T))
    stops = along[-1] * np.array([0.25, 0.5, 0.75])
    return Click(label, points(np.stack([np.interp(stops, along, v) for v in vertices_xy.T], 1)))


def compressed_counts(mask: NDArray[np.bool_]) -> str:
    """A mask's run lengths down its columns, in COCO's compressed form."""
    return str(coco_masks.encode(np.asfortranarray(mask.view(np.uint8)))["counts"].decode())


def _expand(counts: NDArray[np.int64]) -> NDArray[np.bool_]:
    return np.repeat(np.arange(len(counts)) % 2 == 1, counts)


def _uncompress(text: str) -> NDArray[np.int64]:
    """Decode COCO's compressed run lengths.

    Each count is a signed number in base 32. From the fourth on, it is stored as the difference
    from the count two places earlier. pycocotools is not used, because it fills the rest of a
    truncated mask with uninitialised memory.
    """
    digits = np.frombuffer(text.encode("ascii"), np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero(digits & 32 == 0)
    if not len(ends) or ends[-1] != len(digits) - 1 or digits.min() < 0 or digits.max() > 63:
        raise ValueError("its compressed run lengths are damaged")
    lengths = np.diff(ends, prepend=-1)
    starts = ends - lengths + 1
    places = np.arange(len(digits)) - np.repeat(starts, lengths)
    counts = np.add.reduceat((digits & 31) << 5 * places, starts)
    counts -= (digits[ends] >> 4 & 1) << 5 * lengths
    counts[1::2], counts[2::2] = np.cumsum(counts[1::2]), np.cumsum(counts[2::2])
    return counts
