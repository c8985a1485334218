"""Probability maps: writing ours, and reading anyone's."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from camoseg.imaging.images import deep_pixels, open_image
from camoseg.labels.masks import OBJECT, marked_with, read_mask_file
from camoseg.storage.outputs import replacing

_MARKER = "camoseg-probabilities"  # a PNG text entry: format version, then the photo's orientation
_LARGEST_ID = 20


def write_probabilities(path: Path, levels: NDArray[np.uint8], orientation: int) -> None:
    info = PngInfo()
    info.add_text(_MARKER, f"1:{orientation}")
    with replacing(path) as partial:
        Image.fromarray(levels).save(partial, "PNG", pnginfo=info, compress_level=1)


def read_probabilities(path: Path) -> tuple[NDArray[np.uint8], int]:
    """An 8-bit map, and the EXIF orientation of its photo. Masks of any kind give 0 and 255."""
    with open_image(path) as image:
        if marker := image.info.get(_MARKER):
            return np.asarray(image.convert("L")), int(marked_with(path, marker))
        levels = _grey_levels(image)
    if levels is None or _is_mask(levels):
        return (read_mask_file(path).mask == OBJECT).astype(np.uint8) * 255, 1
    return levels, 1


def _grey_levels(image: Image.Image) -> NDArray[np.uint8] | None:
    if (deep := deep_pixels(image)) is not None:
        values = np.nan_to_num(np.atleast_3d(deep)[..., 0])
        is_unit = deep.dtype.kind == "f" and values.max() <= 1
        scale = 255 if is_unit else 1 if values.max() < 256 else 1 / 257
        return np.asarray((values * scale).round().clip(0, 255), np.uint8)
    if image.mode == "L":
        return np.asarray(image)
    rgba = np.asarray(image.convert("RGBA"))
    is_grey = (rgba[..., :2] == rgba[..., 1:3]).all() and rgba[..., 3].min() == 255
    return rgba[..., 0] if is_grey else None


def _is_mask(levels: NDArray[np.uint8]) -> bool:
    """0 and 1, or instance ids, rather than a faint map: faint maps fade in, and ids step up."""
    peak = int(levels.max())
    if not 1 < peak <= _LARGEST_ID:
        return peak == 1
    steps = np.abs(np.diff(levels.astype(np.int16)))
    return bool((steps > 1).sum() > 0.25 * np.count_nonzero(steps))
