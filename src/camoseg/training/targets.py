"""What a student should predict for a view. Targets wait on disk, as PNG files."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from camoseg.errors import CamosegError
from camoseg.imaging.views import resize_ids, resize_map
from camoseg.inference.separation import ObjectRules
from camoseg.labels.masks import IGNORE, OBJECT, Mask
from camoseg.labels.objects import Objects
from camoseg.storage.outputs import replacing


@dataclass(frozen=True)
class Target:
    """Maps of one size (H, W). The last two are for a student with classes or cores."""

    mask: NDArray[np.float32]  # soft, in [0, 1]
    weight: NDArray[np.float32]  # in [0, 1], where 0 means ignore
    cores: NDArray[np.float32] | None = None  # 0 at each object's outline, and 1 at its deepest
    class_ids: NDArray[np.uint8] | None = None  # from 1; 0 where the class is not known

    @classmethod
    def from_mask(cls, mask: Mask, size_hw: tuple[int, int]) -> "Target":
        weight = 1 - resize_map(mask == IGNORE, size_hw).clip(0, 1)
        return cls((resize_map(mask == OBJECT, size_hw) / weight.clip(1e-6)).clip(0, 1), weight)

    def with_objects(self, objects: Objects, rules: ObjectRules) -> "Target":
        """Add the maps that `rules` call for. The objects span the target, at any size."""
        if len(rules.class_names) == 1 and not rules.has_cores:
            return self
        numbers = resize_ids(objects.numbers, (self.mask.shape[0], self.mask.shape[1]))
        ids = {name: number for number, name in enumerate(rules.class_names, 1)}
        id_of = np.array([0, *(ids.get(name or "", 0) for name in objects.classes)], np.uint8)
        cores = _cores(numbers) if rules.has_cores else np.zeros_like(self.mask)
        return replace(self, cores=cores, class_ids=id_of[numbers])

    @classmethod
    def load(cls, path: Path) -> "Target":
        try:
            with Image.open(path) as image:
                bands = [np.asarray(band) for band in image.split()]
        except OSError as error:
            raise CamosegError(
                f"{path} cannot be read ({error}). Delete the run's work folder and go again."
            ) from None
        mask, weight, *cores = (band / np.float32(255) for band in bands[:3])
        return cls(mask, weight, *cores, *bands[3:])

    def save(self, path: Path) -> None:
        shares = [band for band in (self.mask, self.weight, self.cores) if band is not None]
        bands = [(band * 255).round().astype(np.uint8) for band in shares]
        bands += [] if self.class_ids is None else [self.class_ids]
        with replacing(path) as partial:
            Image.fromarray(np.dstack(bands)).save(partial, "PNG", compress_level=1)


def _cores(numbers: NDArray[np.int32]) -> NDArray[np.float32]:
    """Each pixel's distance from its own object's outline, over the largest in that object."""
    cores = np.zeros(numbers.shape, np.float32)
    for number, window in enumerate(ndimage.find_objects(numbers), 1):
        if window is not None:
            inside = numbers[window] == number
            depth = ndimage.distance_transform_edt(np.pad(inside, 1))[1:-1, 1:-1]
            cores[window][inside] = depth[inside] / depth.max()
    return cores
