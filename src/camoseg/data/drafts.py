"""Recognise a mask that camoseg exported, after it has been through someone else's editor.

An export holds a record of its masks, to compare with what comes back. Editors drop that record and
keep the class, so a class name marks drafts too.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_masks

from camoseg.data.geometry import box_window, extent
from camoseg.data.paths import fold
from camoseg.data.problems import BadFile
from camoseg.data.shapes import Runs

DRAFT_CLASS = "camoseg-draft"
DRAFTS_KEY = "camoseg_drafts"

_FORMAT = 1
# An editor that redraws an outline changes only slivers. A correction is at least this thick:
_THINNEST, _THINNEST_SHARE = 3, 0.01  # in pixels, and of the root of the mask's area


def describe_draft(mask: NDArray[np.bool_], doubt: float) -> dict[str, Any]:
    counts = coco_masks.encode(np.asfortranarray(mask.view(np.uint8)))["counts"].decode()
    return {"size": mask.shape, "counts": counts, "doubt": round(doubt, 4)}


def drafts_record(described: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """`described` is by the images' file names."""
    return {"format": _FORMAT, "masks": described}


@dataclass(frozen=True)
class Draft:
    runs: Runs
    doubt: float
    record: int  # how many had been read before its own

    def is_same(self, mask: NDArray[np.bool_]) -> bool:
        from scipy import ndimage  # slow to import, and other labels do not need it

        if mask.shape != tuple(self.runs.size_hw):
            return False
        drafted = self.runs.pixels()
        if (box := extent(changed := drafted ^ mask)) is None:
            return True
        if not (drafted.any() and mask.any()):
            return False
        side = max(_THINNEST, round(_THINNEST_SHARE * math.sqrt(np.count_nonzero(drafted))))
        changed = changed[box_window(box, mask.shape)]
        return not ndimage.minimum_filter(changed, side, mode="constant").any()


class Drafts:
    """All the records that have been read, by stem, since editors flatten folders."""

    def __init__(self) -> None:
        self.records = 0
        self._by_stem: dict[str, list[Draft]] = defaultdict(list)

    def add(self, file: Path, record: dict[str, Any]) -> None:
        if record["format"] > _FORMAT:
            raise BadFile(file, "is from a later release. Upgrade camoseg.")
        for name, its in record["masks"].items():
            runs = Runs(DRAFT_CLASS, str(its["counts"]), tuple(its["size"]), "F")
            draft = Draft(runs, float(its["doubt"]), self.records)
            self._by_stem[fold(PurePosixPath(name).stem)].append(draft)
        self.records += 1

    def of(self, image: Path) -> list[Draft]:
        return self._by_stem.get(fold(image.stem), [])
