"""A table with a box in each row, under any usual separator and column names."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

import numpy as np

from camoseg.labels.formats.documents import read_text
from camoseg.labels.formats.entry import Entry, Reading
from camoseg.labels.formats.numbers import NO_VALUE, parse_number, thousands_mark
from camoseg.labels.layout import image_names
from camoseg.labels.shapes import Box, pixel_size, points
from camoseg.storage.problems import BadFile

COLUMNS_NEEDED = "image, xmin, ymin, xmax, ymax, or image, x, y, width, height"

Form = Literal["corners", "corner and size", "centre and size"]

# Column names are compared in lower case, without spaces, punctuation, units or a "bbox" prefix.
# Where a table has several names of one list, the first in the list is used.
_IMAGE = (
    "imagepath filepath imagefilename imagefile filename imagename imgpath imgname "
    "image img file path relativepath photo picture imageid imgid frame"
)
_LABEL = "label labelname class classname category categoryname species name classid categoryid"
_CONFIDENCE = "confidence conf score probability prob"
_LEFT, _TOP = "xmin minx left xtl xleft x0 x1 x", "ymin miny top ytl ytop y0 y1 y"
_FORMS: list[tuple[Form, Sequence[str]]] = [
    ("corners", ("x0", "y0", "x1", "y1")),
    ("corners", (_LEFT, _TOP, "xmax maxx right xbr xright x2", "ymax maxy bottom ybr ybottom y2")),
    ("corner and size", (_LEFT, _TOP, "w width", "h height")),
    (
        "centre and size",
        (
            "xcenter xcentre centerx centrex cx xc",
            "ycenter ycentre centery centrey cy yc",
            "w width",
            "h height",
        ),
    ),
    ("corner and size", ("bbox",)),  # one cell that holds COCO's [x, y, width, height]
]
_SEPARATORS = ",;\t| "
_HEADER_BYTES, _HEADER_ROWS = 65_536, 20  # a title or notes may lie above the header
_NO_OBJECT = NO_VALUE | {"empty", "blank", "background", "negative"}
_LARGEST_FRACTION = 1.5  # a table with no larger coordinate is in fractions of the image's size
_OTHER_UNIT = re.compile(r"%|\b[mcµ]m\b")


@dataclass(frozen=True)
class _Columns:
    """Where each value lies in a row."""

    image: int
    form: Form
    box: Sequence[int]
    label: int | None = None
    confidence: int | None = None
    image_height: int | None = None
    image_width: int | None = None


# Keras RetinaNet's tables, which Roboflow also exports, have no header.
_RETINANET = _Columns(image=0, form="corners", box=(1, 2, 3, 4), label=5)


def read(file: Path, reading: Reading) -> list[Entry] | None:
    """None for a table that holds no boxes."""
    if not (layout := _find_layout(file)):
        return None
    separator, header, columns = layout
    rows = _rows(file, read_text(file), separator)
    start = next((index + 1 for index, (_, row) in enumerate(rows) if row == header), 0)
    rows = [(line, row) for line, row in rows[start:] if row != header]
    rows = [(line, row) for line, row in rows if not _is_remark(row, columns)]
    titles = (_cell(header, column) for column in columns.box)
    if title := next(filter(_OTHER_UNIT.search, titles), None):
        raise BadFile(file, f"has the column {title!r}. Give coordinates in pixels.")
    thousands = thousands_mark([cell for _, row in rows for cell in _box_cells(row, columns)])
    entries: dict[str, Entry] = {}
    largest = 0.0
    for line, row in rows:
        with reading.problems.reading(file, f"line {line}"):
            if header and any(row[len(header) :]):
                raise ValueError(f"it has more cells than the header's {len(header)}")
            if not (image := _cell(row, columns.image)):
                raise ValueError("it names no image")
            entry = entries.setdefault(image, Entry(file, image))
            label = _cell(row, columns.label)
            if box := _box(row, columns, label or "object", thousands):
                largest = max(largest, np.abs(box.points_xy).max())
                entry.size_hw = _image_size(row, columns, box, thousands) or entry.size_hw
                reading.add(entry, [box], parse_number(_cell(row, columns.confidence), ""))
            elif label.lower() in _NO_OBJECT or not reading.wants(label):
                entry.blank_is_empty = entry.warning is None
            else:
                entry.note_unplaced(label)
    for entry in entries.values():
        entry.relative = largest <= _LARGEST_FRACTION
    return list(entries.values())


def _find_layout(file: Path) -> tuple[str, list[str], _Columns] | None:
    """The separator, the header row (empty if there is none) and the meaning of the columns."""
    with file.open("rb") as opened:  # any table may lie among images, so only its start is read
        start = opened.read(_HEADER_BYTES).replace(b"\0", b"").decode("utf-8-sig", "ignore")
    for separator in _SEPARATORS:
        rows = [row for _, row in islice(_rows(file, start, separator), _HEADER_ROWS)]
        for row in rows:
            if columns := _named_columns(row):
                return separator, row, columns
        if rows and all(map(_is_retinanet_row, rows)) and any(row[1] for row in rows):
            return separator, [], _RETINANET
    return None


def _rows(file: Path, text: str, separator: str) -> list[tuple[int, list[str]]]:
    """The rows that are not blank, each with its line number."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise BadFile(file, f"is not a valid table ({error}). Export it again.") from None
    return [(line, row) for line, row in rows if any(row)]


