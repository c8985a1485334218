"""Mask files, and the joining of several files that each hold a part of one image's mask."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from camoseg.imaging.geometry import mask_iou
from camoseg.labels.formats import class_names
from camoseg.labels.formats.entry import Entry, Reading
from camoseg.labels.mask_names import BRUSH_FILE, parse_mask_name
from camoseg.labels.masks import IGNORE, OBJECT, read_mask_file
from camoseg.labels.shapes import Runs, with_layers
from camoseg.labels.special_classes import IGNORE_CLASS, NO_CLASS
from camoseg.storage.paths import fold
from camoseg.storage.problems import BadFile, Problems

_CLASS_AND_NUMBER = re.compile(r"([^\W\d_]{3,})[-_ ]?\d{0,4}")  # as in leaf_2, but not a hash
_MOST_PART_IOU = 0.5  # files that overlap more are versions of one mask


def read(
    root: Path,
    folder: Path,
    names: Sequence[str],
    reading: Reading,
    photo_stems: Mapping[str, str] | None = None,
) -> list[Entry]:
    """An entry for each mask. `photo_stems` has the photo of each mask that lies beside one."""
    classes = (class_names.for_masks(folder, reading.problems) or None) if names else None
    reading.declare((classes or {}).values())
    entries = []
    for name in names:
        as_photo = photo_stems[name] + os.path.splitext(name)[1] if photo_stems else name
        image = (folder / as_photo).relative_to(root).as_posix()
        entries.append(
            Entry(
                folder / name,
                image,
                named_after_image=True,
                is_mask_file=True,
                mask_classes=classes,
            )
        )
    return entries


def join_parts(by_image: Mapping[Path, list[Entry]], problems: Problems) -> dict[Path, list[Entry]]:
    """Replace each image's files such as frog_mask.png and frog_mask_1.png by one entry.

    A lone frog_mask_leaf.png has the class leaf only if that word names a part of another image.
    """
    labels = {image: _part_labels(entries, image) for image, entries in by_image.items()}
    classes = {name for its in labels.values() if len(its) > 1 for name in its}
    return {
        image: _join(entries, labels[image], problems)
        if len(labels[image]) > 1 or _has_class(entries, labels[image], classes)
        else entries
        for image, entries in by_image.items()
    }


def _has_class(entries: Sequence[Entry], labels: Sequence[str], classes: set[str]) -> bool:
    """Whether an image's only mask file is named after a class."""
    return any(_are_brushes(entries) or label in classes - {NO_CLASS} for label in labels)


def _are_brushes(entries: Sequence[Entry]) -> bool:
    return all(BRUSH_FILE.fullmatch(entry.file.name) for entry in entries if entry.is_mask_file)


def _join(entries: list[Entry], labels: Sequence[str], problems: Problems) -> list[Entry]:
    masks = [entry for entry in entries if entry.is_mask_file]
    others = [entry for entry in entries if not entry.is_mask_file]
    with problems.reading(masks[0].file):
        joined = _joined(masks, labels, may_overlap=_are_brushes(masks))
        return [joined, *others] if joined else entries
    return others


def _part_labels(entries: Sequence[Entry], image: Path) -> list[str]:
    """Each mask's class, or nothing unless the files differ only in a number or a class name."""
    files = [entry.file for entry in entries if entry.is_mask_file]
    if _are_brushes(entries):
        return [brush["label"] for file in files if (brush := BRUSH_FILE.fullmatch(file.name))]
    if len({file.parent for file in files}) > 1:
        return []
    parts = [entry.part_name for entry in entries if entry.part_name]
    if len(parts) == len(files):
        words = map(_CLASS_AND_NUMBER.fullmatch, parts)
        return [w[1] if w and not parse_mask_name(w[1]) else NO_CLASS for w in words]
    names = [name for file in files if (name := parse_mask_name(file.stem))]
    if len({name.rest for name in names}) < len(files) or len({name.word for name in names}) > 1:
        return []
    extras = (name.tail or name.head.removeprefix(fold(image.stem)) for name in names)
    return [re.sub(r"^[\W\d_]+|[\W\d_]+$", "", extra) or NO_CLASS for extra in extras]


def _joined(parts: Sequence[Entry], labels: Sequence[str], *, may_overlap: bool) -> Entry | None:
    """None if the files are versions of one mask, which `merge` reports."""
    first = parts[0]
    joined = Entry(first.file, first.image, blank_is_empty=True)
    union = None
    for part, label in zip(parts, labels, strict=True):
        mask = read_mask_file(part.file, part.mask_classes).mask
        drawn = mask == OBJECT
        union = np.zeros_like(drawn) if union is None else union
        if mask.shape != union.shape:
            raise BadFile(part.file, f"is not the size of {first.file}. Export both at one size.")
        if not may_overlap and drawn.any() and mask_iou(drawn, union) > _MOST_PART_IOU:
            return None
        union |= drawn
        joined.size_hw = mask.shape[0], mask.shape[1]
        if (ignored := mask == IGNORE).any():  # painted first, so that it hides no other part
            joined.shapes.insert(0, Runs.of(IGNORE_CLASS, ignored))
        if drawn.any():
            joined.shapes.append(Runs.of(label, drawn))
    joined.shapes = with_layers(joined.shapes)
    return joined
