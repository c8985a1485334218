"""Decide what each value in a mask file means: an object, the background, or an area to ignore.

Nothing here merges objects. `masks.py` flattens the result into one mask.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from camoseg.labels.mask_pixels import Encoding, MaskPixels, channels, packed
from camoseg.labels.soft_masks import LARGEST_SMALL_ID, is_photograph, is_soft, split_at_half
from camoseg.labels.special_classes import BACKGROUND_CLASS, IGNORE_CLASS, standard_name
from camoseg.storage.problems import BadFile

_WHITE = 0xFFFFFF
_SLIVER = 0.05  # of the image: a background this small may be only what a painter missed
_CLEAR_FRAME = 0.75  # of the frame: a colour with this share is the background, if none is black
_MOST_LISTED = 8  # values in a question; a mask with more is taken to number its objects
_SMALLEST_GREY = 8  # a value below this is more likely an id than paint
_MOST_DABS = 3  # stray values in a black and white mask
# Dabs may cover this many pixels, or this share of the white area.
_DAB_PIXELS, _DAB_SHARE = 64, 0.005
_MOST_TINT = 16  # between the channels of a colour that counts as grey
_BORDER_WIDTH = 8  # pixels, or 1% of the image's longer side if that is more


@dataclass(frozen=True)
class MaskValues:
    """A mask file's values and their meaning. A value in neither collection is background."""

    values: NDArray[Any]  # (H, W), as stored; a soft mask has been split into 0 and 1
    objects: Mapping[int, str | None]  # each value's class; None counts under any --classes
    rule: str  # how the values were read, in words for `check`
    ignored: frozenset[int] = frozenset()
    # With "regions", the values say nothing more, and each connected region of one is an object.
    values_are: Literal["classes", "objects", "regions"] = "regions"
    question: str | None = None  # set if the reading is only a guess; it says how to settle it


def interpret(
    path: Path, pixels: MaskPixels, names: Mapping[int, str], keep: frozenset[str]
) -> MaskValues:
    """`names` maps an index, id or 0xRRGGBB colour to its class.

    `keep` holds the user's --classes, if any. It settles unclear files, but the other classes are
    still listed among the objects.
    """
    values, encoding = pixels.values, pixels.encoding
    ground = _ground_colour(values) if encoding == "colour" else 0
    contrast = _distance_from(ground, values) if ground else values
    levels = _levels(values)
    is_varied = encoding != "palette" and len(set(levels) - {ground}) > 1
    if is_varied and (pixels.is_lossy or is_soft(contrast, encoding)):
        if is_photograph(contrast, encoding):
            raise BadFile(path, "looks like a photograph, not a mask. Check the labels' path.")
        return _soft(pixels, contrast, keep)
    if pixels.zero_shown_as and set(levels) <= {0, 255}:
        return _inverted(values > 0, pixels.zero_shown_as, keep)
    if not (names or _is_by_value(keep)) and _has_dabs(pixels, levels):
        return _without_dabs(pixels, levels[-1])
    return _discrete(pixels, levels, ground, names, keep)


def _is_by_value(keep: frozenset[str]) -> bool:
    return any(name.isdigit() or name.startswith("#") for name in keep)


def _has_dabs(pixels: MaskPixels, levels: list[int]) -> bool:
    """Whether a mask is black and white but for a speck of grey that is too light to be an id."""
    black, *greys, white = levels if len(levels) > 2 else [0, 0]
    whites = {"grey": (255, 65535), "colour": (_WHITE,)}.get(pixels.encoding, ())
    if black or white not in whites or len(greys) > _MOST_DABS or greys[-1] <= LARGEST_SMALL_ID:
        return False
    if pixels.encoding == "colour" and np.ptp(channels(np.array(greys)), axis=0).max() > _MOST_TINT:
        return False
    white_area = np.count_nonzero(pixels.values == white)
    grey_area = np.count_nonzero(pixels.values) - white_area
    return bool(grey_area <= max(min(_DAB_PIXELS, 0.05 * white_area), _DAB_SHARE * white_area))


