"""SAM's outline of an object, from a box or a click."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from camoseg.annotation.areas import Area
from camoseg.annotation.background import Memo, RightOfWay
from camoseg.annotation.label import Click, Shape
from camoseg.imaging.geometry import BoxXYXY, Points, box_window
from camoseg.imaging.images import ImageFile
from camoseg.imaging.tiles import Crop
from camoseg.imaging.views import View
from camoseg.labelling.prompts import safe_centre
from camoseg.labelling.zoom import crop_around
from camoseg.teacher.teacher import Answer, Prompt, Teacher

Logits = NDArray[np.float32]

_BOX_MARGIN = 0.05  # an outline is cut back to its box, grown by this share on each side
_LARGEST_CLICKED = 0.85  # of the view: a larger mask is the whole scene, not an object
_MASK_LOGIT = 2.0  # how firmly SAM is told of the mask so far. Any firmer, and it ignores clicks
_NUDGE_RADIUS = 0.04  # of the view's side
_SMALLEST_CROP = 256
_VIEWS_KEPT = 16


class Outliner:
    """`visible` is the part of the image on screen. Zooming in gives SAM a closer view."""

    def __init__(self, teacher: Teacher, right_of_way: RightOfWay) -> None:
        self._teacher, self._right_of_way = teacher, right_of_way
        self._features = Memo(teacher.encodings.__getitem__, _VIEWS_KEPT)

    def prepare(self, image: ImageFile, visible: BoxXYXY | None = None) -> None:
        self._features(self._view(image, visible))

    def from_box(self, image: ImageFile, box: BoxXYXY, visible: BoxXYXY | None = None) -> Area:
        view = self._view(image, _around(box, visible) if visible else None, box)
        logits = self.ask(view, Prompt(box)).logits[0]
        near = np.zeros(logits.shape, bool)
        left, top, right, bottom = _on_grid(box, view, logits).flat
        near[box_window((left, top, right, bottom), near.shape, _BOX_MARGIN)] = True
        return _area(np.where(near, logits, -np.abs(logits)), view)

    def after_click(self, image: ImageFile, shape: Shape, visible: BoxXYXY | None = None) -> Area:
        """The shape's pixels once its last click has added a part or taken one away.

        Only the part at the click changes, so earlier corrections and brush strokes stay.
        """
        x, y, is_on = shape.clicks[-1]
        point, own_box = (x, y, x, y), shape.area.box()
        visible = _around(point, visible) if visible else None
        view = self._view(image, visible, _around(point, own_box) if own_box else None)
        inside, outside = (_points(shape.clicks, side, view) for side in (True, False))
        before = shape.area.sampled(
            (view.size_hw[0] // 4 + 1, view.size_hw[1] // 4 + 1), view.region_xyxy
        )
        if before.any():
            if inside is None:  # SAM needs a point on the object, and a proposal has none
                inside = view.locate(safe_centre(before) * view.size_hw[::-1] / before.shape[::-1])
            earlier = np.where(before, _MASK_LOGIT, -_MASK_LOGIT).astype(np.float32)
            prompt = Prompt(None, inside, outside_xy=outside, logits=earlier)
            logits = self.ask(view, prompt).logits[0]
        else:
            answer = self.ask(view, Prompt(None, inside, outside_xy=outside), candidates=True)
            is_scene = (answer.logits > 0).mean(axis=(1, 2)) > _LARGEST_CLICKED
            logits = answer.logits[np.argmax(answer.scores - is_scene)]

        column, row = np.minimum(
            _on_grid((x, y), view, logits)[0], np.subtract(logits.shape[::-1], 1)
        ).astype(int)
        wanted = _nudged(logits if is_on else -logits, row, column)
        is_open = shape.area.sampled(logits.shape, view.region_xyxy) != is_on
        if is_open[row, column] and own_box:
            parts = ndimage.label(is_open & (wanted > 0))[0]
            near = ndimage.binary_dilation(parts == parts[row, column], np.ones((5, 5)))
            wanted = np.where(near, wanted, -np.abs(wanted))
        change = _area(wanted, view)
        return shape.area | change if is_on else shape.area - change

    def ask(self, view: View, prompt: Prompt, *, candidates: bool = False) -> Answer:
        features = self._features(view)
        with self._right_of_way.claimed():
            return self._teacher.segment(view, features, prompt, candidates=candidates)

    def whole_view(self, image: ImageFile) -> View:
        return self._teacher.view(image)

    def _view(self, image: ImageFile, visible: BoxXYXY | None, box: BoxXYXY | None = None) -> View:
        """The visible part, or a closer crop if the object in `box` is too small even there."""
        view = self._teacher.view(image, _crop_holding(visible, image.size_hw) if visible else None)
        left, top, right, bottom = view.region_xyxy
        if box and self._teacher.settings.zoom and (crop := crop_around(box, image.size_hw)):
            is_much_closer = 2 * max(crop[2] - crop[0], crop[3] - crop[1]) < max(
                right - left, bottom - top
            )
            return self._teacher.view(image, crop) if is_much_closer else view
        return view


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


def _nudged(logits: Logits, row: int, column: int) -> Logits:
    """If SAM has not followed a click, raise its map round the click until it has."""
    if logits[row, column] > 0:
        return logits
    rows, columns = np.indices(logits.shape)
    distances = np.hypot(rows - row, columns - column) / (_NUDGE_RADIUS * max(logits.shape))
    bump = (2 - 1.2 * logits[row, column]) * np.exp(-(distances**2) / 2)
    return np.asarray(logits + bump, np.float32)


def _points(clicks: Sequence[Click], side: bool, view: View) -> Points | None:
    left, top, right, bottom = view.region_xyxy
    seen = [
        (x, y) for x, y, on in clicks if on == side and left <= x <= right and top <= y <= bottom
    ]
    return np.array(seen, np.float64) if seen else None


def _on_grid(points_xy: Sequence[float], view: View, logits: Logits) -> Points:
    placed = view.place(np.array(points_xy, np.float64))
    return np.asarray(placed * logits.shape[::-1] / view.size_hw[::-1])


def _around(first: BoxXYXY, second: BoxXYXY) -> BoxXYXY:
    (left, top), (right, bottom) = map(min, first[:2], second[:2]), map(max, first[2:], second[2:])
    return left, top, right, bottom


def _area(logits: Logits, view: View) -> Area:
    return Area.of_logits(logits, view.region_xyxy, view.image.size_hw)
