"""Look again at a view's mirror image, close up round the first answer, and average the two.

The steps are the same tensor operations for any picture, so `predict` and ONNX share them.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from camoseg.inference.presence import peaks
from camoseg.networks.layers import resize
from camoseg.students.building import StudentSettings

_ZOOM = 2  # times the student's size, for the picture that a close view is cut from
_MARGIN, _LEAST_MARGIN = 0.25, 1 / 32  # round the first answer: of its span, and of the view's


def second_look(
    logits: Tensor,
    picture: Callable[[tuple[int, int]], Tensor],
    look: Callable[[Tensor], Tensor],
    student: StudentSettings,
) -> Tensor:
    """Improve the (B, C, h, w) `stacked_logits` of a first look.

    `picture` gives the same views at any size, as (B, 3, H, W) in 0-255. `look` runs the student.
    """
    height, width = student.size_hw
    # The fine decoder knows small objects partly by their size, so its second look never zooms.
    if student.has_fine_decoder:
        return _averaged(logits, look(picture((height, width)).flip(3)).flip(3), peaks(logits))
    first = resize(logits, [_ZOOM * side for side in logits.shape[2:]])
    centre_xy, half_xy = _window(first[:, 0] > 0)
    mirrored_xy = half_xy * torch.tensor([-1, 1])
    taken = centre_xy + mirrored_xy * _grid(height, width)
    second = look(_sample(picture((_ZOOM * height, _ZOOM * width)), taken).round())
    placed = (_grid(*first.shape[2:]) - centre_xy) / mirrored_xy
    is_inside = placed.abs().amax(dim=3)[:, None] <= 1
    return _averaged(first, torch.where(is_inside, _sample(second, placed), first), peaks(logits))


def _averaged(first: Tensor, second: Tensor, peak: Tensor) -> Tensor:
    """The mean of two looks, unless that or the first look is empty.

    Presence is calibrated on the first look's `peak`. Scaling to that peak changes no mask.
    """
    mean = (first + second) / 2
    is_found = torch.minimum(peak, peaks(mean)) > 0
    maps = torch.where(is_found[:, None, None, None], mean, first)
    scale = (peak / peaks(maps)).nan_to_num(1).abs()
    return torch.cat([maps[:, :1] * scale[:, None, None, None], maps[:, 1:]], dim=1)


def _window(masks: Tensor) -> tuple[Tensor, Tensor]:
    """The (B, 1, 1, 2) centre and half-size of each mask's surroundings, in a view from -1 to 1."""
    centres, halves = [], []
    for marked in (masks.any(dim=1), masks.any(dim=2)):
        places = _places(marked.shape[1])
        low, high = torch.where(marked, places, 1).amin(1), torch.where(marked, places, -1).amax(1)
        margin = _MARGIN * (high - low).abs() + 2 * _LEAST_MARGIN
        low, high = torch.minimum(low, high) - margin, torch.maximum(low, high) + margin
        low, high = low.clamp_min(-1), high.clamp_max(1)
        centres.append((low + high) / 2)
        halves.append((high - low) / 2)
    return torch.stack(centres, dim=1)[:, None, None], torch.stack(halves, dim=1)[:, None, None]


def _places(length: int) -> Tensor:
    return (2 * torch.arange(length) + 1) / length - 1


def _grid(height: int, width: int) -> Tensor:
    """The (1, H, W, 2) x and y of each pixel's centre."""
    return torch.stack(torch.meshgrid(_places(width), _places(height), indexing="xy"), dim=2)[None]


def _sample(maps: Tensor, places_xy: Tensor) -> Tensor:
    return functional.grid_sample(maps, places_xy, padding_mode="border", align_corners=False)