def _without_dabs(pixels: MaskPixels, white: int) -> MaskValues:
    """A dark dab is ignored, and not made background, since it may be a tiny object."""
    values = np.where(pixels.values > white // 2, np.uint8(1), np.uint8(2)) * (pixels.values > 0)
    rule = f"{pixels.encoding}, white and light grey are object; stray dark grey is ignored"
    return MaskValues(values, {1: None}, rule, frozenset({2}))


def _soft(pixels: MaskPixels, contrast: NDArray[Any], keep: frozenset[str]) -> MaskValues:
    found = split_at_half(contrast, pixels.encoding)
    rule = f"{pixels.encoding}, soft edges split at half"
    if pixels.zero_shown_as:
        return _inverted(found, pixels.zero_shown_as, keep)
    if pixels.encoding == "grey" and found.all() and np.ptp(contrast) > 32:
        lighter = split_at_half(contrast - contrast.min(), "grey")
        return _two_tones(lighter, ("dark", "light"), keep, rule, "has no black")
    return MaskValues(found.view(np.uint8), {1: "255" if "255" in keep else None}, rule)


def _inverted(found: NDArray[np.bool_], zero_shown_as: str, keep: frozenset[str]) -> MaskValues:
    """The non-zero values are the object, unless they surround the rest as a background would."""
    tones = zero_shown_as, "black" if zero_shown_as == "white" else "white"
    rule = f"saved with an inverting lookup table, {tones[1]} is object"
    if "255" in keep and not keep.intersection(tones):
        return MaskValues(found.view(np.uint8), {1: "255"}, rule)
    cause = "has an inverting lookup table, and its object would cover most of the image"
    is_unclear = found.mean() > 0.5 and _frame(found).mean() > 0.5
    return _two_tones(found, tones, keep, rule, cause if is_unclear else None)


def _two_tones(
    found: NDArray[np.bool_],
    tones: tuple[str, str],
    keep: frozenset[str],
    rule: str,
    cause_of_doubt: str | None,
) -> MaskValues:
    """`tones` names the false and then the true pixels, for --classes to choose between."""
    if keep.intersection(tones):
        return MaskValues(found.view(np.uint8), dict(enumerate(tones)), "two tones, by --classes")
    options = f"--classes {tones[0]} or --classes {tones[1]}"
    question = cause_of_doubt and f"{cause_of_doubt}. Say which part is the object with {options}."
    return MaskValues(found.view(np.uint8), {1: None}, rule, question=question)


def _discrete(
    pixels: MaskPixels,
    levels: list[int],
    ground: int,
    names: Mapping[int, str],
    keep: frozenset[str],
) -> MaskValues:
    """Read ids, indices or flat colours."""
    values, encoding = pixels.values, pixels.encoding
    named = _named_levels(levels, encoding, names, keep)
    is_by_value = _is_by_value(keep)
    if named or is_by_value:
        ground = 0
    objects = [v for v in levels if v != ground and named.get(v) != BACKGROUND_CLASS]
    has_background = len(objects) < len(levels)
    ignored = {level for level in objects if named.get(level) == IGNORE_CLASS}
    rule, cause = f"{encoding}, any non-zero value is object", None
    if ground:
        rule = "colour, any but the commonest on the frame is object"
        if ground != _WHITE and (_frame(values) == ground).mean() < _CLEAR_FRAME:
            cause = "has no black, and no one colour surrounds the others"
    elif BACKGROUND_CLASS in named.values():
        rule = f"{encoding}, any class but the background is object"

    is_white_chosen = named.get(255, "255") in keep
    if _may_have_border(objects, encoding, has_background) and not is_white_chosen:
        is_declared = encoding == "palette" or any(
            level in named or str(level) in keep for level in objects[:-1]
        )
        role = "border" if is_declared else _role_of_white(values, objects[0])
        if role == "object":
            objects, rule = [255], f"{encoding}, white is object; stray dark grey is not"
        else:
            ignored, rule = ignored | {255}, f"{rule}; 255 is an ignored border"
        if role == "unclear":
            cause = "has a large area of 255, which may be the object or an area to ignore"
    listed = objects if ground == 0 else levels
    objects = [level for level in objects if level not in ignored]

    is_pascal = encoding == "palette" and 255 in ignored and (has_background or bool(named))
    if not (cause or ground or is_pascal):
        cause = _lack_of_background(values, objects, has_background, listed)
    labels = {level: named.get(level) or _unnamed(level, encoding) for level in levels}
    is_answered = is_by_value or bool(keep and named)
    question = None if is_answered or not cause else _question(cause, values, listed, labels)

    # Values without names are classes only if there are several, or --classes gives a value.
    are_numbered = is_by_value if keep else len(objects) > 1 or encoding == "palette"
    is_binary = encoding == "transparency" or (objects == [255] and not is_white_chosen)
    has_classes = (bool(names) or are_numbered) and not is_binary
    classes = {level: labels[level] if has_classes else None for level in objects}
    meaning = MaskValues(values, classes, rule, frozenset(ignored), question=question)
    if has_classes and (names or (is_by_value and keep != {"255"})):
        return replace(meaning, values_are="classes")
    if len(objects) > 1 and encoding != "colour":
        return replace(meaning, values_are="objects")
    return meaning


def _levels(values: NDArray[Any]) -> list[int]:
    """The values present, ascending."""
    starts_run = values[:, 1:] != values[:, :-1]  # sorting only these is many times quicker
    return [int(level) for level in np.union1d(values[:, 0], values[:, 1:][starts_run])]


def _named_levels(
    levels: list[int], encoding: Encoding, names: Mapping[int, str], keep: frozenset[str]
) -> dict[int, str]:
    """The class of each non-zero level that has one. A grey level may be named as a colour."""
    named = {}
    for level in levels:
        as_colour = names.get(level * 0x010101) if encoding == "grey" and level < 256 else None
        if level and (name := as_colour or names.get(level)):
            named[level] = standard_name(name, keep)
    return named


def _unnamed(level: int, encoding: Encoding) -> str:
    return f"#{level:06x}" if encoding == "colour" else str(level)


def _frame(values: NDArray[Any]) -> NDArray[Any]:
    """The outermost pixels."""
    return np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])


