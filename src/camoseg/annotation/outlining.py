"""SAM's outline of an object, from a box or a click."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from camoseg.annotation.areas import Area
from camoseg.annotation.background import Memo, RightOfWay
from camoseg.annotation.label import Click, Shape
from camoseg.imaging.geometry import BoxXYXY, Points, box_area, box_window
from camoseg.imaging.images import ImageFile
from camoseg.imaging.tiles import Crop
from camoseg.imaging.views import View
from camoseg.labelling.prompts import safe_centre
from camoseg.labelling.zoom import crop_around
from camoseg.teacher.teacher import Answer, Prompt, Teacher

Logits = NDArray[np.float32]

_BOX_MARGIN = 0.05  # an outline is cut back to its box, grown by this share on each side
_LARGEST_CLICKED = 0.85  # of the view: a larger mask is the whole scene, not an object
_MASK_LOGIT = 2.0  # how firmly SAM is told of the mask so far. Much firmer, and it ignores clicks
_DOUBT_RADIUS, _NUDGE_RADIUS = 0.12, 0.04  # round a click, as shares of the view's side
_SMALLEST_CROP = 256
_VIEWS_KEPT = 16


class Outliner:
    """`visible` is the part of the image on screen. Zooming in gives SAM a closer view."""

    def __init__(self, teacher: Teacher, right_of_way: RightOfWay) -> None:
        self._teacher, self._right_of_way = teacher, right_of_way
        self._features = Memo(teacher.encodings.__getitem__, _VIEWS_KEPT)

    def view(self, image: ImageFile, crop: Crop | None = None) -> View:
        return self._teacher.view(image, crop)

    def view_of(self, image: ImageFile, visible: BoxXYXY | None) -> View:
        return self.view(image, _crop_holding(visible, image.size_hw) if visible else None)

    def prepare(self, view: View) -> None:
        self._features(view)

    def ask(self, view: View, prompt: Prompt, *, candidates: bool = False) -> Answer:
        features = self._features(view)
        with self._right_of_way.claimed():
            return self._teacher.segment(view, features, prompt, candidates=candidates)

    def after_box(self, image: ImageFile, shape: Shape, visible: BoxXYXY | None = None) -> Shape:
        """The shape with SAM's outline of what its box holds."""
        box = shape.box_xyxy
        assert box
        view = self._closer_if_small(self.view_of(image, visible and _around(box, visible)), box)
        logits = self.ask(view, Prompt(box)).logits[0]
        near = np.zeros(logits.shape, bool)
        left, top, right, bottom = _on_grid(box, view, logits.shape).flat
        near[box_window((left, top, right, bottom), near.shape, _BOX_MARGIN)] = True
        return replace(shape, area=_area(_only(logits, near), view), crop_xyxy=view.crop_xyxy)

    def after_click(self, image: ImageFile, shape: Shape, visible: BoxXYXY | None = None) -> Shape:
        """The shape once its last click has added a part, or taken a part away.

        A click never does both. If the shape holds work by hand, which SAM would not have drawn,
        only the part at the click changes.
        """
        is_on = shape.clicks[-1][2]
        view = self._view_for_click(image, shape, visible)
        logits = self._answer_to_clicks(view, shape)
        cell, wanted = _cell(shape, view, logits.shape), logits if is_on else -logits
        if wanted[cell] <= 0:  # SAM has not followed the click, which must still change something
            wanted = wanted + (2 - 1.2 * wanted[cell]) * _bump(logits.shape, cell, _NUDGE_RADIUS)
        can_change = shape.area.sampled(logits.shape, view.region_xyxy) != is_on
        if shape.is_by_hand and can_change[cell]:
            parts = ndimage.label(can_change & (wanted > 0))[0]
            near = ndimage.binary_dilation(parts == parts[cell], np.ones((5, 5)))
            wanted = _only(wanted, near)
        change = _area(wanted, view)
        area = shape.area | change if is_on else shape.area - change
        return replace(shape, area=area, crop_xyxy=view.crop_xyxy)

    def _answer_to_clicks(self, view: View, shape: Shape) -> Logits:
        inside, outside = (_points(shape.clicks, side, view) for side in (True, False))
        grid_hw = math.ceil(view.size_hw[0] / 4), math.ceil(view.size_hw[1] / 4)
        before = shape.area.sampled(grid_hw, view.region_xyxy)
        if not before.any():
            answer = self.ask(view, Prompt(None, inside, outside_xy=outside), candidates=True)
            is_scene = (answer.logits > 0).mean(axis=(1, 2)) > _LARGEST_CLICKED
            return np.asarray(answer.logits[np.argmax(answer.scores - is_scene)])
        if inside is None:  # SAM needs a point on the object, and a proposal has none
            inside = view.locate(safe_centre(before) * view.size_hw[::-1] / grid_hw[::-1])
        earlier = np.where(before, _MASK_LOGIT, -_MASK_LOGIT).astype(np.float32)
        if shape.by == "model":  # the click says that the proposal is wrong in that region
            earlier *= 1 - _bump(grid_hw, _cell(shape, view, grid_hw), _DOUBT_RADIUS)
        prompt = Prompt(None, inside, outside_xy=outside, logits=earlier)
        return np.asarray(self.ask(view, prompt).logits[0])

    def _view_for_click(self, image: ImageFile, shape: Shape, visible: BoxXYXY | None) -> View:
        """The visible part, unless the object was drawn in a closer view that holds the click."""
        x, y, _ = shape.clicks[-1]
        view = self.view_of(image, visible and _around((x, y, x, y), visible))
        if (crop := shape.crop_xyxy) and _around((x, y, x, y), crop) == crop:
            view = min(view, self.view(image, crop), key=lambda v: box_area(v.region_xyxy))
        box = shape.area.box()
        return self._closer_if_small(view, _around((x, y, x, y), box)) if box else view

    def _closer_if_small(self, view: View, box: BoxXYXY) -> View:
        """A new view takes time to encode, so it must be much closer to be worth that."""
        crop = crop_around(box, view.image.size_hw) if self._teacher.settings.zoom else None
        is_worthwhile = crop and 3 * box_area(crop) < box_area(view.region_xyxy)
        return self.view(view.image, crop) if is_worthwhile else view


