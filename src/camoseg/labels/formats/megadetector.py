"""MegaDetector's results.

An image without a detection is unlabelled rather than empty: hidden animals are what it misses.
"""

from pathlib import Path
from typing import Any

from camoseg.labels.formats.entry import Entry, Reading
from camoseg.labels.shapes import Box, box_from_size, points

_CLASSES = {"1": "animal", "2": "person", "3": "vehicle"}


def recognises(document: Any) -> bool:
    if isinstance(document, dict):
        return "images" in document and bool({"detection_categories", "info"} & set(document))
    first = document[0] if isinstance(document, list) and document else None
    return isinstance(first, dict) and "detections" in first


def read(file: Path, document: Any, reading: Reading) -> list[Entry]:
    # The usual form has shares of the image's size. Microsoft's command writes a bare list, with
    # class names and corners in pixels.
    is_list = isinstance(document, list)
    names = _CLASSES if is_list else document.get("detection_categories") or _CLASSES
    reading.classes.update(map(str, names.values()))
    entries = []
    for number, image in enumerate(document if is_list else document["images"], 1):
        with reading.problems.reading(file, f"image {number}"):
            entry = Entry(file, str(image["file"]), relative=not is_list)
            if image.get("failure"):
                entry.warning = f"MegaDetector failed on {entry.image}. Run it again."
            for found in image.get("detections") or []:
                confidence = float(found["confidence" if is_list else "conf"])
                if not 0 <= confidence <= 1:
                    raise ValueError(f"a confidence of {confidence} is not from 0 to 1")
                if confidence >= reading.min_confidence:
                    label = str(names.get(str(found["category"]), found["category"]))
                    bbox = found["bbox"]
                    entry.shapes.append(
                        Box(label, points(bbox)) if is_list else box_from_size(label, bbox)
                    )
            entries.append(entry)
    return entries
