"""MegaDetector's results.

An image without a detection is unlabelled, not empty, because the detector misses hidden animals.
People and vehicles are objects only if `--classes` names them. Beside labels that name species,
"animal" is no class.
"""

from pathlib import Path
from typing import Any

from camoseg.imaging.video import is_video
from camoseg.labels.formats.entry import Entry, Reading
from camoseg.labels.shapes import Box, box_from_size, points
from camoseg.progress import counted

_CLASSES = {"1": "animal", "2": "person", "3": "vehicle"}
_NOT_WILDLIFE = frozenset({"person", "human", "vehicle"})


def recognises(document: Any) -> bool:
    if isinstance(document, dict):
        return "images" in document and bool({"detection_categories", "info"} & set(document))
    first = document[0] if isinstance(document, list) and document else None
    return isinstance(first, dict) and "detections" in first


def read(file: Path, document: Any, reading: Reading) -> list[Entry]:
    # The usual form has fractions of the image's size. Microsoft's command writes a bare list,
    # with class names and corners in pixels.
    is_list = isinstance(document, list)
    names = _CLASSES if is_list else document.get("detection_categories") or _CLASSES
    reading.declare(map(str, names.values()))
    reading.vague_classes.add("animal")
    entries, videos = [], []
    for number, image in enumerate(document if is_list else document["images"], 1):
        with reading.problems.reading(file, f"image {number}"):
            entry = Entry(file, str(image["file"]), relative=not is_list)
            detections = image.get("detections") or []
            if is_video(Path(entry.image)) or "frames_processed" in image:
                videos.append(entry.image)
                continue
            if image.get("failure"):
                entry.warning = f"MegaDetector failed on {entry.image}. Run it again."
            for found in detections:
                label = str(names.get(str(found["category"]), found["category"]))
                reading.classes.add(label)
                if label in reading.keep if reading.keep else label.lower() not in _NOT_WILDLIFE:
                    bbox = found["bbox"]
                    box = Box(label, points(bbox)) if is_list else box_from_size(label, bbox)
                    reading.add(entry, [box], float(found["confidence" if is_list else "conf"]))
            entries.append(entry)
    if videos:
        reading.problems.warn(
            file,
            f"passed over the results for {counted(len(videos), 'video')}, such as {videos[0]}. "
            "To learn from a video, save its frames as images and run MegaDetector on those.",
        )
    return entries
