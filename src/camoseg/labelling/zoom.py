"""Choose the part of an image in which the teacher can see a small object."""

from camoseg.imaging.geometry import BoxXYXY
from camoseg.imaging.tiles import Crop

_SMALLEST_SHARE = 1 / 12  # of the crop's side, below which SAM's coarse output loses the outline
_SMALLEST_CROP = 256


def crop_around(box: BoxXYXY, size_hw: tuple[int, int]) -> Crop | None:
    """A crop in which the box is large enough for the teacher, or None if the whole image is.

    Crops lie on a fixed grid, so that nearby boxes share one encoding.
    """
    length = max(box[2] - box[0], box[3] - box[1])
    side = max(size_hw)
    while length < side * _SMALLEST_SHARE and side // 2 >= _SMALLEST_CROP:
        side //= 2
    if side == max(size_hw):
        return None

    def span(start: float, stop: float, limit: int) -> tuple[int, int]:
        stride = side // 2
        first = round((start + stop - side) / 2 / stride) * stride
        first = max(min(first, limit - side), 0)
        return first, min(first + side, limit)

    (left, right), (top, bottom) = (
        span(box[0], box[2], size_hw[1]),
        span(box[1], box[3], size_hw[0]),
    )
    return left, top, right, bottom
