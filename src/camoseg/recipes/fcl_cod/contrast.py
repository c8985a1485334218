"""Gradient-aware contrastive learning (Eqs. 8-12). Features are (C, h, w), of one picture."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from camoseg.recipes.fcl_cod.settings import ContrastSettings
from camoseg.teacher.learning import Branch

_TINY = 1e-6


def contrast_loss(student: Branch, teacher: Branch, settings: ContrastSettings) -> Tensor:
    """The contrastive loss; zero unless the teacher's masks give two regions to contrast."""
    if settings.kind == "none":
        return teacher.logits.new_zeros(())
    cell = math.ceil(max(teacher.logits.shape[1:]) / max(teacher.grid_hw))
    objects = functional.avg_pool2d((teacher.logits > 0).float(), cell, ceil_mode=True) > 0.5
    background, objects = ~objects.any(dim=0), objects[objects.flatten(1).any(dim=1)]
    has_background = bool(background.any())
    if not len(objects) or len(objects) + has_background < 2:
        return teacher.logits.new_zeros(())

    regions = objects.float()
    if has_background:
        heat = grad_cam(teacher) if settings.kind == "gradient-aware" else None
        regions = torch.cat([regions, background_weights(background, heat)[None]])
    return contrast(
        prototypes(student.unpadded(student.embedding), objects.float()),
        prototypes(teacher.unpadded(teacher.embedding).detach(), regions),
        settings,
    )


def grad_cam(branch: Branch) -> Tensor:
    """Eq. 8: Grad-CAM of the predicted foreground. (h, w) in [0, 1]."""
    score = branch.logits.relu().sum()
    (gradient,) = torch.autograd.grad(score, branch.embedding, retain_graph=True)
    importance = branch.unpadded(gradient).mean(dim=(1, 2), keepdim=True)
    heat = (importance * branch.unpadded(branch.embedding).detach()).sum(dim=0).relu()
    return heat / heat.max().clamp_min(torch.finfo(heat.dtype).tiny)


def background_weights(background: Tensor, heat: Tensor | None) -> Tensor:
    """Eq. 9. If the Grad-CAM map is zero on the background, the weights are uniform."""
    weights = background.float()
    if heat is None:
        return weights
    return torch.where((weights * heat).sum() < _TINY, weights, weights * heat)


def prototypes(features: Tensor, weights: Tensor) -> Tensor:
    """Eqs. 10 and 11: the mean unit feature under each of (N, h, w) weights. (N, C)."""
    units, weights = functional.normalize(features, dim=0).flatten(1), weights.flatten(1)
    return weights @ units.T / weights.sum(dim=1, keepdim=True)


def contrast(student: Tensor, teacher: Tensor, settings: ContrastSettings) -> Tensor:
    """Eq. 12, by cosine. The teacher has the student's objects in order, then the background."""
    cosines = functional.normalize(student) @ functional.normalize(teacher).T
    scores = cosines / settings.temperature
    is_positive = torch.eye(*scores.shape, dtype=torch.bool, device=scores.device)
    against = scores if settings.positives_in_denominator else scores.where(~is_positive, -math.inf)
    return against.logsumexp(dim=(0, 1)) - scores.diagonal().logsumexp(dim=0)
