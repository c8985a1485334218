"""An image with whatever labels it has."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from camoseg.imaging.geometry import Points, box_area, box_window
from camoseg.imaging.images import ImageFile
from camoseg.labels.drawing import Drawing, Regions
from camoseg.labels.masks import BACKGROUND, IGNORE, Mask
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
    drawn_classes: frozenset[str] = frozenset()  # of the drawing's objects, after `merged`
    merged: Mapping[str, str] = field(default_factory=dict)  # new names for the drawing's classes
    covered: tuple[Box | Click, ...] = ()  # those that give classes to a drawing that has none
    is_model_drawn: bool = False  # a model made the drawing

    @property
    def file_name(self) -> str:
        return with_ending(self.name, self.image.path)

    @property
    def is_true(self) -> bool:
        """Whether the whole mask is known, so that it can score a prediction."""
        return self.kind in ("mask", "empty")

    @property
    def classes(self) -> frozenset[str]:
        """The classes of its objects, boxes and clicks."""
        prompts: list[Box | Click] = [*self.boxes, *self.clicks]
        prompted = frozenset(filter(None, (prompt.class_name for prompt in prompts)))
        return prompted | self.drawn_classes if self.drawing else prompted

    def mask(self) -> Mask:
        """The drawn objects and ignored areas. Objects with only a box or click are absent."""
        mask = self.drawing.render() if self.drawing else np.zeros(self.image.size_hw, np.uint8)
        for regions in self.ignored:
            mask = np.where((regions.render() == IGNORE) & (mask == BACKGROUND), IGNORE, mask)
        return mask

    def objects(self) -> Objects:
        """The drawn objects. Their pixels are those that `mask` gives as OBJECT."""
        if self.drawing is None:
            return Objects(np.zeros(self.image.size_hw, np.int32), ())
        return self.drawing.objects().named_by(self.covered).renamed(self.merged)

    def prompted_objects(self) -> tuple[list[tuple[Box, Points | None]], list[Click]]:
        """The boxes, smallest first, each with the clicks inside it; and the other clicks."""
        boxes = sorted(
            {box.xyxy: box for box in self.boxes}.values(), key=lambda b: box_area(b.xyxy)
        )
        inside: dict[int, list[Points]] = defaultdict(list)
        others = []
        for click in self.clicks:
            low, high = click.points_xy.min(axis=0), click.points_xy.max(axis=0)
            for index, box in enumerate(boxes):
                if (low >= (xyxy := box.xyxy)[:2]).all() and (high <= xyxy[2:]).all():
                    inside[index].append(click.points_xy)
                    boxes[index] = box if box.class_name else replace(box, label=click.label)
                    break
            else:
                others.append(click)
        points = (np.vstack(inside[n]) if n in inside else None for n in range(len(boxes)))
        return list(zip(boxes, points, strict=True)), others

    def marked(self) -> NDArray[np.bool_]:
        """Where any label says that an object is, or may be."""
        marked = self.mask().astype(bool)
        clicked = [(x - 1, y - 1, x + 1, y + 1) for c in self.clicks for x, y in c.points_xy]
        for box in [box.xyxy for box in self.boxes] + clicked:
            marked[box_window(box, marked.shape)] = True
        return marked
