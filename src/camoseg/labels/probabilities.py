"""Probability maps: writing ours, and reading anyone's."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from camoseg.imaging.images import deep_pixels, open_image, turn_needed
from camoseg.imaging.orientation import upright_mask
from camoseg.labels.mask_notes import marker_content
from camoseg.labels.mask_pixels import decode, stored_if_inverted
from camoseg.labels.mask_values import interpret
from camoseg.labels.masks import OBJECT, flatten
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
            return np.asarray(image.convert("L")), int(marker_content(path, marker))
        levels = _grey_levels(image)
        if levels is not None and not _is_mask(levels):
            return levels, 1
    # --classes speaks of the true labels, so an unclear prediction is read by the best guess.
    with open_image(path) as image:
        orientation, pixels = turn_needed(image), decode(image)
    found = flatten(interpret(path, pixels, {}, frozenset())) == OBJECT
    return upright_mask(found.astype(np.uint8) * 255, orientation), 1


def _grey_levels(image: Image.Image) -> NDArray[np.uint8] | None:
    """The image as 8-bit grey levels, or None if it has colour or transparency."""
    if (stored := stored_if_inverted(image)) is not None:
        return stored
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
    """Whether dark levels are 0 and 1 or instance ids, rather than low probabilities.

    Neighbouring probabilities differ by one level at a time, whereas ids jump.
    """
    peak = int(levels.max())
    if not 1 < peak <= _LARGEST_ID:
        return peak == 1
    steps = np.abs(np.diff(levels.astype(np.int16)))
    return bool((steps > 1).sum() > 0.25 * np.count_nonzero(steps))
