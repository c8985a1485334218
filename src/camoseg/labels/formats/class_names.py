"""The side files that name the classes of YOLO labels and of mask folders."""

import csv
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from camoseg.labels.formats.documents import read_bytes, read_text
from camoseg.labels.special_classes import BACKGROUND_CLASS, standard_name
from camoseg.storage.problems import BadFile, Problems

_YOLO_FILES = ("data.yaml", "data.yml", "dataset.yaml", "obj.names", "classes.txt")
_MASK_FILES = ("labelmap.txt", "class_names.txt", "label_names.txt", "_classes.csv")
_PIXEL_VALUE = re.compile(r"(\d{1,9})(?:[.,]0*)?")
_PART = "its list of class names"
_LEVELS_UP = 3  # labels/train is two below the data set's root

_PASCAL = (
    "background aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse "
    "motorbike person pottedplant sheep sofa train tvmonitor"
)


class YoloSet(NamedTuple):
    """What a YOLO data set declares about its label files."""

    names: Mapping[int, str] = {}
    pose_numbers: int = 0  # after each box; only data.yaml can tell key points from a polygon


def for_yolo(folder: Path, problems: Problems) -> YoloSet:
    """From the nearest file that declares anything. Without one, classes go by number."""
    for file in _nearby(folder, _YOLO_FILES):
        with problems.reading(file, _PART):
            is_yaml = file.suffix in (".yaml", ".yml")
            declared = _from_yaml(file) if is_yaml else YoloSet(_from_lines(file))
            if declared == YoloSet():
                continue
            return declared
        break
    return YoloSet()


def for_masks(folder: Path, problems: Problems) -> dict[int, str]:
    """Class names by pixel value, and also by 0xRRGGBB colour where the file gives colours."""
    if folder.name.lower() == "segmentationobject":
        return {}  # its indices count objects, not classes
    names: dict[int, str] = {}
    for file in _nearby(folder, _MASK_FILES)[:1]:
        with problems.reading(file, _PART):
            names = _from_roboflow_table(file) if file.suffix == ".csv" else _from_lines(file)
    for file in [] if names else _nearby(folder, ("classes.txt",))[:1]:
        with problems.reading(file, _PART):
            listed = _from_lines(file)  # YOLO's file of this name has no background
            names = listed if standard_name(listed.get(0, "")) == BACKGROUND_CLASS else {}
    is_pascal = folder.name == "SegmentationClass" and folder.parent.name.startswith("VOC20")
    return names or (dict(enumerate(_PASCAL.split())) if is_pascal else {})


def _nearby(folder: Path, names: tuple[str, ...]) -> list[Path]:
    """The files of these names in `folder`, just above it or beside its `labels`, nearest first."""
    places = [folder, *folder.parents]
    roots = [place.parent for place in places if place.name == "labels"]  # for deeper sub-folders
    files = (
        place / name for place in dict.fromkeys(places[:_LEVELS_UP] + roots[:1]) for name in names
    )
    return [file for file in files if file.is_file()]


def _from_yaml(file: Path) -> YoloSet:
    try:
        content: Any = yaml.safe_load(read_text(file)) or {}
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).split())[:200]
        raise BadFile(file, f"is not valid YAML ({cause}). Correct it.") from None
    names = content.get("names") or {} if isinstance(content, dict) else None
    pairs = dict(enumerate(names)) if isinstance(names, list) else names
    if not isinstance(pairs, dict) or any(isinstance(n, list | dict) for n in pairs.values()):
        raise ValueError("it must list plain names, as in names: [frog, toad]")
    pose_numbers = math.prod(map(int, content.get("kpt_shape") or [0]))
    return YoloSet({int(index): str(name) for index, name in pairs.items()}, pose_numbers)


def _from_lines(file: Path) -> dict[int, str]:
    """One name a line. CVAT's labelmap.txt adds each class's colour: `frog:128,0,0::`."""
    lines = [line.strip() for line in read_text(file).splitlines()]
    names: dict[int, str] = {}
    for index, line in enumerate(line for line in lines if line and line[0] != "#"):
        name, *rest = line.split(":") if file.name == "labelmap.txt" else [line]
        names[index] = name
        if rest:
            names.setdefault(int.from_bytes(bytes(map(int, rest[0].split(",")))), name)
    return names


def _from_roboflow_table(file: Path) -> dict[int, str]:
    """`Pixel Value, Class`, then `1, rust`. A classification export's table lists images."""
    if b"filename" in read_bytes(file)[:20]:
        return {}
    text = read_text(file)
    separator = max(",;\t", key=text.count)
    rows = csv.reader(text.splitlines(), delimiter=separator, skipinitialspace=True)
    names = {}
    filled = ([cell.strip() for cell in row] for row in rows if "".join(row).strip())
    for line, cells in enumerate(row for row in filled if not row[0].startswith("sep=")):
        value, name = [*cells, ""][:2]
        if not _PIXEL_VALUE.fullmatch(value):
            value, name = name, value
        if number := _PIXEL_VALUE.fullmatch(value):
            names[int(number[1])] = name
        elif line:  # the first row may be a header
            raise BadFile(file, f"has no pixel value in the row {', '.join(cells)!r}. Correct it.")
    return {value: name for value, name in names.items() if name}
