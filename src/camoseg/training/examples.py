"""What a student learns from: views paired with their targets."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import default_collate

from camoseg.imaging.views import View
from camoseg.runtime.encodings import Encodings
from camoseg.training.augmentation import Strength, augment
from camoseg.training.crops import CROPS_PER_EXAMPLE, random_crop
from camoseg.training.loop import Batch
from camoseg.training.targets import Target

MAPS = ("target", "weight", "cores", "class_ids")
"""What a batch calls the maps of a `Target`."""


@dataclass(frozen=True, slots=True)
class Example:
    view: View
    target: Path  # of the unmirrored view


@dataclass(frozen=True)
class Examples:
    """Gives the frozen part's outputs by name, with those of `MAPS` that the target has.

    Each tensor is (N, C, h, w): the whole view alone, or with `in_crops`, a few crops of it.
    """

    examples: Sequence[Example]
    encodings: Encodings
    augmentation: Strength
    in_crops: bool = False

    def __len__(self) -> int:
        return len(self.examples)

    def item(self, index: int, random: np.random.Generator) -> Batch:
        example = self.examples[index]
        features, target = self.encodings[example.view], Target.load(example.target)
        maps = torch.from_numpy(np.stack([m for m in vars(target).values() if m is not None]))
        maps = maps.flip([1 + axis for axis in example.view.flipped_axes])
        if self.in_crops:
            parts = [random_crop(features, maps, random) for _ in range(CROPS_PER_EXAMPLE)]
        else:
            parts = [augment(features, maps, self.augmentation, random)]
        named = [inputs | dict(zip(MAPS, its.split(1), strict=False)) for inputs, its in parts]
        batch: Batch = default_collate(named)
        return batch
