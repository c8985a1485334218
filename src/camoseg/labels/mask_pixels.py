"""Decode a mask file into one integer for each pixel, whatever mode it was saved in."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from camoseg.imaging.images import deep_pixels

Encoding = Literal["grey", "palette", "colour", "transparency"]
"""What the integers are: grey levels, palette indices, 0xRRGGBB colours or opacities."""

Tone = Literal["black", "white"]

_INVERTING_PALETTE = np.arange(255, -1, -1).repeat(3).tolist()
_WHITE_IS_ZERO = 0  # a TIFF's photometric interpretation


@dataclass(frozen=True)
class MaskPixels:
    values: NDArray[Any]  # (H, W), unsigned
    encoding: Encoding
    is_lossy: bool = False
    # Set only if the file stores white as 0: how a viewer shows the pixels that are 0 in `values`.
    zero_shown_as: Tone | None = None


def decode(image: Image.Image) -> MaskPixels:
    if (stored := stored_if_inverted(image)) is not None:
        return MaskPixels(stored, "grey", zero_shown_as="white")
    values, encoding = _values(image)
    # Other files that store white as 0 are read as they look, since converters and optimisers
    # write them too. But their author may have meant the stored values.
    has_white_first = image.mode == "P" and (image.getpalette() or [])[:3] == [255] * 3
    stores_white_as_zero = has_white_first or (image.mode == "1" and _is_white_zero(image))
    zero_shown_as: Tone | None = "black" if stores_white_as_zero and encoding == "grey" else None
    return MaskPixels(values, encoding, image.format in ("JPEG", "MPO"), zero_shown_as)


def stored_if_inverted(image: Image.Image) -> NDArray[np.uint8] | None:
    """The stored values of an 8-bit image with an inverting lookup table; None for other images.

    ImageJ saves masks this way: the object is 255, but is shown black on white.
    """
    if image.mode == "P" and image.getpalette() == _INVERTING_PALETTE:
        return np.asarray(image)
    if image.mode == "L" and _is_white_zero(image):
        return np.asarray(~np.asarray(image))  # Pillow has applied the inversion
    return None


def channels(colours: NDArray[Any]) -> list[NDArray[np.int16]]:
    """The red, green and blue of 0xRRGGBB colours."""
    return [(colours >> shift & 255).astype(np.int16) for shift in (16, 8, 0)]


def packed(red: NDArray[Any], green: NDArray[Any], blue: NDArray[Any]) -> NDArray[np.uint32]:
    """The inverse of `channels`."""
    red, green, blue = (channel.astype(np.uint32) for channel in (red, green, blue))
    return np.asarray(red << 16 | green << 8 | blue)


def _is_white_zero(image: Image.Image) -> bool:
    tags = getattr(image, "tag_v2", {})
    return bool(tags.get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO)


def _values(image: Image.Image) -> tuple[NDArray[Any], Encoding]:
    pixels = deep_pixels(image)
    if pixels is not None:
        if pixels.dtype.kind == "f":
            pixels = np.nan_to_num(pixels * (255 if pixels.max() <= 1 else 1)).round()
        pixels = pixels.max(axis=2) if pixels.ndim == 3 else pixels
        if pixels.max() > 65535:  # 32-bit ids, which must stay apart
            ids = np.union1d(pixels.clip(0), [0])
            pixels = np.searchsorted(ids, pixels.clip(0))
        return pixels.clip(0, 65535).astype(np.uint16), "grey"
    if image.mode in ("1", "L"):
        return np.asarray(image.convert("L")), "grey"
    if image.mode == "P" and not _has_arbitrary_indices(image):
        return np.asarray(image), "palette"
    red, green, blue, alpha = (np.asarray(band) for band in image.convert("RGBA").split())
    if alpha.min() < alpha.max() or alpha.max() == 0:
        if _is_erased(green, alpha):
            return np.minimum(green, alpha), "grey"
        return alpha, "transparency"
    if np.array_equal(red, green) and np.array_equal(red, blue):
        return red, "grey"
    return packed(red, green, blue), "colour"


def _has_arbitrary_indices(image: Image.Image) -> bool:
    """Whether the palette looks like a PNG optimiser's, so that only its colours have a meaning.

    The signs are that every colour is grey, or that black is not the first colour.
    """
    palette = image.getpalette() or []
    used = np.flatnonzero(image.histogram()).tolist()
    colours = [tuple(palette[3 * index : 3 * index + 3]) for index in used]
    if len(set(colours)) < len(colours):
        return False
    return (0, 0, 0) in colours[1:] or all(len(set(colour)) == 1 for colour in colours)


def _is_erased(grey: NDArray[np.uint8], alpha: NDArray[np.uint8]) -> bool:
    """Whether this is a black and white mask with erased parts, rather than a cut-out photo."""
    opaque = grey[alpha == 255]
    black, white = np.count_nonzero(opaque == 0), np.count_nonzero(opaque == 255)
    return bool(black and white and black + white > 0.9 * len(opaque))
