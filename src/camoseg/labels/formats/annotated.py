"""The folder that `annotate` writes: a list of classes, and a JSON file for each image."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from camoseg.imaging.identity import identified
from camoseg.imaging.images import ImageFile
from camoseg.labels.formats.entry import Entry, Reading
from camoseg.labels.shapes import Runs, pixel_size
from camoseg.labels.special_classes import IGNORE_CLASS
from camoseg.storage.problems import BadFile

KEY, FORMAT = "camoseg_labels", 1
CLASSES_FILE, RECORDS_FOLDER = "camoseg-classes.json", "records"


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and KEY in document


def check_format(file: Path, document: Any) -> None:
    if document[KEY] > FORMAT:
        raise BadFile(file, "is from a later release. Upgrade camoseg.")


def read(file: Path, document: Any, reading: Reading) -> list[Entry]:
    """No entry for an image that was only skipped, or whose label is unfinished."""
    check_format(file, document)
    reading.declare(document.get("classes", ()))
    if not (label := document.get("label")):
        return []
    image, objects = drawn_on(file, document), label["objects"]
    layers = [(IGNORE_CLASS, label["ignore"])] + [(item["class"], item["runs"]) for item in objects]
    entry = Entry(file, str(image.path), size_hw=image.size_hw, alias=document["image"]["name"])
    entry.shapes += (
        Runs(name, np.array(counts, np.int64), image.size_hw, "C")
        for name, counts in layers
        if any(counts[1::2])
    )
    entry.drawn_on, entry.blank_is_empty = image, True
    entry.is_accepted = bool(objects) and all(item["by"] != "person" for item in objects)
    return [entry]


def drawn_on(file: Path, document: Any) -> ImageFile:
    """The image that a record is for. Its path is kept from the folder, to move with it."""
    image = document["image"]
    path = Path(os.path.normpath(file.resolve().parent.parent / image["path"]))
    return identified(path, pixel_size(*image["size"]), image)
