"""YOLO: a text file an image, of boxes or polygons in shares of its size."""

import re
from pathlib import Path

import numpy as np

from camoseg.imaging.geometry import Points
from camoseg.labels.formats.class_names import YoloSet
from camoseg.labels.formats.documents import read_bytes, read_text
from camoseg.labels.formats.entry import Entry, Reading
from camoseg.labels.shapes import Box, Polygon, Shape, points

# Files that come with a data set. Content has the last word, since test.jpg may have test.txt.
_USUALLY_OTHER = re.compile(
    r"readme.*|licen[cs]e|classes|class_names|labelmap|labels|train|val|valid|trainval|test|default",
    re.IGNORECASE,
)
_STARTS_AS_LABEL = re.compile(rb"\s*\d+(\.0*)?([ \t,;]+[-+.\d][^\s,;]*){2}")
_MARKS = b"\0\xef\xbb\xbf\xfe\xff"  # of Unicode encodings, which must not hide a label
_LARGEST_SHARE = 2  # a little past the edge is drawing; far past it is pixels
_SAME_PLACE = 1e-4


def read(file: Path, name: str, declared: YoloSet, reading: Reading) -> list[Entry] | None:
    """None for a text file that holds something unexpected."""
    content = read_bytes(file).translate(None, _MARKS).strip()
    if not _STARTS_AS_LABEL.match(content):
        if _USUALLY_OTHER.fullmatch(file.stem) or "ImageSets" in file.parts:
            return []
        if content and file.parent.name.lower() != "labels":
            return None
    text = read_text(file)
    reading.classes.update(declared.names.values())
    entry = Entry(file, name, relative=True, blank_is_empty=True, named_after_image=True)
    for number, line in enumerate(text.splitlines(), 1):
        if fields := line.partition("#")[0].split():
            with reading.problems.reading(file, f"line {number}"):
                entry.shapes.append(_shape(fields, declared))
    return [entry]


def _shape(fields: list[str], declared: YoloSet) -> Shape:
    index, *numbers = map(float, fields)
    if not index.is_integer() or len(numbers) < 4:
        raise ValueError("it needs a whole class number, then at least 4 coordinates")
    visibility = set(numbers[6::3])
    if declared.has_poses or (
        len(numbers) % 3 == 1 and 2 in visibility and visibility <= {0, 1, 2}
    ):
        del numbers[4:]  # the key points of a pose, after its box
    if len(numbers) % 2:
        if len(numbers) > 5:
            raise ValueError("it has an odd count of coordinates")
        numbers.pop()  # the confidence, which a detector writes after its box
    label, points_xy = declared.names.get(int(index), str(int(index))), points(numbers)
    if np.abs(points_xy).max() > _LARGEST_SHARE:
        raise ValueError("its coordinates must be shares of the image's size, 0 to 1, not pixels")
    if len(points_xy) > 2:
        return (Box if _is_box_outline(points_xy) else Polygon)(label, points_xy)
    centre, size = points_xy
    return Box(label, np.stack([centre - size / 2, centre + size / 2]))


def _is_box_outline(points_xy: Points) -> bool:
    """Turned boxes, and boxes among polygons, are written as corners whose diagonals bisect."""
    is_closed = len(points_xy) == 5 and np.array_equal(points_xy[0], points_xy[4])
    if len(points_xy) != 4 and not is_closed:
        return False
    return bool(
        np.abs(points_xy[0] + points_xy[2] - points_xy[1] - points_xy[3]).max() < _SAME_PLACE
    )
