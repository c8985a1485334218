"""Mask files: reading every way of saving one, and writing ours."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from camoseg.imaging.images import deep_pixels, open_image, turn_needed
from camoseg.imaging.orientation import upright_mask
from camoseg.storage.outputs import replacing
from camoseg.storage.problems import BadFile

Mask = NDArray[np.uint8]
"""(H, W) of BACKGROUND, OBJECT and IGNORE."""

BACKGROUND, OBJECT, IGNORE = 0, 1, 255

_MARKER = "camoseg-mask"  # a PNG text entry: format version, then a digest of the pixels
_LARGEST_PLAIN_ID = 63  # no anti-aliased mask is this dark throughout


@dataclass(frozen=True)
class MaskReading:
    mask: Mask
    rule: str  # how the values were read, in words for `check`
    classes: frozenset[str]  # those present; none for a plain two-level mask
    ours: bool  # written by camoseg and unedited since


def read_mask_file(
    path: Path, names: Mapping[int, str] | None = None, keep: frozenset[str] | None = None
) -> MaskReading:
    """Read a mask, however it was saved.

    `names` maps an index, id or 0xRRGGBB colour to its class, and `keep` picks the classes that
    are foreground.
    """
    with open_image(path) as image:
        orientation, marker = turn_needed(image), image.info.get(_MARKER)
        lossy = image.format in ("JPEG", "MPO")
        values, kind = _values(image)
    levels = _levels(values)
    classes: dict[int, str] = {}
    if kind != "palette" and len(levels) > 1 and (lossy or _is_soft(values, levels, kind)):
        if _is_photograph(values, kind):
            raise BadFile(path, "looks like a photograph, not a mask. Check the labels' path.")
        found = _split_colours(values) if kind == "colour" else values > levels[-1] * 128 / 255
        mask, rule = found.astype(np.uint8), f"{kind}, soft edges split at half"
    else:
        mask, rule = (values > 0).astype(np.uint8), f"{kind}, any non-zero value is object"
        if _has_border(levels, kind):
            mask[values == 255] = IGNORE
            levels, rule = levels[:-1], f"{rule}; 255 is an ignored border"
        # Unnamed values are classes only to someone who asks for them by number or colour.
        by_value = any(name.isdigit() or name.startswith("#") for name in keep or ())
        is_plain = len(levels) == 1 and kind != "palette" if keep is None else not by_value
        if (names or not is_plain) and levels != [255] and kind != "transparency":
            classes = {level: (names or {}).get(level, _unnamed(level, kind)) for level in levels}
    if keep is not None and classes:
        mask[np.isin(values, [level for level, name in classes.items() if name not in keep])] = 0
    ours = marker is not None and marked_with(path, marker) == mask_digest(values > 0)
    return MaskReading(upright_mask(mask, orientation), rule, frozenset(classes.values()), ours)


def write_mask(path: Path, mask: NDArray[np.bool_], *, marked: bool = True) -> None:
    """Write 0 and 255. The marker says that a model drew it, and holds until a pixel changes."""
    info = PngInfo()
    if marked:
        info.add_text(_MARKER, f"1:{mask_digest(mask)}")
    with replacing(path) as partial:
        Image.fromarray(mask.view(np.uint8) * 255).save(
            partial, "PNG", pnginfo=info, compress_level=3
        )


def refresh_mask(path: Path, mask: NDArray[np.bool_], *, marked: bool = True) -> None:
    """`write_mask`, unless the user has edited the file since an earlier call."""
    if not is_edited(path):
        write_mask(path, mask, marked=marked)


def is_edited(path: Path) -> bool:
    """Whether a mask that a model drew here has since been changed, and so must be kept."""
    try:
        return path.exists() and not read_mask_file(path).ours
    except BadFile:
        return path.stat().st_size > 0  # a later release's, or saved in a way that we cannot read


def mask_digest(mask: NDArray[np.bool_]) -> str:
    return hashlib.sha256(str(mask.shape).encode() + np.packbits(mask).tobytes()).hexdigest()[:32]


def marked_with(path: Path, marker: str) -> str:
    """What follows the format's version in the text that we put in a PNG."""
    version, _, content = marker.partition(":")
    if version != "1":
        raise BadFile(path, f"has format {version}, and this camoseg reads 1. Upgrade camoseg.")
    return content


