"""Ask the teacher about a box or a click again, now that the student has a view of the object.

A click does not say how much is meant, and a loose box invites the teacher to fill it. A student
that has learned from many such masks is right more often than they were.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from camoseg.imaging.geometry import BoxXYXY, Points, box_window, mask_iou, regions
from camoseg.imaging.views import View
from camoseg.labelling.doubt import Probs
from camoseg.labelling.prompts import hybrid_prompt
from camoseg.teacher.teacher import Answer, Prompt

_REACH = 0.04  # of a view's side: a region further from a click is another object
_FAINT = 0.1  # masks from clicks lack parts, so a student of them gives such parts low odds


def revised(
    first: Answer, prompt: Prompt, view: View, probs: Probs, ask: Callable[[Prompt], Answer]
) -> tuple[Answer, float | None]:
    """The answer that is most like the student's mask, and their IoU if it has one there.

    `probs` spans the image.
    """
    grid = replace(view, size_hw=(first.logits.shape[1], first.logits.shape[2]))
    seen = _on(grid, probs) > (_FAINT if prompt.box_xyxy is None else 0.5)
    allowed = np.full_like(seen, prompt.box_xyxy is None)
    if prompt.box_xyxy is not None:
        allowed[box_window(_box(grid.place(np.array(prompt.box_xyxy))), seen.shape)] = True
    elif prompt.points_xy is not None and seen.any():
        seen = _nearest_regions(seen, grid.place(prompt.points_xy))
    if (guess := hybrid_prompt(seen := seen & allowed, grid.size_hw)) is None:
        return first, None

    points = (
        grid.locate(np.array(guess.points_xy)) if prompt.points_xy is None else prompt.points_xy
    )
    own_box = _box(np.vstack([grid.locate(np.array(guess.box_xyxy)), points]))
    answers = [first, *(ask(Prompt(box, points)) for box in (own_box, prompt.box_xyxy) if box)]
    logits = np.concatenate([answer.logits for answer in answers])
    scores = np.concatenate([answer.scores for answer in answers])
    ious = [mask_iou(seen, (one > 0) & allowed) for one in logits]
    best = int(np.argmax(ious))
    return Answer(logits[best, None], scores[best, None]), ious[best]


def _on(view: View, probs: Probs) -> Probs:
    whole = View(view.image, (probs.shape[0], probs.shape[1]))
    region = np.minimum(whole.place(np.array(view.region_xyxy)), probs.shape[::-1])
    size, bilinear = view.size_hw[::-1], Image.Resampling.BILINEAR
    return np.asarray(Image.fromarray(probs).resize(size, bilinear, _box(region)))


def _nearest_regions(mask: NDArray[np.bool_], points_xy: Points) -> NDArray[np.bool_]:
    numbers, places = regions(mask)[0], np.argwhere(mask)
    distances = np.linalg.norm(places[:, None, ::-1] + 0.5 - points_xy, axis=2)
    nearest = distances.argmin(axis=0)[distances.min(axis=0) <= _REACH * max(mask.shape)]
    return np.isin(numbers, numbers[tuple(places[nearest].T)])


def _box(points_xy: Points) -> BoxXYXY:
    (left, top), (right, bottom) = points_xy.min(axis=0).tolist(), points_xy.max(axis=0).tolist()
    return left, top, right, bottom
