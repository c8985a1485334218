"""A segmenter that learns from one more image at once: ridge regression on frozen features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from camoseg.annotation.areas import Area
from camoseg.annotation.label import Label

DETAIL = 4  # each patch predicts a square of this many cells a side

_RIDGE = 5_000  # for features of unit variance
_STEEPNESS = 8  # of the logits, between a typical background cell and a typical object cell
_SMOOTHING = 1.2  # in cells, to hide the patches' grid
_SAMPLES = 2  # along each side of a cell, to measure how much of the cell an area covers


@dataclass(frozen=True)
class Maps:
    """What the head sees in one image."""

    logits: NDArray[np.float32]  # (DETAIL * h, DETAIL * w), of any object
    class_scores: dict[str, NDArray[np.float32]]  # (h, w) each; the highest is the likeliest class


class RidgeHead:
    """Keeps only the sums of the normal equations, so no image is visited twice.

    One regression finds objects among all patches. A second, on the patches of objects alone,
    tells their classes apart.
    """

    def __init__(self, channels: int) -> None:
        self._gram = torch.zeros(channels + 1, channels + 1, dtype=torch.float64)
        self._moments = torch.zeros(channels + 1, DETAIL**2, dtype=torch.float64)
        self._object_gram = torch.zeros_like(self._gram)
        self._class_moments: dict[str, Tensor] = {}
        self._weights: tuple[Tensor, dict[str, Tensor]] | None = None

    def add(self, patches: Tensor, label: Label, weight: float = 1) -> None:
        """Learn from an image's (C, h, w) features. A weight of -1 forgets the same label again."""
        rows, grid_hw = _rows(patches), (patches.shape[1], patches.shape[2])
        counted = weight * (_cover(label.ignored, grid_hw).mean(dim=1, keepdim=True) < 0.5)
        cover = _cover(label.area(), grid_hw) * counted
        self._gram += rows.T @ (rows * counted)
        self._moments += rows.T @ cover
        share = cover.mean(dim=1, keepdim=True)
        marked = share[:, 0] != 0
        self._object_gram += rows[marked].T @ (rows * share)[marked]
        for name in {shape.class_name for shape in label.shapes}:
            share = (_cover(label.area(name), grid_hw) * counted).mean(dim=1)
            self._class_moments[name] = (rows.T @ share).double() + self._class_moments.get(name, 0)
        self._weights = None

    def predict(self, patches: Tensor) -> Maps | None:
        """None until the head has seen both an object and some background."""
        if (weights := self._solved()) is None:
            return None
        rows, grid_hw = _rows(patches), patches.shape[1:]
        cells = (rows @ weights[0]).T.unflatten(1, grid_hw)
        scores = {name: (rows @ line).view(grid_hw).numpy() for name, line in weights[1].items()}
        logits = functional.pixel_shuffle(cells, DETAIL)[0].numpy()
        return Maps(ndimage.gaussian_filter(logits, _SMOOTHING), scores)

    def _solved(self) -> tuple[Tensor, dict[str, Tensor]] | None:
        on_objects = self._moments.mean(dim=1)
        on_background = self._gram[-1] - on_objects
        if self._weights is None and min(on_objects[-1], on_background[-1]) > 1e-2:
            weights = _ridge(self._gram, self._moments, _RIDGE)
            # Least squares shrinks its answers towards the commoner side, so the threshold goes
            # halfway between the mean answers on objects and on background.
            high, low = (weights.mean(dim=1) @ s / s[-1] for s in (on_objects, on_background))
            weights[-1] -= (high + low) / 2
            weights *= _STEEPNESS / (high - low).clamp_min(1e-9)
            names = [name for name, sums in self._class_moments.items() if sums[-1] > 1e-3]
            self._weights = weights.float(), self._class_lines(names)
        return self._weights

    def _class_lines(self, names: Sequence[str]) -> dict[str, Tensor]:
        moments = torch.stack([self._class_moments[name] for name in names], dim=1)
        lines = _ridge(self._object_gram, moments, _RIDGE / 100) if names[1:] else moments
        return dict(zip(names, lines.float().T, strict=True))


def _ridge(gram: Tensor, moments: Tensor, strength: float) -> Tensor:
    penalty = torch.full_like(gram[0], strength)
    penalty[-1] = 0  # the bias is free
    solution: Tensor = torch.linalg.solve(gram + penalty.diag(), moments)
    return solution


def _rows(patches: Tensor) -> Tensor:
    """(C, h, w) to (h * w, C + 1), with a last column of ones for the bias."""
    return functional.pad(patches.flatten(1).T.float(), (0, 1), value=1)


def _cover(area: Area, grid_hw: tuple[int, int]) -> Tensor:
    """The share of each patch's cells that lies in the area, as (h * w, DETAIL * DETAIL)."""
    fine = area.sampled((grid_hw[0] * DETAIL * _SAMPLES, grid_hw[1] * DETAIL * _SAMPLES))
    cells = functional.avg_pool2d(torch.from_numpy(fine)[None].float(), _SAMPLES)
    return functional.pixel_unshuffle(cells, DETAIL).flatten(1).T
