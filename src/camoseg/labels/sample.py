"""An image with whatever labels it has."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from camoseg.imaging.geometry import box_window
from camoseg.imaging.images import ImageFile
from camoseg.labels.drawing import Drawing, Regions
from camoseg.labels.masks import BACKGROUND, IGNORE, OBJECT, Mask
from camoseg.labels.objects import Objects
from camoseg.labels.shapes import Box, Click
from camoseg.storage.paths import with_ending

Kind = Literal["mask", "box", "click", "empty", "model", "unlabelled"]
"""The weakest label that an image depends on. `model` is a mask that a model drew."""

Decision = Literal["accept", "reject", "empty"]
"""A person's verdict on a pseudo-label."""


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """A checked image and its labels, all in upright pixels."""

    image: ImageFile
    name: str  # a unique relative path without an ending; outputs are named after it
    kind: Kind = "unlabelled"
    drawing: Drawing | None = None
    boxes: tuple[Box, ...] = ()  # boxes and clicks that the mask already covers are left out
    clicks: tuple[Click, ...] = ()
    label_digest: str = ""
    group: int = 0  # shared by near-duplicates
    decision: Decision | None = None
    is_doubted: bool = False  # its only label is a mask that a model drew, and thought poor
    ignored: tuple[Regions, ...] = ()  # areas to ignore, besides those in the drawing

    @property
    def file_name(self) -> str:
        return with_ending(self.name, self.image.path)

    @property
    def is_true(self) -> bool:
        """Whether the whole mask is known, so that it can score a prediction."""
        return self.kind in ("mask", "empty")

    def mask(self) -> Mask:
        """The drawn objects and ignored areas. Objects with only a box or click are absent."""
        mask = self.drawing.render() if self.drawing else np.zeros(self.image.size_hw, np.uint8)
        for regions in self.ignored:
            mask = np.where((regions.render() == IGNORE) & (mask == BACKGROUND), IGNORE, mask)
        return mask

    def objects(self) -> Objects:
        """The drawn objects. Their pixels are those that `mask` gives as OBJECT."""
        return Objects.of_regions(self.mask() == OBJECT)

    def marked(self) -> NDArray[np.bool_]:
        """Where any label says that an object is, or may be."""
        marked = self.mask().astype(bool)
        clicked = [(x - 1, y - 1, x + 1, y + 1) for c in self.clicks for x, y in c.points_xy]
        for box in [box.xyxy for box in self.boxes] + clicked:
            marked[box_window(box, marked.shape)] = True
        return marked
