"""A mask that stays on disk, or as shapes, until it is needed."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from camoseg.imaging.orientation import upright_mask
from camoseg.labels.masks import BACKGROUND, IGNORE, OBJECT, Mask, read_mask_file
from camoseg.labels.shapes import Region
from camoseg.labels.special_classes import IGNORE_CLASS, STANDARD_NAMES

# What a region paints if it is not an object.
SPECIAL_CLASSES = {
    spelling: IGNORE if name == IGNORE_CLASS else BACKGROUND
    for spelling, name in STANDARD_NAMES.items()
}


@dataclass(frozen=True, slots=True)
class MaskFile:
    """The arguments of `read_mask_file`, and the EXIF orientation to apply to its result."""

    path: Path
    names: Mapping[int, str] | None = None
    keep: frozenset[str] | None = None
    orientation: int = 1

    def render(self) -> Mask:
        return upright_mask(read_mask_file(self.path, self.names, self.keep).mask, self.orientation)


@dataclass(frozen=True, slots=True)
class Regions:
    """Shapes painted in order on a frame of `size_hw`, which is then turned upright."""

    regions: tuple[Region, ...]
    size_hw: tuple[int, int]
    orientation: int = 1

    def render(self) -> Mask:
        mask = np.zeros(self.size_hw, np.uint8)
        for region in self.regions:
            left, top, pixels = region.patch(self.size_hw)
            window = mask[top : top + pixels.shape[0], left : left + pixels.shape[1]]
            window[pixels] = SPECIAL_CLASSES.get(region.label, OBJECT)
        return upright_mask(mask, self.orientation)


Drawing = MaskFile | Regions
