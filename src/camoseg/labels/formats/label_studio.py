"""Label Studio's JSON, JSON-MIN and CSV exports.

Coordinates are percentages. A model's predictions are not read, and a score in an annotation is
ignored, because a person submitted that annotation.
"""

import csv
import io
import json
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np

from camoseg.labels.formats.documents import read_text
from camoseg.labels.formats.entry import Entry, Reading
from camoseg.labels.layout import image_names
from camoseg.labels.shapes import (
    Box,
    Click,
    Polygon,
    Runs,
    Shape,
    box_from_size,
    corners,
    ellipse,
    grouped,
    pixel_size,
    points,
    rotated,
    with_layers,
)
from camoseg.storage.limits import MAX_LABEL_BYTES
from camoseg.storage.problems import BadFile

OBJECT_ID = "camoseg-object-"  # begins the id of an exported brush mask, which is one whole object

_REGIONS = ("rectangle", "polygon", "ellipse", "keypoint", "brush")


def recognises(document: Any) -> bool:
    first = document[0] if isinstance(document, list) and document else document
    return isinstance(first, dict) and ("data" in first or "annotation_id" in first)


def read(file: Path, document: Any, reading: Reading) -> list[Entry]:
    tasks = document if isinstance(document, list) else [document]
    if "data" not in tasks[0]:
        tasks = _tasks_of_rows(tasks)
    entries: list[Entry] = []
    others: set[str] = set()
    for number, task in enumerate(tasks, 1):
        with reading.problems.reading(file, f"task {number}"):
            path = _image_path(task["data"])
            entry = Entry(file, path)
            reading.task_images[str(task.get("id"))] = path
            done = task.get("annotations") or []
            done = [annotation for annotation in done if not annotation.get("was_cancelled")]
            if len(done) > 1:
                message = f"{path} has {len(done)} annotations; its ground truth or last is used."
                reading.problems.warn(file, f"{message} Delete any that you do not want.")
            if done:
                chosen = next((one for one in done if one.get("ground_truth")), done[-1])
                others |= _add_results(entry, chosen["result"])
            entries.append(entry)
    if others:
        kinds = ", ".join(sorted(others))
        reading.problems.warn(file, f"passed over {kinds} results. Only drawn regions are read.")
    return entries


def read_table(file: Path, reading: Reading) -> list[Entry]:
    """The CSV export, which is JSON-MIN with regions as JSON in cells. Nothing for other tables."""
    with file.open("rb") as opened:
        header = opened.readline(10_000)
    if b"annotation_id" not in header or b"lead_time" not in header:
        return []
    csv.field_size_limit(MAX_LABEL_BYTES)  # a brush mask is one cell
    lines = io.StringIO(read_text(file), newline="")
    separator = "\t" if b"\t" in header else ","
    try:
        rows = [
            {
                key: json.loads(cell) if cell[:2] == "[{" else cell
                for key, cell in row.items()
                if cell
            }
            for row in csv.DictReader(lines, delimiter=separator)
        ]
    except (csv.Error, RecursionError) as error:
        raise BadFile(file, f"is not a valid table ({error}). Export it as JSON.") from None
    return read(file, _tasks_of_rows(rows), reading) if rows else []


