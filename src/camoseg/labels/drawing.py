"""A mask that stays on disk, or as shapes, until it is needed."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from camoseg.imaging.orientation import upright_mask
from camoseg.labels.mask_objects import read_chosen, read_mask_objects
from camoseg.labels.masks import BACKGROUND, IGNORE, OBJECT, Mask
from camoseg.labels.objects import Objects, under
from camoseg.labels.shapes import Patch, Region, Runs
from camoseg.labels.special_classes import IGNORE_CLASS, STANDARD_NAMES, class_of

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
    is_plain: bool = False  # its objects are just the regions of its flat mask

    def render(self) -> Mask:
        return upright_mask(read_chosen(self.path, self.names, self.keep).mask, self.orientation)

    def objects(self) -> Objects:
        return read_mask_objects(self.path, self.names, self.keep).upright(self.orientation)


@dataclass(frozen=True, slots=True)
class Regions:
    """Shapes painted in order on a frame of `size_hw`, which is then turned upright."""

    regions: tuple[Region, ...]
    size_hw: tuple[int, int]
    orientation: int = 1

    def render(self) -> Mask:
        mask = np.zeros(self.size_hw, np.uint8)
        for region in self.regions:
            patch = region.patch(self.size_hw)
            under(mask, patch)[patch[2]] = SPECIAL_CLASSES.get(region.label, OBJECT)
        return upright_mask(mask, self.orientation)

    def objects(self) -> Objects:
        """A later shape covers an earlier one, unless it is larger and would hide most of it.

        Most formats do not store the order of layers, and a spot may come before its leaf.
        """
        numbers = np.zeros(self.size_hw, np.int32)
        number_of: dict[tuple[str, Hashable], int] = {}
        painted: list[tuple[int, Patch]] = []
        for region in self.regions:
            if region.label in SPECIAL_CLASSES:
                hole = region.patch(self.size_hw)
                under(numbers, hole)[hole[2]] = 0
                continue
            for key, patch in self._parts(region):
                number = number_of.setdefault((region.label, key), len(number_of) + 1)
                under(numbers, patch)[patch[2]] = number
                painted.append((number, patch))
        areas = np.zeros(len(number_of) + 1, np.int64)
        for number, patch in painted:
            areas[number] += np.count_nonzero(patch[2])
        is_hidden = 2 * np.bincount(numbers[numbers > 0], minlength=len(areas)) < areas
        for number, patch in painted:
            if is_hidden[number]:
                window = under(numbers, patch)
                window[patch[2] & (areas[window] > areas[number])] = number
        classes = [class_of(label) for label, _ in number_of]
        return Objects.of_numbers(numbers, classes).upright(self.orientation)

    def _parts(self, region: Region) -> list[tuple[Hashable, Patch]]:
        """A shape's patches, each with a key that only the other parts of its object share."""
        left, top, pixels = patch = region.patch(self.size_hw)
        if isinstance(region, Runs) and region.is_layer:
            parts = enumerate(Objects.of_regions(pixels).patches())
            return [((region, n), (left + x, top + y, part)) for n, (x, y, part) in parts]
        return [(region if region.group is None else region.group, patch)]


Drawing = MaskFile | Regions
