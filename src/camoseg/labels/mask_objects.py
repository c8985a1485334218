"""The objects in a mask file, with what the files beside it add."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from camoseg.imaging.images import open_image
from camoseg.labels.masks import BACKGROUND, OBJECT, MaskReading, read_mask_file
from camoseg.labels.object_files import read_object_files
from camoseg.labels.objects import Objects, of_values
from camoseg.labels.special_classes import class_of


def read_chosen(
    path: Path, names: Mapping[int, str] | None = None, keep: frozenset[str] | None = None
) -> MaskReading:
    """Like `read_mask_file`, but a mask that camoseg wrote has the classes of its object files."""
    found = read_mask_file(path, names, keep)
    if (objects := _written_objects(path, found)) is None:
        return found
    dropped = [n for n, name in enumerate(objects.classes, 1) if not _is_kept(name, keep)]
    found.mask[np.isin(objects.numbers, dropped)] = BACKGROUND
    classes = frozenset(filter(None, objects.classes))
    rule = "camoseg's own, with its objects and classes"
    return replace(found, rule=rule, classes=classes, has_classes=True)


def read_mask_objects(
    path: Path, names: Mapping[int, str] | None = None, keep: frozenset[str] | None = None
) -> Objects:
    """The objects whose pixels `read_chosen` gives."""
    found = read_mask_file(path, names, keep)
    if (objects := _written_objects(path, found)) is not None:
        kept = np.array([False, *(_is_kept(name, keep) for name in objects.classes)])
        return Objects.of_numbers(objects.numbers * kept[objects.numbers], objects.classes)
    meaning = found.meaning
    classes = {
        value: class_of(name) if name and meaning.values_are == "classes" else None
        for value, name in meaning.objects.items()
        if _is_kept(name, keep)
    }
    instances = meaning.values if meaning.values_are == "objects" else _pascal_objects(path, found)
    return of_values(meaning.values, classes, instances)


def mask_behind(path: Path) -> Path | None:
    """The mask that an unchanged file in `instances/` or `classes/` was written with.

    Only the mask says whether a model drew it, and which area to ignore.
    """
    path = path.absolute()
    for folder in (folder for folder in path.parents if folder.name in ("instances", "classes")):
        mask = folder.with_name("masks") / path.relative_to(folder)
        if mask.is_file() and (objects := read_object_files(mask)) is not None:
            with open_image(path) as image:
                is_whole = np.array_equal(np.asarray(image) > 0, objects.mask)
            return mask if is_whole else None
    return None


def _is_kept(name: str | None, keep: frozenset[str] | None) -> bool:
    return not (keep and name) or name in keep


def _written_objects(path: Path, found: MaskReading) -> Objects | None:
    """None also if the user has replaced the mask by one with numbers or classes of their own."""
    objects = read_object_files(path) if found.meaning.values_are == "regions" else None
    if objects is None or objects.numbers.shape != found.mask.shape:
        return None
    return objects.fitted_to(found.mask == OBJECT)


def _pascal_objects(path: Path, found: MaskReading) -> NDArray[Any] | None:
    """The object numbers that Pascal VOC's layout keeps beside a mask of classes."""
    for folder in path.absolute().parents:
        if folder.name == "SegmentationClass":
            file = folder.with_name("SegmentationObject") / path.absolute().relative_to(folder)
            if file.is_file() and (numbered := read_mask_file(file)).mask.shape == found.mask.shape:
                return np.where(numbered.mask == OBJECT, numbered.meaning.values, 0)
    return None
