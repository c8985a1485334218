"""From a student's output to a mask and its objects."""

from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from camoseg.imaging.geometry import regions
from camoseg.imaging.overlays import outlined
from camoseg.imaging.views import resize_map
from camoseg.networks.layers import resize
from camoseg.runtime.hardware import Hardware


@dataclass(frozen=True, eq=False)
class Prediction:
    """What was found in one image, at its upright size. Objects come most confident first."""

    mask: NDArray[np.bool_]  # (H, W)
    probs: NDArray[np.float32]  # (H, W) in [0, 1]
    boxes_xyxy: NDArray[np.int64]  # (N, 4), one for each connected region; ends are exclusive
    scores: NDArray[np.float32]  # (N,), the mean probability over the region
    areas: NDArray[np.int64]  # (N,), in pixels
    picture: Image.Image | None = field(default=None, repr=False)  # may be smaller than the mask

    @classmethod
    def from_probs(
        cls,
        probs: NDArray[np.float32],
        threshold: float,
        min_area: int,
        picture: Image.Image | None = None,
    ) -> "Prediction":
        mask = probs > threshold
        numbers, windows = regions(mask)
        region_of = numbers[mask] - 1
        areas = np.bincount(region_of)
        scores = (np.bincount(region_of, probs[mask]) / areas).astype(np.float32)
        boxes = np.array([(x.start, y.start, x.stop, y.stop) for y, x in windows], np.int64)
        is_kept = areas >= min_area
        mask[mask] = is_kept[region_of]
        order = np.argsort(-scores, kind="stable")
        order = order[is_kept[order]]
        return cls(mask, probs, boxes.reshape(-1, 4)[order], scores[order], areas[order], picture)

    def overlay(self, longest_side: int = 1024) -> Image.Image:
        """The mask, tinted and outlined on its image. Notebooks show this picture."""
        picture = (self.picture or Image.new("RGB", self.mask.shape[::-1])).copy()
        picture.thumbnail((longest_side, longest_side))
        mask = resize_map(self.mask, (picture.height, picture.width)) > 0.5
        return Image.fromarray(outlined(np.asarray(picture), mask))

    def _repr_png_(self) -> bytes | None:
        return self.overlay()._repr_png_()


@torch.no_grad()
def output_of(
    trainable: nn.Module, features: dict[str, Tensor], hardware: Hardware, name: str = "logits"
) -> Tensor:
    """One output of the trainable part, in float32 on the CPU. The logits are (B, 1, h, w)."""
    with hardware.training_autocast():
        outputs = trainable.eval()(**{key: hardware.move(v) for key, v in features.items()})
    output: Tensor = outputs[name].float().cpu()
    return output


def enlarge(logits: Tensor, size_hw: tuple[int, int]) -> NDArray[np.float32]:
    """(1, 1, h, w) logits as (H, W) probabilities. Resizing comes first, to keep outlines sharp."""
    return resize(logits, size_hw).sigmoid()[0, 0].numpy()
