"""A detector's results in COCO's form: a bare list of annotations, each with a score."""

from pathlib import Path
from typing import Any

from camoseg.labels.formats.coco import add_annotation, normal_id
from camoseg.labels.formats.entry import Entry, Reading
from camoseg.storage.problems import BadFile


def recognises(document: Any) -> bool:
    first = document[0] if isinstance(document, list) and document else None
    return isinstance(first, dict) and {"image_id", "score"} <= first.keys()


def read(file: Path, document: Any, reading: Reading) -> list[Entry]:
    """Ultralytics gives a file's name or stem. Other detectors give an id that names no file."""
    images = [str(result.get("file_name") or result["image_id"]) for result in document]
    if all(normal_id(image).isdigit() for image in images):
        raise BadFile(
            file,
            "is a list of COCO results whose image ids name no files. Put the list under "
            '"annotations" in the COCO file that has those "images".',
        )
    entries = {image: Entry(file, image) for image in images}
    for number, (image, result) in enumerate(zip(images, document, strict=True), 1):
        with reading.problems.reading(file, f"result {number}"):
            label = normal_id(result.get("category_id", "object"))
            add_annotation(entries[image], result, label, reading)
    return list(entries.values())
