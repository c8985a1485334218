"""What a student learns from: views paired with targets that wait on disk."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from camoseg.errors import CamosegError
from camoseg.imaging.views import View, resize_map
from camoseg.labels.masks import IGNORE, OBJECT, Mask
from camoseg.runtime.encodings import Encodings
from camoseg.storage.outputs import replacing
from camoseg.training.augmentation import Strength, augment
from camoseg.training.loop import Batch


@dataclass(frozen=True)
class Target:
    """A soft mask and a weight for each pixel, both (H, W) in [0, 1]. Weight 0 means ignore."""

    mask: NDArray[np.float32]
    weight: NDArray[np.float32]

    @classmethod
    def from_mask(cls, mask: Mask, size_hw: tuple[int, int]) -> "Target":
        weight = 1 - resize_map(mask == IGNORE, size_hw).clip(0, 1)
        return cls((resize_map(mask == OBJECT, size_hw) / weight.clip(1e-6)).clip(0, 1), weight)

    @classmethod
    def load(cls, path: Path) -> "Target":
        try:
            with Image.open(path) as image:
                return cls(*(np.asarray(band) / np.float32(255) for band in image.split()))
        except OSError as error:
            raise CamosegError(
                f"{path} cannot be read ({error}). Delete the run's work folder and go again."
            ) from None

    def save(self, path: Path) -> None:
        bands = (np.dstack([self.mask, self.weight]) * 255).round().astype(np.uint8)
        with replacing(path) as partial:
            Image.fromarray(bands).save(partial, "PNG", compress_level=1)


@dataclass(frozen=True, slots=True)
class Example:
    view: View
    target: Path  # of the unmirrored view


@dataclass(frozen=True)
class Examples:
    """Gives the frozen part's outputs by name, with `target` and `weight`."""

    examples: Sequence[Example]
    encodings: Encodings
    augmentation: Strength

    def __len__(self) -> int:
        return len(self.examples)

    def item(self, index: int, random: np.random.Generator) -> Batch:
        example = self.examples[index]
        features, target = self.encodings[example.view], Target.load(example.target)
        maps = torch.from_numpy(np.stack([target.mask, target.weight]))
        maps = maps.flip(2) if example.view.flip else maps
        features, maps = augment(features, maps, self.augmentation, random)
        return features | {"target": maps[:1], "weight": maps[1:]}
