"""CVAT for images 1.1."""

import json
import re
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from camoseg.labels.drafts import DRAFTS_KEY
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
    rotated,
    whole,
)
from camoseg.storage.problems import BadFile

_CUBOID = "tl1", "bl1", "tr1", "br1", "tl2", "bl2", "tr2", "br2"  # its corners


def recognises(root: Element) -> bool:
    return root.tag == "annotations"


def read(file: Path, root: Element, reading: Reading) -> list[Entry]:
    if root.find("track") is not None:
        raise BadFile(file, "holds video tracks. Export it as 'CVAT for images 1.1'.")
    reading.declare(name.text or "" for name in root.iterfind("meta//labels/label/name"))
    if record := root.findtext(f"meta/{DRAFTS_KEY}"):
        reading.drafts.add(file, json.loads(record))
    entries = []
    for number, image in enumerate(root.findall("image"), 1):
        with reading.problems.reading(file, f"image {number}"):
            entry = Entry(file, image.attrib["name"])
            entry.size_hw = pixel_size(image.attrib["height"], image.attrib["width"])
            for element in sorted(image, key=lambda element: whole(element.get("z_order", 0))):
                with reading.problems.reading(file, f"a <{element.tag}> on {entry.image}"):
                    if shape := _shape(element):
                        group = whole(element.get("group_id") or 0) or None
                        reading.add(entry, [grouped(shape, group)], _confidence(element))
            entries.append(entry)
    if root.find("image/tag") is not None:
        reading.problems.warn(file, "passed over <tag>. Draw a box or polygon on those objects.")
    return entries


def _confidence(element: Element) -> str | None:
    """A model's score. A shape drawn by hand has only the attribute's default, often 0."""
    if element.get("source") == "manual":
        return None
    values = {item.get("name", "").lower(): item.text for item in element.findall("attribute")}
    text = (element.get("score") or values.get("score") or values.get("confidence") or "").strip()
    # Users define attributes themselves, so "confidence" may also be "high" or 4.
    return text if re.fullmatch(r"0?\.\d+", text) else None


def _shape(element: Element) -> Shape | None:
    values = element.attrib
    label, degrees = values["label"], values.get("rotation", 0)
    match element.tag:
        case "polygon":
            return Polygon(label, _points(values["points"]))
        case "box":
            box = points([values[side] for side in ("xtl", "ytl", "xbr", "ybr")])
            return Box(label, rotated(corners(box), box.mean(axis=0), degrees))
        case "ellipse":
            centre, radii = points([values[name] for name in ("cx", "cy", "rx", "ry")])
            return ellipse(label, centre, radii, degrees)
        case "mask":
            counts = np.array(values["rle"].split(","), np.int64)
            size_hw = pixel_size(values["height"], values["width"])
            return Runs(label, counts, size_hw, "C", whole(values["left"]), whole(values["top"]))
        case "points":
            return Click(label, _points(values["points"]))
        case "polyline":
            return line_clicks(label, _points(values["points"]))
        case "skeleton":
            seen = [p for p in element if "1" not in (p.get("outside"), p.get("occluded"))]
            return Click(label, _points(";".join(point.attrib["points"] for point in seen)))
        case "cuboid":
            tips = points([values[axis + corner] for corner in _CUBOID for axis in "xy"])
            return Box(label, np.stack([tips.min(axis=0), tips.max(axis=0)]))
        case "tag":
            return None
        case other:
            raise ValueError(f"the shape {other!r} is unknown")


def _points(text: str) -> np.typing.NDArray[np.float64]:
    pairs = [pair.split(",") for pair in text.strip().strip(";").split(";")]
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError("its points must read x,y;x,y")
    return points(pairs)
