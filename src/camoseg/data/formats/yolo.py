"""YOLO: a text file an image, of boxes or polygons in shares of its size."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from camoseg.data.formats.documents import read_text
from camoseg.data.formats.entry import Entry, Reading
from camoseg.data.shapes import Box, Polygon, Shape, points

_NOT_LABELS = re.compile(r"readme.*|licen[cs]e|classes|class_names|labelmap|labels", re.IGNORECASE)
_LISTS = re.compile(r"(train|val|valid|trainval|test|default)", re.IGNORECASE)
_STARTS_AS_LABEL = re.compile(r"\s*(\d+(\.0*)?([ \t,;]+[-+.\d][^\s,;]*){2}|$)")
_LARGEST_SHARE = 2  # a little past the edge is drawing; far past it is pixels


def is_label_name(file: Path) -> bool:
    is_list = _LISTS.fullmatch(file.stem) or "ImageSets" in file.parts
    return not is_list and not _NOT_LABELS.fullmatch(file.stem)


def read(file: Path, name: str, classes: Mapping[int, str], reading: Reading) -> list[Entry] | None:
    """None for a text file that holds something else."""
    text = read_text(file)
    if file.parent.name.lower() != "labels" and not _STARTS_AS_LABEL.match(text):
        return None
    reading.classes.update(classes.values())
    entry = Entry(file, name, relative=True, blank_is_empty=True, named_after_image=True)
    for number, line in enumerate(text.splitlines(), 1):
        if fields := line.partition("#")[0].split():
            with reading.problems.reading(file, f"line {number}"):
                entry.shapes.append(_shape(fields, classes))
    return [entry]


def _shape(fields: list[str], classes: Mapping[int, str]) -> Shape:
    index, *numbers = map(float, fields)
    if not index.is_integer() or len(numbers) < 4:
        raise ValueError("it needs a whole class number, then at least 4 coordinates")
    if len(numbers) % 2:
        if len(numbers) > 5:
            raise ValueError("it has an odd count of coordinates")
        numbers.pop()  # the confidence, which a detector writes after its box
    label, points_xy = classes.get(int(index), str(int(index))), points(numbers)
    if np.abs(points_xy).max() > _LARGEST_SHARE:
        raise ValueError("its coordinates must be shares of the image's size, 0 to 1, not pixels")
    if len(points_xy) > 2:
        return Polygon(label, points_xy)
    centre, size = points_xy
    return Box(label, np.stack([centre - size / 2, centre + size / 2]))
