"""One image's label: its objects and the area to ignore, and their form in JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from camoseg.annotation.areas import Area
from camoseg.imaging.geometry import BoxXYXY
from camoseg.imaging.tiles import Crop
from camoseg.labels.objects import Objects

Author = Literal["person", "model"]
Click = tuple[float, float, bool]  # x, y, and whether the point is on the object


@dataclass(frozen=True)
class Shape:
    """One object. `box_xyxy` and `clicks` are the prompts so far, which SAM sees with the next."""

    area: Area
    class_name: str
    by: Author = "person"  # "model" until a person changes a pixel of a proposed object
    box_xyxy: BoxXYXY | None = None
    clicks: tuple[Click, ...] = ()
    crop_xyxy: Crop | None = None  # the part of the image in which SAM last drew it
    is_by_hand: bool = False  # it was brushed or erased, or came with a person's labels

    @property
    def mask(self) -> NDArray[np.bool_]:
        """(H, W), at the image's upright size."""
        return self.area.mask()

    def as_json(self) -> dict[str, Any]:
        prompts = {"box": self.box_xyxy, "clicks": self.clicks, "crop": self.crop_xyxy}
        origin = {"by": self.by, "hand": self.is_by_hand}
        return {"class": self.class_name, **origin, **prompts, "runs": self.area.counts()}

    @classmethod
    def from_json(cls, content: Mapping[str, Any], size_hw: tuple[int, int]) -> "Shape":
        box = crop = None
        if content.get("box"):
            left, top, right, bottom = map(float, content["box"])
            box = left, top, right, bottom
        if content.get("crop"):
            x0, y0, x1, y1 = map(int, content["crop"])
            if not (0 <= x0 < x1 <= size_hw[1] and 0 <= y0 < y1 <= size_hw[0]):
                raise ValueError("an object's crop is not inside the image")
            crop = x0, y0, x1, y1
        return cls(
            Area.of_counts(content["runs"], size_hw),
            str(content["class"]),
            "person" if content["by"] == "person" else "model",
            box,
            tuple((float(x), float(y), bool(on)) for x, y, on in content.get("clicks", ())),
            crop,
            bool(content.get("hand")),
        )


@dataclass(frozen=True)
class Label:
    shapes: tuple[Shape, ...]
    ignored: Area  # left out of the loss and the scores
    is_aided: bool = False  # the person started from a model's proposal

    @classmethod
    def blank(cls, size_hw: tuple[int, int]) -> "Label":
        return cls((), Area.empty(size_hw))

    @classmethod
    def of_objects(cls, objects: Objects, default_class: str, by: Author) -> "Label":
        size_hw = objects.numbers.shape[0], objects.numbers.shape[1]
        shapes = []
        for (left, top, pixels), name in zip(objects.patches(), objects.classes, strict=True):
            area = Area.of_mask(pixels, size_hw, left, top)
            shapes.append(Shape(area, name or default_class, by, is_by_hand=by == "person"))
        return cls(tuple(shapes), Area.empty(size_hw))

    @property
    def size_hw(self) -> tuple[int, int]:
        return self.ignored.size_hw

    @property
    def is_accepted(self) -> bool:
        """Whether a model drew every object. Such a label trains, but never validates."""
        return bool(self.shapes) and all(shape.by == "model" for shape in self.shapes)

    def area(self, class_name: str | None = None) -> Area:
        """The pixels of all the objects, or of one class's."""
        areas = (shape.area for shape in self.shapes if class_name in (None, shape.class_name))
        return reduce(or_, areas, Area.empty(self.size_hw))

    def as_json(self) -> dict[str, Any]:
        return {
            "size": self.size_hw,
            "aided": self.is_aided,
            "objects": [shape.as_json() for shape in self.shapes],
            "ignore": self.ignored.counts(),
        }

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "Label":
        height, width = map(int, content["size"])
        shapes = tuple(Shape.from_json(item, (height, width)) for item in content["objects"])
        ignored = Area.of_counts(content["ignore"], (height, width))
        return cls(shapes, ignored, bool(content["aided"]))
