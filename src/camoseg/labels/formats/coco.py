"""COCO: polygons, both kinds of run lengths, and boxes.

COCO Camera Traps adds annotations without a position: a species, or the category "empty".
"""

from pathlib import Path
from typing import Any

import numpy as np

from camoseg.labels.drafts import DRAFTS_KEY
from camoseg.labels.formats.entry import Entry, Reading
from camoseg.labels.shapes import (
    Box,
    Click,
    Polygon,
    Runs,
    Shape,
    box_from_size,
    corners,
    grouped,
    pixel_size,
    points,
    rotated,
)

_POSITIONS = ("segmentation", "bbox", "bbox_relative", "keypoints")
_NO_OBJECT = frozenset({"empty", "blank"})
_CAMERA_TRAP_KEYS = frozenset({"location", "seq_id", "datetime", "sequence_level_annotation"})


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and "images" in document and "annotations" in document


def read(file: Path, document: Any, reading: Reading) -> list[Entry]:
    names = {normal_id(item["id"]): str(item["name"]) for item in document.get("categories") or []}
    reading.declare(names.values())
    if isinstance(info := document.get("info"), dict) and DRAFTS_KEY in info:
        reading.drafts.add(file, info[DRAFTS_KEY])
    entries: dict[str, Entry] = {}
    for number, image in enumerate(document["images"], 1):
        with reading.problems.reading(file, f"image {number}"):
            if normal_id(image["id"]) in entries:
                raise ValueError(f"its id {image['id']} is also another image's")
            has_size = image.get("height") and image.get("width")
            size_hw = pixel_size(image["height"], image["width"]) if has_size else None
            entries[normal_id(image["id"])] = Entry(file, str(image["file_name"]), size_hw=size_hw)
    is_camera_traps = _is_camera_traps(document, names)
    unplaced: list[tuple[Entry, str]] = []
    for number, annotation in enumerate(document["annotations"], 1):
        with reading.problems.reading(file, f"annotation {number}"):
            entry = entries.get(normal_id(annotation["image_id"]))
            if entry is None:
                raise ValueError(f"no image has its image_id {annotation['image_id']}")
            category = normal_id(annotation.get("category_id", "object"))
            label = names.get(category, category)
            if not is_camera_traps or any(map(annotation.get, _POSITIONS)):
                add_annotation(entry, annotation, label, reading)
            elif label.lower() in _NO_OBJECT or not reading.wants(label):
                entry.blank_is_empty = True
            else:
                unplaced.append((entry, label))
    for entry, label in unplaced:
        # A species is often given for the whole image, beside the boxes of the same animals.
        if not any(s.label in (label, "animal") and reading.wants(s.label) for s in entry.shapes):
            entry.note_unplaced(label)
    return list(entries.values())


def add_annotation(entry: Entry, annotation: dict[str, Any], label: str, reading: Reading) -> None:
    if annotation.get("bbox_relative") and not any(map(annotation.get, ("segmentation", "bbox"))):
        fractions = box_from_size(label, annotation["bbox_relative"]).points_xy
        entry.relative = entry.size_hw is None
        shapes: list[Shape] = [Box(label, fractions * (entry.size_hw or (1, 1))[::-1])]
    else:
        shapes = _shapes(annotation, label)
    reading.add(entry, shapes, annotation.get("score", annotation.get("confidence")))


def _is_camera_traps(document: dict[str, Any], names: dict[str, str]) -> bool:
    """In plain COCO, an annotation without a position is an error."""
    firsts = [*document["images"][:1], *document["annotations"][:1]]
    has_keys = any(isinstance(item, dict) and _CAMERA_TRAP_KEYS & item.keys() for item in firsts)
    return has_keys or any(name.lower() in _NO_OBJECT for name in names.values())


def normal_id(value: Any) -> str:
    """7, 7.0 and "7" are one id."""
    return str(value).strip().removesuffix(".0")


def _shapes(annotation: dict[str, Any], label: str) -> list[Shape]:
    drawn = annotation.get("segmentation")
    if isinstance(drawn, dict) and drawn:
        counts = drawn["counts"]
        counts = counts if isinstance(counts, str) else np.array(counts, np.int64).ravel()
        # CVAT, which writes attributes, sets iscrowd on every mask.
        is_crowd = annotation.get("iscrowd") == 1 and "attributes" not in annotation
        return [Runs(label, counts, pixel_size(*drawn["size"]), "F", is_layer=is_crowd)]
    if drawn and np.isscalar(drawn[0]):
        drawn = [drawn]
    polygons = [Polygon(label, points(outline)) for outline in drawn or [] if len(outline)]
    if polygons and not _is_filled_box(polygons, annotation.get("bbox")):
        return [grouped(polygon, polygons[0]) for polygon in polygons]
    if not annotation.get("bbox") and annotation.get("keypoints"):
        keypoints = np.array(annotation["keypoints"], np.float64).reshape(-1, 3)
        return [Click(label, points(keypoints[keypoints[:, 2] == 2, :2]))]  # 2 means visible
    box = box_from_size(label, annotation["bbox"])
    # CVAT writes a turned box as it was before turning, with the angle among its attributes.
    attributes = annotation.get("attributes")
    if isinstance(attributes, dict) and (degrees := attributes.get("rotation")):
        return [Box(label, rotated(corners(box.points_xy), box.points_xy.mean(axis=0), degrees))]
    return [box]


def _is_filled_box(polygons: list[Polygon], bbox: Any) -> bool:
    """Many converters give a box-only object its own four corners as a "segmentation"."""
    outline = polygons[0].points_xy
    if len(polygons) > 1 or len(outline) > 5 or not bbox:
        return False
    box = box_from_size("", bbox).points_xy
    at_side = np.abs(outline[:, None] - box) <= 1  # (point, near or far side, x or y)
    corners_met = {tuple(corner) for corner in at_side[:, 0].tolist()}
    return bool(at_side.any(axis=1).all()) and len(corners_met) == 4
