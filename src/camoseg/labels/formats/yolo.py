"""YOLO: one text file for each image, with boxes or polygons in fractions of the image's size."""

import re
from pathlib import Path

import numpy as np

from camoseg.imaging.geometry import Points
from camoseg.labels.formats.class_names import YoloSet
from camoseg.labels.formats.documents import read_bytes, read_text
from camoseg.labels.formats.entry import Entry, Reading
from camoseg.labels.shapes import Box, Polygon, Shape, points

# Other text files of a data set. They are still read if they hold labels: test.jpg has test.txt.
_USUALLY_OTHER = re.compile(
    r"readme.*|licen[cs]e|classes|class_names|labelmap|labels|train|val|valid|trainval|test|default",
    re.IGNORECASE,
)
_STARTS_AS_LABEL = re.compile(rb"\s*\d+(\.0*)?([ \t,;]+[-+.\d][^\s,;]*){2}")
_MARKS = b"\0\xef\xbb\xbf\xfe\xff"  # byte-order marks and UTF-16's zeros, which would hide a label
_LARGEST_FRACTION = 2  # a shape may cross the edge, but a larger number must be in pixels
_SAME_PLACE = 1e-4


def read(file: Path, name: str, declared: YoloSet, reading: Reading) -> list[Entry] | None:
    """None for a text file that is neither YOLO labels nor a usual part of a data set."""
    content = read_bytes(file).translate(None, _MARKS).strip()
    if not _STARTS_AS_LABEL.match(content):
        if _USUALLY_OTHER.fullmatch(file.stem) or "ImageSets" in file.parts:
            return []
        if content and file.parent.name.lower() != "labels":
            return None
    text = read_text(file)
    reading.declare(declared.names.values())
    entry = Entry(file, name, relative=True, blank_is_empty=True, named_after_image=True)
    lines = [line.partition("#")[0].split() for line in text.splitlines()]
    # A detector ends every line with a confidence. One odd polygon among even ones is damaged.
    all_scored = all(len(fields) % 2 == 0 for fields in lines)
    for number, fields in enumerate(lines, 1):
        if fields:
            with reading.problems.reading(file, f"line {number}"):
                index, *numbers = map(float, fields)
                if not index.is_integer() or len(numbers) < 4:
                    raise ValueError("it needs a whole class number, then at least 4 coordinates")
                coordinates, confidence = _split_numbers(numbers, declared, all_scored=all_scored)
                label = declared.names.get(int(index), str(int(index)))
                reading.add(entry, [_shape(label, points(coordinates))], confidence)
    return [entry]


def _split_numbers(
    numbers: list[float], declared: YoloSet, *, all_scored: bool
) -> tuple[list[float], float | None]:
    """The coordinates of a line's box or polygon, and the confidence that may follow them."""
    if declared.pose_numbers:
        return numbers[:4], next(iter(numbers[4 + declared.pose_numbers :]), None)
    visibility = set(numbers[6::3])
    if len(numbers) % 3 == 1 and 2 in visibility and visibility <= {0, 1, 2}:
        return numbers[:4], None  # the rest are the key points of a pose
    if len(numbers) % 2 == 0:
        return numbers, None
    if len(numbers) > 5 and not all_scored:
        raise ValueError("it has an odd count of coordinates")
    is_track_id = numbers[-1] > 1 and numbers[-1].is_integer()
    return numbers[:-1], None if is_track_id else numbers[-1]


def _shape(label: str, points_xy: Points) -> Shape:
    if np.abs(points_xy).max() > _LARGEST_FRACTION:
        raise ValueError("its coordinates must be fractions of the image, 0 to 1, not pixels")
    if len(points_xy) > 2:
        return (Box if _is_box_outline(points_xy) else Polygon)(label, points_xy)
    centre, size = points_xy
    return Box(label, np.stack([centre - size / 2, centre + size / 2]))


def _is_box_outline(points_xy: Points) -> bool:
    """Whether the points form a parallelogram, as a turned box or a box among polygons does."""
    is_closed = len(points_xy) == 5 and np.array_equal(points_xy[0], points_xy[4])
    if len(points_xy) != 4 and not is_closed:
        return False
    return bool(
        np.abs(points_xy[0] + points_xy[2] - points_xy[1] - points_xy[3]).max() < _SAME_PLACE
    )