def _commonest(values: NDArray[Any]) -> int:
    seen, counts = np.unique(values, return_counts=True)
    return int(seen[counts.argmax()])


def _ground_colour(colours: NDArray[Any]) -> int:
    """Black, or in a mask with almost no black, the commonest colour on the frame."""
    has_black = ((colours & 0xF0F0F0) == 0).mean() >= 0.001
    return 0 if has_black else _commonest(_frame(colours))


def _distance_from(colour: int, colours: NDArray[Any]) -> NDArray[np.uint32]:
    pairs = zip(channels(colours), channels(np.array(colour)), strict=True)
    return packed(*(np.abs(channel - origin) for channel, origin in pairs))


def _may_have_border(objects: list[int], encoding: Encoding, has_background: bool) -> bool:
    """Whether 255 stands apart from the other values, as Pascal VOC's ignored border does."""
    if len(objects) < (2 if has_background else 3) or objects[-1] != 255:
        return False
    largest_id = {"palette": 253, "grey": LARGEST_SMALL_ID}.get(encoding, 0)
    return objects[-2] <= largest_id


def _role_of_white(values: NDArray[Any], lowest: int) -> Literal["border", "object", "unclear"]:
    """Tell small ids with an ignored area of 255 from a white object with stray dark paint."""
    white = values == 255
    dark = (values > 0) & ~white
    dark_area, white_area = np.count_nonzero(dark), np.count_nonzero(white)
    is_dab = lowest >= _SMALLEST_GREY and dark_area <= max(0.05 * white_area, 64)
    if not is_dab and dark_area >= (0.05 if lowest == 1 else 0.25) * white_area:
        return "border"

    from scipy import ndimage  # slow to import, and most masks do not need it

    width = max(_BORDER_WIDTH, max(values.shape) // 100)
    hugs = ndimage.maximum_filter(dark, 2 * width + 1)[white].mean() > 0.9
    if hugs:
        return "unclear" if is_dab and lowest > 20 else "border"
    return "object" if is_dab else "unclear"


def _lack_of_background(
    values: NDArray[Any], objects: list[int], has_background: bool, others: list[int]
) -> str | None:
    """Why one of several object values may really be the background, or None."""
    if len(objects) < 2:
        return None
    if not has_background and len(objects) <= _MOST_LISTED:
        return "has no zero, so nothing marks its background"
    frame = _frame(values)
    outer = _commonest(frame)
    surrounds = outer in objects and (frame == outer).mean() > 0.5
    if surrounds and np.isin(values, others).mean() > 1 - _SLIVER:
        return "has almost no background, and one of its objects surrounds the others"
    return None


def _question(
    cause: str, values: NDArray[Any], levels: list[int], labels: Mapping[int, str]
) -> str:
    shares = {labels[level]: (values == level).mean() for level in levels[:_MOST_LISTED]}
    listed = ", ".join(f"{label} ({share:.1%})" for label, share in shares.items())
    more = f" and {len(levels) - _MOST_LISTED} more" * (len(levels) > _MOST_LISTED)
    return f"{cause}. It holds {listed}{more}. Say which are objects with --classes."
