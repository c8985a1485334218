"""COCO: polygons, both kinds of run lengths, and boxes."""

from pathlib import Path
from typing import Any

import numpy as np

from camoseg.labels.drafts import DRAFTS_KEY
from camoseg.labels.formats.entry import Entry, Reading
from camoseg.labels.shapes import Click, Polygon, Runs, Shape, box_from_size, pixel_size, points


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and "images" in document and "annotations" in document


def read(file: Path, document: Any, reading: Reading) -> list[Entry]:
    names = {_id(item["id"]): str(item["name"]) for item in document.get("categories") or []}
    reading.classes.update(names.values())
    if isinstance(info := document.get("info"), dict) and DRAFTS_KEY in info:
        reading.drafts.add(file, info[DRAFTS_KEY])
    entries: dict[str, Entry] = {}
    for number, image in enumerate(document["images"], 1):
        with reading.problems.reading(file, f"image {number}"):
            if _id(image["id"]) in entries:
                raise ValueError(f"its id {image['id']} is also another image's")
            has_size = image.get("height") and image.get("width")
            size_hw = pixel_size(image["height"], image["width"]) if has_size else None
            entries[_id(image["id"])] = Entry(file, str(image["file_name"]), size_hw=size_hw)
    for number, annotation in enumerate(document["annotations"], 1):
        with reading.problems.reading(file, f"annotation {number}"):
            entry = entries.get(_id(annotation["image_id"]))
            if entry is None:
                raise ValueError(f"no image has its image_id {annotation['image_id']}")
            category = _id(annotation.get("category_id", "object"))
            entry.shapes += _shapes(annotation, names.get(category, category))
    return list(entries.values())


def _id(value: Any) -> str:
    """7, 7.0 and "7" are one id."""
    return str(value).strip().removesuffix(".0")


def _shapes(annotation: dict[str, Any], label: str) -> list[Shape]:
    drawn = annotation.get("segmentation")
    if isinstance(drawn, dict) and drawn:
        counts = drawn["counts"]
        counts = counts if isinstance(counts, str) else np.array(counts, np.int64).ravel()
        return [Runs(label, counts, pixel_size(*drawn["size"]), "F")]
    if drawn and np.isscalar(drawn[0]):
        drawn = [drawn]
    polygons = [Polygon(label, points(outline)) for outline in drawn or [] if len(outline)]
    if polygons and not _is_filled_box(polygons, annotation.get("bbox")):
        return [*polygons]
    if not annotation.get("bbox") and annotation.get("keypoints"):
        keypoints = np.array(annotation["keypoints"], np.float64).reshape(-1, 3)
        return [Click(label, points(keypoints[keypoints[:, 2] == 2, :2]))]  # 2 means visible
    return [box_from_size(label, annotation["bbox"])]


def _is_filled_box(polygons: list[Polygon], bbox: Any) -> bool:
    """Many converters give a box-only object its own four corners as a "segmentation"."""
    outline = polygons[0].points_xy
    if len(polygons) > 1 or len(outline) > 5 or not bbox:
        return False
    box = box_from_size("", bbox).points_xy
    at_side = np.abs(outline[:, None] - box) <= 1  # (point, near or far side, x or y)
    corners_met = {tuple(corner) for corner in at_side[:, 0].tolist()}
    return bool(at_side.any(axis=1).all()) and len(corners_met) == 4
