"""The separate objects of one image, and their classes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from camoseg.imaging.geometry import (
    box_area,
    box_window,
    extent,
    numbered_regions,
    object_windows,
    regions,
)
from camoseg.imaging.orientation import upright_mask
from camoseg.labels.shapes import Box, Click, Patch
from camoseg.labels.special_classes import class_of


@dataclass(frozen=True, eq=False)
class Objects:
    """Objects may touch or come in pieces, but each pixel belongs to at most one."""

    numbers: NDArray[np.int32]  # (H, W): 0 outside every object, and n inside the nth
    classes: tuple[str | None, ...]  # of each object in turn; None where no class is known

    @classmethod
    def of_regions(cls, mask: NDArray[np.bool_], class_name: str | None = None) -> "Objects":
        """Each connected region of a mask as one object."""
        numbers, count = numbered_regions(mask)
        return cls(numbers, (class_name,) * count)

    @classmethod
    def of_numbers(cls, numbers: NDArray[Any], classes: Sequence[str | None]) -> "Objects":
        """Like the constructor, but the objects that have no pixel are dropped."""
        present = np.bincount(numbers[numbers > 0], minlength=len(classes) + 1) > 0
        renumbered = np.cumsum(present, dtype=np.int32)[numbers]
        return cls(renumbered, tuple(classes[n - 1] for n in np.flatnonzero(present)))

    def __len__(self) -> int:
        return len(self.classes)

    @property
    def mask(self) -> NDArray[np.bool_]:
        return self.numbers > 0

    def mask_of(self, class_name: str) -> NDArray[np.bool_]:
        return np.array([False, *(name == class_name for name in self.classes)])[self.numbers]

    def patches(self) -> Iterator[Patch]:
        """Each object in turn, inside its tight box."""
        for number, (rows, columns) in enumerate(object_windows(self.numbers), 1):
            yield columns.start, rows.start, self.numbers[rows, columns] == number

    def renamed(self, names: Mapping[str, str]) -> "Objects":
        classes = (name and class_of(names.get(name, name)) for name in self.classes)
        return Objects(self.numbers, tuple(classes))

    def named_by(self, prompts: Sequence[Box | Click]) -> "Objects":
        """Give each object the class of a click on it, or of the smallest box round most of it."""
        if not prompts:
            return self
        classes, size_hw = list(self.classes), self.numbers.shape
        areas = np.bincount(self.numbers[self.mask], minlength=len(self) + 1)
        boxes = [prompt for prompt in prompts if isinstance(prompt, Box)]
        for box in sorted(boxes, key=lambda box: -box_area(box.xyxy)):
            window = self.numbers[box_window(box.xyxy, size_hw)]
            found, inside = np.unique(window[window > 0], return_counts=True)
            for number in found[2 * inside > areas[found]]:
                classes[number - 1] = box.class_name
        for click in (prompt for prompt in prompts if isinstance(prompt, Click)):
            columns, rows = np.minimum(click.points_xy.astype(int), np.array(size_hw[::-1]) - 1).T
            for number in filter(None, self.numbers[rows, columns]):
                classes[number - 1] = click.class_name
        return Objects(self.numbers, tuple(classes))

    def upright(self, orientation: int) -> "Objects":
        return Objects(upright_mask(self.numbers, orientation), self.classes)

    def fitted_to(self, mask: NDArray[np.bool_]) -> "Objects":
        """The objects of an edited mask.

        Added pixels join the nearest object in their region of the mask. A region that holds no
        object is a new object, without a class.
        """
        numbers, classes = self.numbers * mask, list(self.classes)
        if (added := mask & (numbers == 0)).any():
            from scipy import ndimage  # slow to import, and an unedited mask does not need it

            parts, windows = regions(mask)
            for part in np.unique(parts[added]):
                inside = parts[windows[part - 1]] == part
                window = numbers[windows[part - 1]]
                if (known := inside & (window > 0)).any():
                    nearest = ndimage.distance_transform_edt(
                        ~known, return_distances=False, return_indices=True
                    )
                    window[inside] = window[tuple(nearest)][inside]
                else:
                    classes.append(None)
                    window[inside] = len(classes)
        return Objects.of_numbers(numbers, classes)


def of_values(
    values: NDArray[Any],
    classes: Mapping[int, str | None],
    instances: NDArray[Any] | None = None,
) -> Objects:
    """The objects in a map whose values are the keys of `classes`. Other values are background.

    Pixels with the same value and the same non-zero number in `instances` are one object.
    Elsewhere, each connected region of one value is an object.
    """
    from skimage import measure  # slow to import

    numbers, inside = np.zeros(values.shape, np.int32), np.isin(values, list(classes))
    if (box := extent(inside)) is None:
        return Objects(numbers, ())
    window = box_window(box, inside.shape)
    inside, values = inside[window], values[window]
    ids = np.zeros(inside.shape, np.int64) if instances is None else instances[window]
    if (loose := inside & (ids == 0)).any():
        ids = np.where(loose, -measure.label(np.where(loose, values.astype(np.int32) + 1, 0)), ids)
    keys = ids[inside].astype(np.int64) << 24 | values[inside]  # a colour has 24 bits
    starts = np.flatnonzero(np.diff(keys, prepend=keys[0] - 1))  # sort only where the key changes
    found, first, indices = np.unique(keys[starts], return_index=True, return_inverse=True)
    order = np.argsort(first) if instances is None else np.arange(len(found))
    numbers[window][inside] = np.repeat(
        np.argsort(order)[indices] + 1, np.diff(starts, append=len(keys))
    )
    return Objects(numbers, tuple(classes[int(key) & 0xFFFFFF] for key in found[order]))


def under(image: NDArray[Any], patch: Patch) -> NDArray[Any]:
    """A view of the part of `image` that lies under the patch's box."""
    left, top, pixels = patch
    return image[top : top + pixels.shape[0], left : left + pixels.shape[1]]
