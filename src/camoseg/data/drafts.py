"""Recognise a mask that camoseg exported, after it has been through someone else's editor.

An export records each mask's area and centre, which outlast an editor's redrawing of the outline
but not a correction. Editors drop that record and keep the class, so a class name marks drafts too.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from camoseg.data.paths import fold

DRAFT_CLASS = "camoseg-draft"
DRAFTS_KEY = "camoseg_drafts"

_FORMAT = 1
# What moving the outline by half a pixel does to the area, over its root, and to the centre.
_AREA_TOLERANCE, _CENTRE_TOLERANCE = 2, 0.75


def signature(mask: NDArray[np.bool_]) -> list[float]:
    """The area, and the centre's x and y."""
    sums = mask.sum(axis=0), mask.sum(axis=1)
    area = int(sums[0].sum())
    return [area, *(round(float(s @ np.arange(len(s))) / max(area, 1), 2) for s in sums)]


def drafts_record(signatures: Mapping[str, Sequence[float]]) -> dict[str, Any]:
    """`signatures` are by the images' file names."""
    return {"format": _FORMAT, "masks": signatures}


class Drafts:
    """All the records that have been read, by stem, since editors flatten folders."""

    def __init__(self) -> None:
        self._by_stem: dict[str, list[list[float]]] = defaultdict(list)

    def add(self, record: dict[str, Any]) -> None:
        if record["format"] > _FORMAT:
            raise ValueError("a later release of camoseg wrote it")
        for name, (area, x, y) in record["masks"].items():
            self._by_stem[fold(PurePosixPath(name).stem)].append([float(area), float(x), float(y)])

    def __contains__(self, stem: str) -> bool:
        return fold(stem) in self._by_stem

    def is_unedited(self, stem: str, mask: NDArray[np.bool_]) -> bool:
        area, *centre = signature(mask)
        return any(
            abs(area - drafted) <= _AREA_TOLERANCE * math.sqrt(area)
            and math.dist(centre, place) <= _CENTRE_TOLERANCE
            for drafted, *place in self._by_stem.get(fold(stem), ())
        )
