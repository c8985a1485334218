"""Prompt the teacher again for a box or a click, guided by the student's prediction.

A click does not give the object's extent, and the teacher tends to fill a loose box. A student
trained on many such masks averages out their errors, so its prediction makes a better prompt.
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
# Masks from clicks often lack parts of the object, so the student learns to score those parts low.
_CLICK_THRESHOLD = 0.1


def revised(
    first: Answer, prompt: Prompt, view: View, probs: Probs, ask: Callable[[Prompt], Answer]
) -> tuple[Answer, float | None]:
    """The teacher's answer that best matches the student's mask, and the IoU of the two.

    `first` is the answer to `prompt`, and `probs` is the student's map of the whole image. If the
    student finds nothing at the prompt, the result is `first` and None.
    """
    grid = replace(view, size_hw=(first.logits.shape[1], first.logits.shape[2]))
    predicted = _crop_to_view(grid, probs) > (_CLICK_THRESHOLD if prompt.box_xyxy is None else 0.5)
    allowed = np.full_like(predicted, prompt.box_xyxy is None)
    if prompt.box_xyxy is not None:
        box_on_grid = _bounding_box(grid.place(np.array(prompt.box_xyxy)))
        allowed[box_window(box_on_grid, predicted.shape)] = True
    elif prompt.points_xy is not None and predicted.any():
        predicted = _nearest_regions(predicted, grid.place(prompt.points_xy))
    if (guess := hybrid_prompt(predicted := predicted & allowed, grid.size_hw)) is None:
        return first, None

    points = (
        grid.locate(np.array(guess.points_xy)) if prompt.points_xy is None else prompt.points_xy
    )
    student_box = _bounding_box(np.vstack([grid.locate(np.array(guess.box_xyxy)), points]))
    answers = [first, *(ask(Prompt(box, points)) for box in (student_box, prompt.box_xyxy) if box)]
    logits = np.concatenate([answer.logits for answer in answers])
    scores = np.concatenate([answer.scores for answer in answers])
    ious = [mask_iou(predicted, (one > 0) & allowed) for one in logits]
    best = int(np.argmax(ious))
    return Answer(logits[best, None], scores[best, None]), ious[best]


def _crop_to_view(view: View, probs: Probs) -> Probs:
    whole = View(view.image, (probs.shape[0], probs.shape[1]))
    region = np.minimum(whole.place(np.array(view.region_xyxy)), probs.shape[::-1])
    size, bilinear = view.size_hw[::-1], Image.Resampling.BILINEAR
    return np.asarray(Image.fromarray(probs).resize(size, bilinear, _bounding_box(region)))


def _nearest_regions(mask: NDArray[np.bool_], points_xy: Points) -> NDArray[np.bool_]:
    numbers, places = regions(mask)[0], np.argwhere(mask)
    distances = np.linalg.norm(places[:, None, ::-1] + 0.5 - points_xy, axis=2)
    nearest = distances.argmin(axis=0)[distances.min(axis=0) <= _REACH * max(mask.shape)]
    return np.isin(numbers, numbers[tuple(places[nearest].T)])


def _bounding_box(points_xy: Points) -> BoxXYXY:
    (left, top), (right, bottom) = points_xy.min(axis=0).tolist(), points_xy.max(axis=0).tolist()
    return left, top, right, bottom
