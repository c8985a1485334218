"""A simulated user, who corrects the largest error until the IoU is .8, in at most ten actions.

An action is a click that adds or takes away, or the deletion of a false object. Saving, choosing
an object and choosing a class are not counted, since both ways of labelling need them.
"""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from camoseg.annotation.areas import Area
from camoseg.annotation.outlining import Outliner
from camoseg.annotation.sheet import Sheet
from camoseg.imaging.geometry import mask_iou
from camoseg.imaging.images import ImageFile
from camoseg.imaging.views import resize_map
from camoseg.teacher.teacher import Prompt

GOAL, MOST_ACTIONS = 0.8, 10


def true_objects(mask_file: Path, *, numbered: bool) -> np.ndarray:
    """Each pixel's object number. Unless the file numbers them, all pixels are one object."""
    with Image.open(mask_file) as picture:
        if numbered:
            return np.array(picture).astype(np.int32)
        return (np.array(picture.convert("L")) > 127).astype(np.int32)


def correct(sheet: Sheet, truth: np.ndarray) -> tuple[int, float]:
    """Work on the sheet as it stands. Returns the number of actions, and the IoU reached."""
    if not truth.any():  # "Nothing here" is one key like Save, whatever was proposed
        return 0, 1.0
    actions = 0
    while (iou := mask_iou(drawn := sheet.mask, truth > 0)) < GOAL and actions < MOST_ACTIONS:
        row, column, is_missed = _largest_error(drawn, truth > 0)
        point = column + 0.5, row + 0.5
        if is_missed:
            sheet.add_click(point, _object_on(sheet, truth == truth[row, column]))
        else:
            index = next(i for i, shape in enumerate(sheet.objects) if shape.mask[row, column])
            if truth[sheet.objects[index].mask].any():
                sheet.add_click(point, index, on_object=False)
            else:
                sheet.remove(index)
        actions += 1
    return actions, iou


def correct_with_plain_sam(
    outliner: Outliner, image: ImageFile, truth: np.ndarray
) -> tuple[int, float]:
    """SAM's own way, for one object: it sees every click and its last logits, and draws anew."""
    view, drawn, logits = outliner.view(image), np.zeros(truth.shape, bool), None
    points: dict[bool, list] = {True: [], False: []}
    actions = 0
    while (iou := mask_iou(drawn, truth > 0)) < GOAL and actions < MOST_ACTIONS:
        row, column, is_missed = _largest_error(drawn, truth > 0)
        points[is_missed].append((column + 0.5, row + 0.5))
        inside, outside = (np.reshape(points[side], (-1, 2)) for side in (True, False))
        prompt = Prompt(None, inside, outside_xy=outside, logits=logits)
        answer = outliner.ask(view, prompt, candidates=logits is None)
        logits = answer.logits[answer.scores.argmax()]
        drawn, actions = resize_map(logits, truth.shape) > 0, actions + 1
    return actions, iou


def _largest_error(drawn: np.ndarray, true: np.ndarray) -> tuple[int, int, bool]:
    """The row and column to click, and whether that pixel was missed."""
    (_, row, column), is_missed = max(
        (_deepest(true & ~drawn), True), (_deepest(drawn & ~true), False)
    )
    return row, column, is_missed


def _deepest(error: np.ndarray) -> tuple[float, int, int]:
    """The depth, row and column of the point furthest inside an error."""
    depths = ndimage.distance_transform_edt(np.pad(error, 1))[1:-1, 1:-1]
    row, column = np.unravel_index(depths.argmax(), depths.shape)
    return float(depths.max()), int(row), int(column)


def _object_on(sheet: Sheet, true_mask: np.ndarray) -> int | None:
    """The drawn object that covers most of a true object, if any touches it."""
    shared = [len(shape.area & Area.of_mask(true_mask)) for shape in sheet.objects]
    return int(np.argmax(shared)) if any(shared) else None