def _named_columns(header: list[str]) -> _Columns | None:
    names = [re.sub(r"\(.*\)|\[.*\]|[\W_]+", "", cell.lower()) for cell in header]
    names = [re.sub(r"(?<=.)(px|pixels?|norm|normali[sz]ed)$", "", name) for name in names]
    index = {name: column for column, name in reversed(list(enumerate(names)))}
    # bbox_width outranks width, which beside it is the image's.
    index |= {
        re.sub(r"^(boundingbox|b?box)(?=.)", "", n): c for n, c in index.items() if "box" in n
    }
    image = _first(index, _IMAGE)
    image = index.get("name") if image is None else image
    for form, choices in _FORMS:
        box = [column for choice in choices if (column := _first(index, choice)) is not None]
        if image is None or len(box) < len(choices):
            continue
        rest = {name: column for column, name in enumerate(names) if column not in (image, *box)}
        height = _first(rest, "imageheight imgheight height")
        width = _first(rest, "imagewidth imgwidth width")
        return _Columns(
            image, form, box, _first(rest, _LABEL), _first(rest, _CONFIDENCE), height, width
        )
    return None


def _first(index: Mapping[str, int], choices: str) -> int | None:
    return next((index[name] for name in choices.split() if name in index), None)


def _is_retinanet_row(row: list[str]) -> bool:
    if len(row) != 6 or not image_names(row[:1]):
        return False
    if not all(re.fullmatch(r"-?\d+(\.\d*)?", cell) for cell in row[1:5]):
        return not any(row[1:])
    left, top, right, bottom = map(float, row[1:5])
    return left <= right and top <= bottom  # otherwise the last two may be a width and a height


def _cell(row: list[str], column: int | None) -> str:
    return row[column] if column is not None and column < len(row) else ""


def _is_remark(row: list[str], columns: _Columns) -> bool:
    """Whether a row is a total, a line of units or a note, which people add around a table."""
    image = _cell(row, columns.image)
    if image.lower().rstrip(":") in ("total", "totals", "sum"):
        return True
    if not image:
        return not any(re.search(r"\d", cell) for cell in _box_cells(row, columns))
    return len(row) == 1 and not image_names([image])


def _box_cells(row: list[str], columns: _Columns) -> list[str]:
    cells = [_cell(row, column) for column in columns.box]
    return re.split(r"[,;\s]+", cells[0].strip("[]() ")) if len(cells) == 1 else cells


def _box(row: list[str], columns: _Columns, label: str, thousands: str) -> Box | None:
    """None for a row whose coordinates are all blank."""
    parsed = (parse_number(cell, thousands) for cell in _box_cells(row, columns))
    numbers = [number for number in parsed if number is not None]
    if not numbers:
        return None
    if len(numbers) != 4:
        raise ValueError("a box needs four coordinates")
    first, second = points(numbers)
    if columns.form == "centre and size":
        first = first - second / 2
    return Box(label, np.stack([first, second if columns.form == "corners" else first + second]))


def _image_size(
    row: list[str], columns: _Columns, box: Box, thousands: str
) -> tuple[int, int] | None:
    """None if the table has no size, or if its `width` and `height` are those of the box."""
    height = parse_number(_cell(row, columns.image_height), thousands)
    width = parse_number(_cell(row, columns.image_width), thousands)
    if not height or not width or np.allclose(np.ptp(box.points_xy, 0), (width, height), atol=1):
        return None
    return pixel_size(height, width)