def _values(image: Image.Image) -> tuple[NDArray[Any], str]:
    """One integer a pixel, 0 for the background, and the kind of thing that the integers are."""
    pixels = deep_pixels(image)
    if pixels is not None:
        if pixels.dtype.kind == "f":
            pixels = np.nan_to_num(pixels * (255 if pixels.max() <= 1 else 1)).round()
        pixels = pixels.max(axis=2) if pixels.ndim == 3 else pixels
        return pixels.clip(0, 65535).astype(np.uint16), "grey"
    if image.mode in ("1", "L"):
        return np.asarray(image.convert("L")), "grey"
    if image.mode == "P" and not _is_optimised(image):
        return np.asarray(image), "palette"
    red, green, blue, alpha = (np.asarray(band) for band in image.convert("RGBA").split())
    if alpha.min() < alpha.max() or alpha.max() == 0:
        if _is_erased(green, alpha):
            return np.minimum(green, alpha), "grey"
        return alpha, "transparency"
    if np.array_equal(red, green) and np.array_equal(red, blue):
        return red, "grey"
    colours = red.astype(np.uint32) << 16 | green.astype(np.uint32) << 8 | blue
    if (np.maximum(np.maximum(red, green), blue) < 16).mean() < 0.001:
        colours = _from_background(colours)
    return colours, "colour"


def _is_optimised(image: Image.Image) -> bool:
    """PNG optimisers make a palette in any order. All greys, or black away from 0, give it away."""
    palette = image.getpalette() or []
    used = np.flatnonzero(image.histogram()).tolist()
    colours = [tuple(palette[3 * index : 3 * index + 3]) for index in used]
    if len(set(colours)) < len(colours):
        return False
    return (0, 0, 0) in colours[1:] or all(len(set(colour)) == 1 for colour in colours)


def _is_erased(grey: NDArray[np.uint8], alpha: NDArray[np.uint8]) -> bool:
    """A black and white mask on which someone used an eraser, rather than a cut-out."""
    opaque = grey[alpha == 255]
    black, white = np.count_nonzero(opaque == 0), np.count_nonzero(opaque == 255)
    return bool(black and white and black + white > 0.9 * len(opaque))


def _is_photograph(values: NDArray[Any], kind: str) -> bool:
    """Even a soft or lossy mask has most of its pixels near a few strengths."""
    strength = np.maximum.reduce(_channels(values[::4])) if kind == "colour" else values[::4]
    counts, _ = np.histogram(strength, 32)
    return bool(np.sort(counts)[-6:].sum() < 0.6 * counts.sum())


def _channels(colours: NDArray[Any]) -> list[NDArray[np.int16]]:
    return [(colours >> shift & 255).astype(np.int16) for shift in (16, 8, 0)]


def _from_background(colours: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """Each colour's distance from the commonest one on the frame, for a mask without black."""
    frame = np.concatenate([colours[0], colours[-1], colours[:, 0], colours[:, -1]])
    seen, counts = np.unique(frame, return_counts=True)
    pairs = zip(_channels(colours), _channels(seen[counts.argmax()]), strict=True)
    red, green, blue = (np.abs(channel - back).astype(np.uint32) for channel, back in pairs)
    return np.asarray(red << 16 | green << 8 | blue)


def _levels(values: NDArray[Any]) -> list[int]:
    """The non-zero values present, ascending."""
    starts_run = values[:, 1:] != values[:, :-1]  # sorting only these is many times quicker
    found = np.union1d(values[:, 0], values[:, 1:][starts_run])
    return [int(level) for level in found if level]


def _is_soft(values: NDArray[Any], levels: list[int], kind: str) -> bool:
    """Ids and colours fill areas; the levels of a soft edge lie in thin lines."""
    if levels[-1] <= _LARGEST_PLAIN_ID:
        return False
    corner = values[:-1, :-1]
    flat = (corner == values[1:, :-1]) & (corner == values[:-1, 1:]) & (corner == values[1:, 1:])
    lower = (corner > 0) if kind == "colour" else (corner > 0) & (corner < levels[-1])
    if not lower.any():
        return False
    _, level_of, counts = np.unique(corner[lower], return_inverse=True, return_counts=True)
    fills_area = np.bincount(level_of, flat[lower]) > counts / 2
    return bool(fills_area.mean() < 0.5)


def _split_colours(colours: NDArray[Any]) -> NDArray[np.bool_]:
    """Split at half the strength of the weakest solid colour, so that dark red counts too."""
    strength = np.maximum.reduce(_channels(colours))
    centre = strength[2:-2, 2:-2]
    around = strength[:-4, 2:-2], strength[4:, 2:-2], strength[2:-2, :-4], strength[2:-2, 4:]
    solid = np.logical_and.reduce([centre > 48, *(np.abs(centre - side) < 8 for side in around)])
    weakest = np.percentile(centre[solid], 2) if solid.any() else strength.max()
    return np.asarray(strength > weakest / 2)


def _has_border(levels: list[int], kind: str) -> bool:
    if len(levels) < 2 or levels[-1] != 255:
        return False
    return kind == "palette" or (kind == "grey" and levels[-2] <= _LARGEST_PLAIN_ID)


def _unnamed(level: int, kind: str) -> str:
    return f"#{level:06x}" if kind == "colour" else str(level)
