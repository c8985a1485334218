"""From a student's output to a mask and its objects."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from camoseg.imaging.diameters import feret_diameters
from camoseg.imaging.overlays import outlined
from camoseg.imaging.row_runs import RowRuns
from camoseg.inference.cut import DEFAULT_CUT, Cut
from camoseg.inference.separation import ObjectRules, separate
from camoseg.labels.objects import Objects
from camoseg.networks.layers import resize
from camoseg.runtime.hardware import Hardware


@dataclass(frozen=True, eq=False)
class Prediction:
    """What was found in one image, at its upright size. Objects come most confident first."""

    mask: NDArray[np.bool_]  # (H, W)
    probs: NDArray[np.float32]  # (H, W) in [0, 1]
    instances: NDArray[np.int32]  # (H, W): 0 outside the mask, and n on the nth object
    boxes_xyxy: NDArray[np.int64]  # (N, 4), one for each object; ends are exclusive
    scores: NDArray[np.float32]  # (N,), the mean probability over the object
    areas: NDArray[np.int64]  # (N,), in pixels
    class_ids: NDArray[np.int64]  # (N,), indices into `class_names`
    class_names: tuple[str, ...]  # all that the model knows
    presence: float  # the chance that the image holds any object, whatever the threshold
    picture: Image.Image | None = field(default=None, repr=False)  # may be smaller than the mask

    @classmethod
    def from_objects(
        cls,
        probs: NDArray[np.float32],
        objects: Objects,
        class_names: tuple[str, ...],
        min_area: int = 0,
        picture: Image.Image | None = None,
        presence: float | None = None,
    ) -> "Prediction":
        """Measure the objects, drop those under `min_area` pixels, and sort the rest.

        Without a `presence`, the highest probability stands for it.
        """
        runs = RowRuns.of(objects.numbers)
        areas = runs.areas()
        scores = (runs.sums(probs) / areas).astype(np.float32)
        order = np.argsort(-scores, kind="stable")
        order = order[areas[order] >= min_area]
        ranks = np.zeros(len(objects) + 1, np.int32)
        ranks[order + 1] = np.arange(len(order)) + 1
        class_ids = [class_names.index(str(objects.classes[index])) for index in order]
        return cls(
            mask=runs.painted(ranks > 0),
            probs=probs,
            instances=runs.painted(ranks),
            boxes_xyxy=runs.boxes_xyxy()[order],
            scores=scores[order],
            areas=areas[order],
            class_ids=np.array(class_ids, np.int64),
            class_names=class_names,
            presence=float(probs.max()) if presence is None else presence,
            picture=picture,
        )

    @property
    def objects(self) -> Objects:
        return Objects(self.instances, tuple(self.class_names[k] for k in self.class_ids))

    @property
    def lengths(self) -> NDArray[np.float64]:
        """(N,) each object's longest diameter, in pixels."""
        return self._diameters[:, 0]

    @property
    def widths(self) -> NDArray[np.float64]:
        """(N,) the narrowest slot that each object would pass through, in pixels."""
        return self._diameters[:, 1]

    @cached_property
    def _diameters(self) -> NDArray[np.float64]:
        pairs = [feret_diameters(self.cut_out(index)) for index in range(len(self.areas))]
        return np.array(pairs, np.float64).reshape(-1, 2)

    def cut_out(self, index: int) -> NDArray[np.bool_]:
        """The pixels of one object, inside its box."""
        left, top, right, bottom = self.boxes_xyxy[index]
        return np.asarray(self.instances[top:bottom, left:right] == index + 1)

    def overlay(self, longest_side: int = 1024) -> Image.Image:
        """The objects on their image, each outlined in its class's colour. Notebooks show this."""
        picture = (self.picture or Image.new("RGB", self.mask.shape[::-1])).copy()
        picture.thumbnail((longest_side, longest_side))
        numbers = Image.fromarray(self.instances).resize(picture.size, Image.Resampling.NEAREST)
        classes = self.class_ids.tolist(), self.class_names
        return Image.fromarray(outlined(np.asarray(picture), np.asarray(numbers), *classes))

    def _repr_png_(self) -> bytes | None:
        return self.overlay()._repr_png_()


@torch.no_grad()
def outputs_of(
    trainable: nn.Module, features: dict[str, Tensor], hardware: Hardware
) -> dict[str, Tensor]:
    """The trainable part's outputs, in float32 on the CPU."""
    with hardware.training_autocast():
        outputs = trainable.eval()(**{key: hardware.move(v) for key, v in features.items()})
    return {name: value.float().cpu() for name, value in outputs.items()}


def stacked_logits(outputs: Mapping[str, Tensor]) -> Tensor:
    """A student's maps as one (B, C, h, w) tensor, in the order that `ObjectRules` describes."""
    logits = outputs["logits"]
    extras = [resize(outputs[n], logits.shape[2:]) for n in ("cores", "classes") if n in outputs]
    return torch.cat([logits, *extras], dim=1)


def enlarge(logits: Tensor, size_hw: tuple[int, int]) -> NDArray[np.float32]:
    """The (H, W) probabilities of any object. Resizing comes first, to keep outlines sharp."""
    resized = functional.interpolate(logits[:, :1], tuple(size_hw), mode="bilinear")  # a new tensor
    return resized.sigmoid_()[0, 0].numpy()


def to_prediction(
    logits: Tensor,
    size_hw: tuple[int, int],
    rules: ObjectRules,
    tile: int | None,
    cut: Cut = DEFAULT_CUT,
    picture: Image.Image | None = None,
    presence: float | None = None,
) -> Prediction:
    """From an image's (1, C, h, w) `stacked_logits`."""
    probs = enlarge(logits, size_hw)
    objects = separate(cut.mask(probs, presence), logits, rules, tile)
    return Prediction.from_objects(
        probs, objects, rules.class_names, cut.min_area, picture, presence
    )
