"""LabelMe: one JSON file for each image. X-AnyLabeling adds a `score` to a model's shapes."""

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from camoseg.labels.drawing import SPECIAL_CLASSES
from camoseg.labels.formats.entry import Entry, Reading
from camoseg.labels.shapes import (
    Box,
    Click,
    Polygon,
    Runs,
    Shape,
    corners,
    ellipse,
    grouped,
    line_clicks,
    pixel_size,
    points,
)


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and "shapes" in document


def read(file: Path, name: str, document: Any, reading: Reading) -> list[Entry]:
    # The file's own name comes first, since imagePath goes stale when images are renamed.
    entry = Entry(file, name, blank_is_empty=True, named_after_image=True)
    entry.alias = str(document.get("imagePath") or "") or None
    if document.get("imageHeight") and document.get("imageWidth"):
        entry.size_hw = pixel_size(document["imageHeight"], document["imageWidth"])
    for number, shape in enumerate(document["shapes"], 1):
        with reading.problems.reading(file, f"shape {number}"):
            reading.add(entry, [grouped(_shape(shape), _group(shape))], shape.get("score"))
    return [entry]


def _group(shape: dict[str, Any]) -> str | None:
    return None if shape.get("group_id") in (None, "") else str(shape["group_id"])


def _shape(shape: dict[str, Any]) -> Shape:
    label, points_xy = str(shape["label"]), points(shape["points"])
    match shape.get("shape_type") or "polygon":
        case "polygon":
            return Polygon(label, points_xy)
        case "rectangle" if label in SPECIAL_CLASSES and len(points_xy) == 2:
            return Polygon(label, corners(points_xy))
        case "rectangle" | "oriented_rectangle" | "rotation":
            return Box(label, points_xy)
        case "circle":
            centre, rim = points_xy
            return ellipse(label, centre, np.hypot(*(rim - centre)))
        case "point" | "points":
            return Click(label, points_xy)
        case "line" | "linestrip":
            return line_clicks(label, points_xy)
        case "mask":
            left, top = points_xy.min(axis=0)
            return Runs.of(label, _embedded_png(shape["mask"]), int(left), int(top))
        case other:
            raise ValueError(f"the shape type {other!r} is unknown")


def _embedded_png(text: str) -> Any:
    try:
        with Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG"]) as image:
            pixel_size(image.height, image.width)
            return np.asarray(image.convert("L")) > 0
    except (OSError, SyntaxError, Image.DecompressionBombError):
        raise ValueError("its mask is not a readable PNG") from None
