"""Views: an image with a crop, a size and a flip. Training and the cache work on views."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from camoseg.imaging.images import ImageFile, read_image
from camoseg.imaging.scaling import DEFAULT_SCALING, Scaling
from camoseg.imaging.tiles import Crop

# A JPEG is decoded at no less than this many times the size wanted. Once resized, the picture is
# then almost the same as if it had been decoded in full.
_OVERSAMPLING = 2


@dataclass(frozen=True, slots=True)
class View:
    """An image, cropped, stretched to `size_hw` and perhaps mirrored."""

    image: ImageFile
    size_hw: tuple[int, int]
    crop_xyxy: Crop | None = None
    flip: bool = False  # from left to right
    upside_down: bool = False

    @property
    def key(self) -> str:
        key = f"{self.image.pixels_key} {self.size_hw} {self.crop_xyxy} {self.flip}"
        return key + " upside down" * self.upside_down

    @property
    def flipped_axes(self) -> tuple[int, ...]:
        """Of an (H, W) map."""
        return (0,) * self.upside_down + (1,) * self.flip

    @property
    def region_xyxy(self) -> tuple[int, int, int, int]:
        return self.crop_xyxy or (0, 0, self.image.size_hw[1], self.image.size_hw[0])

    def place(self, points_xy: NDArray[np.float64]) -> NDArray[np.float64]:
        """Convert points or box corners from the image to the unmirrored view, as (N, 2)."""
        start, stop = np.reshape(self.region_xyxy, (2, 2))
        return np.asarray((points_xy.reshape(-1, 2) - start) * self.size_hw[::-1] / (stop - start))

    def locate(self, points_xy: NDArray[np.float64]) -> NDArray[np.float64]:
        """Convert points from the view back to the image: the inverse of `place`."""
        start, stop = np.reshape(self.region_xyxy, (2, 2))
        return np.asarray(points_xy.reshape(-1, 2) * (stop - start) / self.size_hw[::-1] + start)

    def pixels(self) -> NDArray[np.uint8]:
        """HWC uint8 RGB."""
        if self.crop_xyxy:
            picture = _in_full(self.image).crop(self.crop_xyxy)
        else:
            picture = read_enough(self.image.path, self.size_hw, self.image.scaling)
        return np.ascontiguousarray(np.flip(stretch(picture, self.size_hw), self.flipped_axes))


def read_enough(
    path: Path, size_hw: tuple[int, int], scaling: Scaling = DEFAULT_SCALING
) -> Image.Image:
    """Read an image that will be resized to `size_hw`. A large JPEG is decoded at reduced size."""
    return read_image(path, _OVERSAMPLING * max(size_hw), scaling)


@lru_cache(maxsize=1)
def _in_full(image: ImageFile) -> Image.Image:
    """Cached, because the crops of one image are read one after another."""
    return read_image(image.path, scaling=image.scaling)


def scaled_down(size_hw: tuple[int, int], scale: float) -> tuple[int, int]:
    """A `scale` over 1 leaves the size as it is."""
    height, width = (max(round(side * min(scale, 1)), 1) for side in size_hw)
    return height, width


def stretch(picture: Image.Image, size_hw: tuple[int, int]) -> NDArray[np.uint8]:
    return np.array(picture.resize(size_hw[::-1], Image.Resampling.BICUBIC, reducing_gap=3))


def resize_map(values: NDArray[np.generic], size_hw: tuple[int, int]) -> NDArray[np.float32]:
    """Resize an (H, W) mask or map bilinearly, averaging when it shrinks."""
    image = Image.fromarray(values.astype(np.float32, copy=False))
    return np.array(image.resize(size_hw[::-1], Image.Resampling.BILINEAR))


def resize_ids(ids: NDArray[np.int32], size_hw: tuple[int, int]) -> NDArray[np.int32]:
    """Resize an (H, W) map of numbers, taking the nearest pixel."""
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for old, new in zip(ids.shape, size_hw, strict=True)
    )
    return np.asarray(ids[np.ix_(rows, columns)])
