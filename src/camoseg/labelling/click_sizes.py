"""How large a clicked object is, which the click itself does not say."""

import math

import numpy as np

from camoseg.imaging.geometry import Points, extent
from camoseg.imaging.images import ImageFile
from camoseg.teacher.teacher import Prompt, Teacher

_CROP_SHARE = 1 / 8  # of the image's side
_SMALLEST_CROP = 224


def clicked_length(image: ImageFile, points_xy: Points, teacher: Teacher) -> float:
    """The length in pixels of what SAM finds under the clicks, in a close view of them.

    SAM overlooks a tiny object in the whole image. A large object fills the close view, so its
    length comes out too short, but still as that of a large object.
    """
    height, width = image.size_hw
    side = max(round(math.sqrt(height * width) * _CROP_SHARE), _SMALLEST_CROP)
    size_xy = np.minimum(side, (width, height))
    corner_xy = (points_xy[0] - size_xy / 2).clip(0, (width, height) - size_xy).astype(int)
    (left, top), (right, bottom) = corner_xy.tolist(), (corner_xy + size_xy).tolist()
    view = teacher.view(image, (left, top, right, bottom))
    prompt = Prompt(None, points_xy[:1])
    answer = teacher.segment(view, teacher.encodings[view], prompt, candidates=True)
    mask = answer.logits[answer.scores.argmax()] > 0
    if (box := extent(mask)) is None:
        return 0
    return float(np.max(np.subtract(box[2:], box[:2]) * size_xy / mask.shape[::-1]))
