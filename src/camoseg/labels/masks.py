"""Read any mask file as one flat mask, and write camoseg's own masks."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from camoseg.imaging.images import open_image, turn_needed
from camoseg.imaging.orientation import upright_mask
from camoseg.labels.index import FAILED_DOUBT, indexed_mask
from camoseg.labels.mask_notes import MaskNote, mask_digest
from camoseg.labels.mask_pixels import MaskPixels, decode
from camoseg.labels.mask_values import MaskValues, interpret
from camoseg.storage.outputs import replacing
from camoseg.storage.problems import BadFile

Mask = NDArray[np.uint8]
"""(H, W) of BACKGROUND, OBJECT and IGNORE."""

BACKGROUND, OBJECT, IGNORE = 0, 1, 255

EVERY_VALUE = -1
"""Among a mask's class names, the key for a class that the file's name or folder gives."""


@dataclass(frozen=True)
class MaskReading:
    mask: Mask
    rule: str  # how the values were read, in words for `check`
    classes: frozenset[str]  # the classes present; none for a plain two-level mask
    meaning: MaskValues  # with its values upright
    ours: bool = False  # a model drew it, and no pixel has changed since camoseg wrote it
    doubt: float = 0  # if it is ours: see `Indexed.doubt_as_label`
    has_classes: bool = False  # `classes` are classes, and not just numbers or colours


def read_mask_file(
    path: Path, names: Mapping[int, str] | None = None, keep: frozenset[str] | None = None
) -> MaskReading:
    """Read a mask, however it was saved. Raises `BadFile` if the object is unclear.

    `names` maps an index, id or 0xRRGGBB colour to its class, and `keep` picks the classes that
    are foreground.
    """
    with open_image(path) as image:
        orientation, note = turn_needed(image), MaskNote.read(path, image)
        pixels = decode(image)
    row = indexed_mask(path)
    note = note or (row.note if row else MaskNote())
    is_ours = bool(note.digest) and note.digest == mask_digest(pixels.values > 0)
    if is_ours:  # the digest has confirmed which part is the object
        names, pixels = None, MaskPixels((pixels.values > 0) * np.uint8(255), "grey")
    names = dict(names or {})
    file_class = names.pop(EVERY_VALUE, None)
    meaning = interpret(path, pixels, names, keep or frozenset())
    if file_class and not any(meaning.objects.values()):
        classes_by_value = dict.fromkeys(meaning.objects, file_class)
        meaning = replace(meaning, objects=classes_by_value, values_are="classes")
    if meaning.question:
        raise BadFile(path, meaning.question)
    mask = flatten(meaning, keep)
    if note.ignored and (ignored := note.ignored_pixels()).shape == mask.shape:
        mask[ignored & (mask == BACKGROUND)] = IGNORE
    doubt = FAILED_DOUBT if note.is_failed else row.doubt_as_label if row else 0
    classes = frozenset(name for name in meaning.objects.values() if name)
    if orientation > 1:
        mask = upright_mask(mask, orientation)
        meaning = replace(
            meaning, values=upright_mask(meaning.values.astype(np.int32), orientation)
        )
    doubt, has_classes = doubt if is_ours else 0, meaning.values_are == "classes"
    return MaskReading(mask, meaning.rule, classes, meaning, is_ours, doubt, has_classes)


def flatten(meaning: MaskValues, keep: frozenset[str] | None = None) -> Mask:
    """Merge the objects of the classes in `keep`, or of every class, into one mask."""
    kept = [v for v, name in meaning.objects.items() if not (keep and name) or name in keep]
    mask = np.isin(meaning.values, kept, kind="sort" if len(kept) < 8 else "table").view(np.uint8)
    for value in meaning.ignored:
        mask[meaning.values == value] = IGNORE
    return mask


def write_mask(
    path: Path, mask: Mask | NDArray[np.bool_], *, marked: bool = True, doubt: float = 0
) -> None:
    """Write objects as 255 and the rest as 0, with a note of any area to ignore.

    A `marked` mask counts as a model's until one of its pixels changes.
    """
    levels = mask.view(np.uint8)
    objects = levels == OBJECT
    is_failed = doubt >= FAILED_DOUBT
    note = MaskNote.of(objects if marked else None, levels == IGNORE, is_failed=is_failed)
    with replacing(path) as partial:
        Image.fromarray(objects.view(np.uint8) * 255).save(
            partial, "PNG", pnginfo=note.as_png_text(), compress_level=3
        )


def is_edited(path: Path) -> bool:
    """Whether the file holds anything but a model's unchanged mask, and so must be kept."""
    try:
        return path.exists() and not read_mask_file(path).ours
    except BadFile:
        return path.stat().st_size > 0  # a later release's, or saved in a way that we cannot read
