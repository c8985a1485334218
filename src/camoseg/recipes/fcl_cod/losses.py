"""FCL-COD's losses. In stage 1, logits and boolean masks are (boxes, h, w), of one picture."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from camoseg.recipes.fcl_cod.contrast import contrast_loss
from camoseg.recipes.fcl_cod.settings import AdaptationSettings, ContrastSettings, DetectorSettings
from camoseg.teacher.learning import Branch
from camoseg.training.losses import bce, uncertainty


def focal(logits: Tensor, masks: Tensor, gamma: float) -> Tensor:
    """Eq. 1."""
    right = torch.where(masks, logits, -logits)
    hardness = (gamma * functional.logsigmoid(-right)).exp()
    return -(hardness * functional.logsigmoid(right)).mean(dim=(1, 2)).sum()


def dice(logits: Tensor, masks: Tensor) -> Tensor:
    """Eq. 2."""
    probs = logits.sigmoid()
    return (1 - (2 * (probs * masks).sum((1, 2)) + 1) / ((probs + masks).sum((1, 2)) + 1)).sum()


def anchor_loss(
    student: Tensor, teacher: Tensor, anchored: Tensor, settings: AdaptationSettings
) -> Tensor:
    """Eq. 3, which is the only way that a gradient reaches the teacher's branch."""
    of_student = settings.student_anchor_weight * dice(student, anchored)
    return of_student + settings.teacher_anchor_weight * dice(teacher, anchored)


def adaptation_loss(
    student: Branch,
    teacher: Branch,
    anchor: Branch,
    settings: AdaptationSettings,
    contrast: ContrastSettings,
) -> Tensor:
    """Eq. 13."""
    taught, anchored = teacher.logits > 0, anchor.logits > 0
    return (
        dice(student.logits, taught)
        + settings.anchor_weight * anchor_loss(student.logits, teacher.logits, anchored, settings)
        + settings.contrast_weight * contrast_loss(student, teacher, contrast)
        + settings.focal_weight * focal(student.logits, taught, settings.focal_gamma)
    )


def detector_loss(
    logits: Tensor, target: Tensor, weight: Tensor, *, progress: float, fit: DetectorSettings
) -> Tensor:
    """Eq. 18, on (B, 1, H, W) maps. `progress` runs from 0 to 1."""
    angle = math.pi * progress
    ramp = math.cos(angle / 2) if fit.uncertainty_ramp == "falling" else (1 - math.cos(angle)) / 2
    alpha = fit.uncertainty_weight * ramp
    return bce(logits, target, weight) + alpha * uncertainty(logits, weight)
