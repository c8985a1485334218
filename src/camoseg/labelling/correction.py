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
from camoseg.teacher.teacher import Prompt, Teacher

PromptKind = Literal["hybrid", "box", "points"]
Fusion = Literal["equal", "intersection", "union"]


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


def fuse(probs: Probs, teacher_mask: NDArray[np.bool_], fusion: Fusion = "equal") -> Probs:
    """The student's map and the teacher's mask as one soft label (ST-SAM Eq. 9)."""
    if fusion == "equal":
        return (probs + teacher_mask) / np.float32(2)
    return np.asarray((np.maximum if fusion == "union" else np.minimum)(probs, teacher_mask))
