"""The stored labels, in the form that the writers of other formats take."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from camoseg.annotation.areas import Area
from camoseg.annotation.store import Record, read_records
from camoseg.errors import CamosegError
from camoseg.imaging.identity import is_same_photo
from camoseg.imaging.images import inspect_image
from camoseg.labels.formats.writing import Labelled
from camoseg.labels.shapes import Runs
from camoseg.labels.special_classes import IGNORE_CLASS
from camoseg.storage.paths import distinct, output_names
from camoseg.storage.problems import BadFile, Problems


def saved_labels(folder: Path) -> tuple[list[Record], Iterator[Labelled]]:
    """The records that hold a label, by name, and those labels, which are read one by one."""
    problems = Problems()
    records = []
    for record in sorted(read_records(folder, problems), key=lambda record: record.name):
        if record.saved and _is_replaced(record):
            message = f"was drawn on another photo than {record.image.path}, so it is left out."
            problems.warn(record.file, f"{message} Run annotate on that photo to export it.")
        elif record.saved:
            records.append(record)
    problems.stop_on_error()
    if not records:
        raise CamosegError(f"{folder} has no saved label to export.")
    file_names = [record.name for record in records]
    if distinct(file_names) != file_names:  # from sittings on different folders of photos
        depth = len(os.path.commonprefix([record.image.path.parent.parts for record in records]))
        file_names = ["/".join(record.image.path.parts[depth:]) for record in records]
    return records, map(_labelled, records, output_names(file_names), file_names)


def _is_replaced(record: Record) -> bool:
    """Whether another photo has taken the name, which is all that an export pairs a label by."""
    with suppress(BadFile):
        return not (
            record.is_untouched() or is_same_photo(inspect_image(record.image.path), record.image)
        )
    return False


def _labelled(record: Record, name: str, file_name: str) -> Labelled:
    label = record.label()
    assert label
    layers = [(IGNORE_CLASS, label.ignored), *((s.class_name, s.area) for s in label.shapes)]
    shapes = [_cropped(class_name, area) for class_name, area in layers if area]
    doubt = 0.0 if label.is_accepted else None
    return Labelled(name, file_name, label.size_hw, shapes, doubt, record.image.path)


def _cropped(class_name: str, area: Area) -> Runs:
    left, top, pixels = area.runs(class_name).patch(area.size_hw)
    return Runs.of(class_name, np.ascontiguousarray(pixels), left, top)
