"""The side files that name the classes of YOLO labels and of mask folders."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import yaml

from camoseg.labels.formats.documents import read_bytes, read_text
from camoseg.storage.problems import BadFile, Problems

_FILES = ("data.yaml", "data.yml", "dataset.yaml", "obj.names", "classes.txt")
_MASK_FILES = ("labelmap.txt", "class_names.txt")
_PART = "its list of class names"
_LEVELS_UP = 3  # labels/train is two below the data set's root

_PASCAL = (
    "background aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse "
    "motorbike person pottedplant sheep sofa train tvmonitor"
)


class YoloSet(NamedTuple):
    names: Mapping[int, str] = {}
    has_poses: bool = False  # only data.yaml can tell a box with key points from a polygon


def for_yolo(folder: Path, problems: Problems) -> YoloSet:
    if file := _nearest(folder, _FILES):
        with problems.reading(file, _PART):
            return YoloSet(_read_names(file), b"kpt_shape" in read_bytes(file))
    return YoloSet()


def for_masks(folder: Path, problems: Problems) -> dict[int, str]:
    if folder.name.lower() == "segmentationobject":
        return {}  # its indices count objects, not classes
    names: dict[int, str] = {}
    if file := _nearest(folder, _MASK_FILES):
        with problems.reading(file, _PART):
            names = _read_names(file)
    is_pascal = folder.name == "SegmentationClass" and folder.parent.name.startswith("VOC20")
    return names or (dict(enumerate(_PASCAL.split())) if is_pascal else {})


def _nearest(folder: Path, names: tuple[str, ...]) -> Path | None:
    files = (place / name for place in [folder, *folder.parents][:_LEVELS_UP] for name in names)
    return next((file for file in files if file.is_file()), None)


def _read_names(file: Path) -> dict[int, str]:
    return _from_yaml(file) if file.suffix[1] == "y" else _from_lines(file)


def _from_yaml(file: Path) -> dict[int, str]:
    try:
        names = yaml.safe_load(read_text(file))["names"]
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).split())[:200]
        raise BadFile(file, f"is not valid YAML ({cause}). Correct it.") from None
    pairs = dict(enumerate(names)) if isinstance(names, list) else names
    if any(isinstance(name, list | dict) for name in pairs.values()):
        raise ValueError("each name must be plain text")
    return {int(index): str(name) for index, name in pairs.items()}


def _from_lines(file: Path) -> dict[int, str]:
    """A name a line. CVAT's labelmap.txt adds each class's colour: `frog:128,0,0::`."""
    lines = [line.strip() for line in read_text(file).splitlines()]
    names: dict[int, str] = {}
    for index, line in enumerate(line for line in lines if line and line[0] != "#"):
        name, *rest = line.split(":") if file.name == "labelmap.txt" else [line]
        names[index] = name
        if rest:
            names.setdefault(int.from_bytes(bytes(map(int, rest[0].split(",")))), name)
    return names
