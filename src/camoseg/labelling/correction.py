"""A second opinion from the teacher on the student's own prediction."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from camoseg.imaging.geometry import mask_iou
from camoseg.imaging.images import ImageFile
from camoseg.imaging.views import resize_map
from camoseg.labelling.doubt import Probs
from camoseg.labelling.prompts import hybrid_prompt
from camoseg.labels.objects import Objects
from camoseg.teacher.teacher import Prompt, Teacher

PromptKind = Literal["hybrid", "box", "points"]
Fusion = Literal["equal", "intersection", "union"]

_MOST_PROMPTS = 200  # in an image; further objects keep the shapes that the student gave them
_CONFIRMED_IOU = 0.7
_SURE = 8  # a logit


@dataclass(frozen=True)
class Opinion:
    probs: Probs  # the teacher's map, at the size of the student's map
    doubt: float  # 1 - the IoU of the teacher's mask and the student's


def second_opinion(
    probs: Probs, image: ImageFile, teacher: Teacher, kind: PromptKind = "hybrid"
) -> Opinion | None:
    """Prompt the teacher from the student's map. None if the student sees nothing."""
    mask = probs > 0.5
    prompt = hybrid_prompt(mask, image.size_hw)
    if prompt is None:
        return None
    if kind != "hybrid":
        prompt = Prompt(prompt.box_xyxy) if kind == "box" else Prompt(None, prompt.points_xy)
    view = teacher.view(image)
    answer = teacher.segment(view, teacher.encodings[view], prompt)
    logits = resize_map(answer.logits[0], (probs.shape[0], probs.shape[1]))
    return Opinion(expit(logits), 1 - mask_iou(mask, logits > 0))


def object_opinions(
    objects: Objects, image: ImageFile, teacher: Teacher, *, keeps_outlines: bool = False
) -> tuple[Opinion, Objects]:
    """Prompt the teacher with each of the student's objects, and give the objects that it drew.

    `objects` span the image, at any size. Each answer keeps the class of its prompt. With
    `keeps_outlines`, an object that the teacher roughly confirms keeps the student's outline.
    """
    size_hw = objects.numbers.shape[0], objects.numbers.shape[1]
    view = teacher.view(image)
    asked = range(1, min(len(objects), _MOST_PROMPTS) + 1)
    prompts = {n: p for n in asked if (p := hybrid_prompt(objects.numbers == n, image.size_hw))}
    answers = teacher.segment_each(view, teacher.encodings[view], prompts.values())
    best, owners = np.full(size_hw, -np.inf, np.float32), np.zeros(size_hw, np.int32)
    answered = np.zeros(size_hw, bool)
    for number in range(1, len(objects) + 1):
        own = objects.numbers == number
        logits = own_logits = np.where(own, np.float32(_SURE), np.float32(-_SURE))
        if number in prompts:
            logits = resize_map(next(answers).logits[0], size_hw)
        answered |= logits > 0
        if keeps_outlines and mask_iou(own, logits > 0) > _CONFIRMED_IOU:
            logits = own_logits
        owners[logits > np.maximum(best, 0)] = number
        np.maximum(best, logits, out=best)
    return Opinion(expit(best), 1 - mask_iou(objects.mask, answered)), Objects.of_numbers(
        owners, objects.classes
    )


def fuse(probs: Probs, teacher_mask: NDArray[np.bool_], fusion: Fusion = "equal") -> Probs:
    """The student's map and the teacher's mask as one soft label (ST-SAM Eq. 9)."""
    if fusion == "equal":
        return (probs + teacher_mask) / np.float32(2)
    return np.asarray((np.maximum if fusion == "union" else np.minimum)(probs, teacher_mask))