def _tasks_of_rows(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """JSON-MIN has a row for each annotation, with the regions of each tool under its name."""
    tasks: dict[str, dict[str, Any]] = {}
    for row in rows:
        task = tasks.setdefault(str(row["id"]), {"id": row["id"], "data": row, "annotations": []})
        values = [value for cell in row.values() if isinstance(cell, list) for value in cell]
        results = [_result_of(v) for v in values if isinstance(v, dict) and "original_width" in v]
        if results:  # a row does not say whether an annotation without regions was skipped
            task["annotations"].append({"result": results})
    return list(tasks.values())


def _result_of(value: dict[str, Any]) -> dict[str, Any]:
    marks = {"rle": "brush", "points": "polygon", "radiusX": "ellipse", "height": "rectangle"}
    kind = next((kind for key, kind in marks.items() if key in value), "keypoint")
    if "labels" in value:
        raise ValueError("its regions and their classes lie apart, which only full JSON joins")
    return value | {"type": f"{kind}labels", "value": value}


def _image_path(data: dict[str, Any]) -> str:
    texts = [value for value in data.values() if isinstance(value, str)]
    url = urlsplit(data.get("image") or (image_names(texts) or texts)[0])
    return parse_qs(url.query).get("d", [unquote(url.path)])[0]  # local files are /?d=PATH


def _add_results(entry: Entry, results: list[dict[str, Any]]) -> set[str]:
    """Add the regions to `entry`, and return the types of the results that are not regions."""
    # With a separate <Labels> tag, a region's class comes as a second result with the same id.
    named = {r.get("id"): r["value"]["labels"] for r in results if r["type"] == "labels"}
    others, placed = set(), set()
    for result in results:
        kind, value = result["type"].removesuffix("labels"), result.get("value", {})
        kind = "brush" if kind == "magicwand" else kind
        if kind in _REGIONS:
            size_hw = pixel_size(result["original_height"], result["original_width"])
            label = (value.get(result["type"]) or named.get(result.get("id")) or ["object"])[0]
            is_whole = str(result.get("id")).startswith(OBJECT_ID)
            shape = _shape(kind, str(label), value, size_hw)
            entry.shapes.append(grouped(shape, result["id"]) if is_whole else shape)
            entry.size_hw = size_hw
            placed.add(result.get("id"))
        elif kind:
            others.add(result["type"])
    entry.shapes, entry.blank_is_empty = with_layers(entry.shapes), not results
    for result in results:
        if "original_width" in result and result.get("id") not in placed:  # a region of a new kind
            entry.note_unplaced(result["type"])
    return others


def _shape(kind: str, label: str, value: dict[str, Any], size_hw: tuple[int, int]) -> Shape:
    scale = np.array(size_hw[::-1]) / 100
    if kind == "brush":
        return _brush(label, bytes(list(value["rle"])), size_hw)
    if kind == "polygon":
        return Polygon(label, points(value["points"]) * scale)
    anchor, degrees = points([value["x"], value["y"]]) * scale, value.get("rotation") or 0
    if kind == "keypoint":
        return Click(label, anchor)
    if kind == "ellipse":
        return ellipse(label, anchor, points([value["radiusX"], value["radiusY"]]) * scale, degrees)
    box = box_from_size(label, [anchor, points([value["width"], value["height"]]) * scale])
    return Box(label, rotated(corners(box.points_xy), anchor, degrees))  # about its first corner


def _brush(label: str, packed: bytes, size_hw: tuple[int, int]) -> Runs:
    """Unpack a bit stream of RGBA bytes, in blocks that each repeat one byte or list several."""
    position = 0

    def take(bits: int) -> int:
        nonlocal position
        start, position = position // 8, position + bits
        if position > 8 * len(packed):
            raise ValueError("its brush mask stops short")
        return int.from_bytes(packed[start : -(-position // 8)]) >> -position % 8 & (1 << bits) - 1

    total, word_bits = take(32), take(5) + 1
    length_bits = [take(4) + 1 for _ in range(4)]
    if total != 4 * size_hw[0] * size_hw[1] or word_bits != 8:
        raise ValueError("its brush mask is not of the image's size")
    alpha, done = np.zeros(total // 4, np.uint8), 0
    while done < total:
        repeats = take(1)
        end = done + take(length_bits[take(2)]) + 1
        for stop in [end] if repeats else range(done + 1, end + 1):
            alpha[done // 4 : stop // 4] = take(8)  # every fourth byte is alpha
            done = stop
    return Runs.of(label, (alpha > alpha.max() // 2).reshape(size_hw))
