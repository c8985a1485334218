"""Recognise a mask that camoseg exported, after it has been through someone else's editor.

An export records each mask's size, area and centre, which outlast an editor's rounding but not a
correction. Editors drop that record, but they keep the class, so a class name marks drafts too.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from camoseg.data.shapes import whole

DRAFT_CLASS = "camoseg-draft"
DRAFTS_KEY = "camoseg_drafts"

_FORMAT = 1
_AREA_TOLERANCE = 0.002
_CENTRE_TOLERANCE = 0.1  # pixels


def signature(mask: NDArray[np.bool_]) -> list[float]:
    """Height, width, area, and the centre's x and y."""
    sums = mask.sum(axis=0), mask.sum(axis=1)
    area = int(sums[0].sum())
    return [
        *mask.shape,
        area,
        *(round(float(s @ np.arange(len(s))) / max(area, 1), 2) for s in sums),
    ]


def drafts_record(signatures: Sequence[Sequence[float]]) -> dict[str, Any]:
    return {"format": _FORMAT, "masks": signatures}


class Drafts:
    def __init__(self) -> None:
        self.is_known = False  # whether any record has been read
        self._by_place: dict[tuple[int, ...], list[list[float]]] = defaultdict(list)

    def add(self, record: dict[str, Any]) -> None:
        if record["format"] > _FORMAT:
            raise ValueError("a later release of camoseg wrote it")
        self.is_known = True
        for height, width, area, x, y in record["masks"]:
            self._by_place[whole(height), whole(width), math.floor(x)].append([+area, x, +y])

    def includes(self, mask: NDArray[np.bool_], classes: Iterable[str]) -> bool:
        """Without any record, a mask of the draft class may be unedited, so it counts as such."""
        if not self.is_known:
            return DRAFT_CLASS in classes
        *_, area, x, y = signature(mask)
        places = ((*mask.shape, math.floor(x) + step) for step in (-1, 0, 1))
        return any(
            abs(area - other) <= _AREA_TOLERANCE * area
            and math.dist((x, y), centre) <= _CENTRE_TOLERANCE
            for place in places
            for other, *centre in self._by_place.get(place, ())
        )