def _only(logits: Logits, allowed: NDArray[np.bool_]) -> Logits:
    return np.where(allowed, logits, -np.abs(logits))


def _crop_holding(box: BoxXYXY, size_hw: tuple[int, int]) -> Crop | None:
    """The smallest crop that holds the box. It lies on a grid, so that nearby boxes share it."""
    limit = np.array(size_hw[::-1])
    start, stop = np.reshape(box, (2, 2)).clip(0, limit)
    side, crop = max(size_hw) // 2, None
    while side >= _SMALLEST_CROP:
        stride = side // 4
        first = np.minimum(start // stride * stride, limit - side).clip(0).astype(int)
        last = np.minimum(first + side, limit)
        if (last < stop).any():
            break
        side, crop = side // 2, (int(first[0]), int(first[1]), int(last[0]), int(last[1]))
    return crop


def _cell(shape: Shape, view: View, grid_hw: tuple[int, int]) -> tuple[int, int]:
    """The row and column of the shape's last click, on a grid that spans the view."""
    x, y = _on_grid(shape.clicks[-1][:2], view, grid_hw)[0]
    return min(int(y), grid_hw[0] - 1), min(int(x), grid_hw[1] - 1)


def _bump(grid_hw: tuple[int, int], cell: tuple[int, int], radius: float) -> Logits:
    """A Gaussian that is 1 at the cell. `radius` is a share of the grid's longer side."""
    rows, columns = np.indices(grid_hw)
    distances = np.hypot(rows - cell[0], columns - cell[1]) / (radius * max(grid_hw))
    return np.asarray(np.exp(-(distances**2) / 2), np.float32)


def _points(clicks: Sequence[Click], side: bool, view: View) -> Points | None:
    left, top, right, bottom = view.region_xyxy
    seen = [
        (x, y) for x, y, on in clicks if on == side and left <= x <= right and top <= y <= bottom
    ]
    return np.array(seen, np.float64) if seen else None


def _on_grid(points_xy: Sequence[float], view: View, grid_hw: tuple[int, int]) -> Points:
    placed = view.place(np.array(points_xy, np.float64))
    return np.asarray(placed * grid_hw[::-1] / view.size_hw[::-1])


def _around(first: BoxXYXY, second: BoxXYXY) -> BoxXYXY:
    (left, top), (right, bottom) = map(min, first[:2], second[:2]), map(max, first[2:], second[2:])
    return left, top, right, bottom


def _area(logits: Logits, view: View) -> Area:
    return Area.of_logits(logits, view.region_xyxy, view.image.size_hw)
