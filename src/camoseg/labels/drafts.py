"""Recognise a mask that camoseg exported, after it has been through someone else's editor.

A draft is an exported mask that a model drew. An export holds a record of its drafts, to compare
with what comes back. Editors drop that record but keep class names, so each export also gives its
drafts a class of their own, which says which record to compare with.
"""

import hashlib
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePath, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from camoseg.imaging.geometry import box_window, extent
from camoseg.imaging.identity import identified, identity_of
from camoseg.imaging.images import ImageFile
from camoseg.labels.index import INDEX, read_index
from camoseg.labels.objects import Objects
from camoseg.labels.shapes import Runs, compressed_counts, pixel_size
from camoseg.labels.special_classes import DRAFT_CLASS, EDITED_CLASS, class_of, mark_of
from camoseg.storage.paths import fold
from camoseg.storage.problems import BadFile

DRAFTS_KEY = "camoseg_drafts"

_FORMAT = 2  # format 1 did not record where each class is
# An editor that redraws an outline changes only slivers. A correction is at least this thick:
_THINNEST, _THINNEST_SHARE = 3, 0.01  # in pixels, and of the root of the mask's area
_STRAY_SHARE = 0.02  # or it adds or removes this much of the area, away from the outline
_WITHIN = 0.9  # an object with this share of its area in a drafted class had that class


def draft_class(export: str) -> str:
    """The class name for an export's drafts. `export` is any text that identifies the export."""
    return f"{DRAFT_CLASS}-{hashlib.sha256(ascii(export).encode()).hexdigest()[:4]}"


def draft_classes(names: Iterable[str]) -> frozenset[str]:
    """The results of `draft_class` with which any of the names begin."""
    return frozenset(filter(None, map(mark_of, names))) - {EDITED_CLASS}


def kept_classes(keep: frozenset[str], names: Iterable[str]) -> frozenset[str]:
    """Add to `keep` the exported `names` of its classes, and the exported names without a class."""
    return keep | {name for name in names if mark_of(name) and class_of(name) in (None, *keep)}


def describe_draft(objects: Objects, doubt: float, photo: ImageFile | None) -> dict[str, Any]:
    """One mask's entry in an export's record."""
    mask, names = objects.mask, sorted(set(filter(None, objects.classes)))
    by_class = {name: compressed_counts(objects.mask_of(name)) for name in names}
    whole = {"size": mask.shape, "counts": compressed_counts(mask), "doubt": round(doubt, 4)}
    return whole | {"by_class": by_class, "photo": photo and identity_of(photo)}


def drafts_record(
    described: Mapping[str, Mapping[str, Any]], classes: Collection[str]
) -> dict[str, Any]:
    """The record to store in an export. `described` maps file names to `describe_draft` results."""
    marks, names = sorted(draft_classes(classes)), sorted(set(filter(None, map(class_of, classes))))
    return {"format": _FORMAT, "classes": marks, "class_names": names, "masks": described}


@dataclass(frozen=True)
class Draft:
    runs: Runs
    doubt: float
    classes: frozenset[str]  # the draft classes of its export
    record: int  # the position of its export's record among those read, from 0
    by_class: Mapping[str, str]  # the compressed run lengths of each class in the image
    class_names: frozenset[str]  # the classes in its whole export
    photo: ImageFile | None  # that it was drawn on, if the record says

    @property
    def is_blank(self) -> bool:
        return not self.runs.patch((self.runs.size_hw[0], self.runs.size_hw[1]))[2].size

    def has_other_classes(self, objects: Objects) -> bool:
        """Whether an object has been moved to another of the export's classes.

        An unknown name proves nothing, since an editor may rename or number the classes.
        """
        areas = np.bincount(objects.numbers[objects.mask], minlength=len(objects) + 1)
        for name, counts in self.by_class.items():
            drafted = objects.numbers[replace(self.runs, counts=counts).pixels()]
            is_within = np.bincount(drafted, minlength=len(areas))[1:] > _WITHIN * areas[1:]
            if {objects.classes[n] for n in np.flatnonzero(is_within)} & (
                self.class_names - {name}
            ):
                return True
        return False

    def is_same(self, mask: NDArray[np.bool_], *, exactly: bool) -> bool:
        """Whether `mask` is this draft. Unless `exactly`, its outline may have been redrawn."""
        if mask.shape != tuple(self.runs.size_hw):
            return False
        drafted = self.runs.pixels()
        if np.array_equal(drafted, mask):
            return True
        if exactly or not (drafted.any() and mask.any()):
            return False
        from scipy import ndimage  # slow to import, and other labels do not need it

        box = extent(drafted | mask)
        assert box is not None
        side = max(_THINNEST, round(_THINNEST_SHARE * math.sqrt(np.count_nonzero(drafted))))
        before, after = (each[box_window(box, mask.shape)] for each in (drafted, mask))
        if ndimage.minimum_filter(before ^ after, side, mode="constant").any():
            return False
        # Moving a thin object, such as a crack, makes no thick difference. So also count the
        # pixels of each mask that lie far from the other, allowing for a few specks.
        strays = (
            np.count_nonzero(one & ~ndimage.maximum_filter(other, 2 * side + 1))
            for one, other in ((before, after), (after, before))
        )
        return bool(sum(strays) <= _STRAY_SHARE * np.count_nonzero(before))


class Drafts:
    """The drafts in all the export records that have been read, by image."""

    def __init__(self) -> None:
        self.records = 0
        self._by_name: dict[tuple[str, ...], list[Draft]] = defaultdict(list)
        self._by_image: dict[Path, list[Draft]] = defaultdict(list)

    def add(self, file: Path, record: dict[str, Any]) -> None:
        if record["format"] > _FORMAT:
            raise BadFile(file, "is from a later release. Upgrade camoseg.")
        classes, names = frozenset(record["classes"]), frozenset(record.get("class_names", ()))
        # The records that `label` wrote in 0.1.0 lack the doubts, which are in the index.
        out = next((folder for folder in file.parents[:2] if (folder / INDEX).is_file()), None)
        doubts = {row.image: row.doubt_as_label for row in (read_index(out) if out else ())}
        for name, its in record["masks"].items():
            runs = Runs(DRAFT_CLASS, str(its["counts"]), tuple(its["size"]), "F")
            doubt = max(float(its["doubt"]), doubts.get(name, 0))
            by_class, known = dict(its.get("by_class", {})), its.get("photo")
            photo = identified(Path(name), pixel_size(*its["size"]), known) if known else None
            draft = Draft(runs, doubt, classes, self.records, by_class, names, photo)
            self._by_name[_parts(PurePosixPath(name))].append(draft)
        self.records += 1

    def assign(self, images: Iterable[Path]) -> None:
        """Match each draft to the images whose paths share the longest ending with its name.

        An editor may have dropped the name's folders. Of several matches, the least nested win.
        """
        endings: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for image in images if self.records else ():
            parts = _parts(image)
            for start in range(len(parts)):
                endings[parts[start:]].append(image)
        for name, drafts in self._by_name.items():
            alike = next(filter(None, (endings.get(name[n:]) for n in range(len(name)))), [])
            depth = min((len(image.parts) for image in alike), default=0)
            for image in alike:
                if len(image.parts) == depth:
                    self._by_image[image] += drafts

    def of(self, image: Path) -> list[Draft]:
        return self._by_image.get(image, [])


def _parts(path: PurePath) -> tuple[str, ...]:
    return tuple(map(fold, (*path.parent.parts, path.stem)))
