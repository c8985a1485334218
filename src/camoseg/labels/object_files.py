"""The files beside `masks/` that give each object's number and class.

masks/STEM.png              0 or 255. A person may edit it, and it then overrules the others
instances/STEM.png          16-bit: each pixel's object, from 1. Its text lists the class names
classes/STEM.png            with several classes: each pixel's class from 1, or 0 if unknown
classes/class_names.txt     "background", then the class names
"""

import json
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from camoseg.errors import CamosegError
from camoseg.imaging.colours import class_colour
from camoseg.imaging.images import open_image
from camoseg.labels.mask_notes import marker_content
from camoseg.labels.masks import Mask, is_edited, write_mask
from camoseg.labels.objects import Objects, of_values
from camoseg.labels.special_classes import BACKGROUND_CLASS, MOST_CLASSES
from camoseg.storage.outputs import replacing
from camoseg.storage.problems import BadFile

_NAMES_KEY = "camoseg-classes"  # its text is the format's version, a colon and a JSON list
_PIXELS_KEY = "camoseg-pixels"  # the version, a colon and a checksum, which shows up any edit
_MOST_OBJECTS = 2**16 - 1
_PALETTE = [0, 0, 0, *(value for n in range(MOST_CLASSES) for value in class_colour(n))]


def object_files(folder: Path, name: str) -> tuple[Path, Path]:
    """The paths of an image's object numbers and classes. `folder` is the parent of `masks`."""
    return folder / "instances" / f"{name}.png", folder / "classes" / f"{name}.png"


def write_object_files(
    folder: Path, name: str, objects: Objects, class_names: Sequence[str]
) -> None:
    """Write the files that go with `folder/masks/NAME.png`.

    `class_names` must be the same for all the images in the folder.
    """
    if len(objects) > _MOST_OBJECTS:
        raise BadFile(Path(name), f"has over {_MOST_OBJECTS:,} objects. Cut the image into parts.")
    if len(class_names) > MOST_CLASSES:
        raise CamosegError(f"There are over {MOST_CLASSES} classes. Merge some with --classes.")
    instances_file, classes_file = object_files(folder, name)
    if len(class_names) > 1:
        ids = {class_name: n for n, class_name in enumerate(class_names, 1)}
        by_object = np.array([0, *(ids.get(c or "", 0) for c in objects.classes)], np.uint8)
        picture = Image.fromarray(by_object[objects.numbers])
        picture.putpalette(_PALETTE)
        with replacing(classes_file) as partial:
            picture.save(partial, "PNG", pnginfo=_checked(picture), compress_level=3)
        _write_names(folder / "classes" / "class_names.txt", class_names)
    numbers = Image.fromarray(objects.numbers.astype(np.uint16))
    info = _checked(numbers)
    info.add_text(_NAMES_KEY, f"1:{json.dumps(list(class_names) if any(objects.classes) else [])}")
    with replacing(instances_file) as partial:
        numbers.save(partial, "PNG", pnginfo=info, compress_level=3)


def is_edited_object_file(path: Path) -> bool:
    """Whether the file holds anything but what `write_object_files` wrote, and so must be kept."""
    if not path.exists():
        return False
    try:
        with open_image(path) as image:
            return bool(image.info.get(_PIXELS_KEY) != _checksum(image))
    except BadFile:
        return path.stat().st_size > 0


def _checked(image: Image.Image) -> PngInfo:
    info = PngInfo()
    info.add_text(_PIXELS_KEY, _checksum(image))
    return info


def _checksum(image: Image.Image) -> str:
    return f"1:{zlib.crc32(image.tobytes()):08x}"


def refresh_label(
    folder: Path,
    name: str,
    mask: Mask,
    objects: Objects | None,
    class_names: Sequence[str],
    *,
    marked: bool,
    doubt: float,
) -> None:
    """Write `folder/masks/NAME.png` and its object files, unless the user has edited the mask."""
    path = folder / "masks" / f"{name}.png"
    if is_edited(path):
        return
    if objects is None:
        for stale in object_files(folder, name):
            stale.unlink(missing_ok=True)
    else:
        write_object_files(folder, name, objects, class_names)
    write_mask(path, mask, marked=marked, doubt=doubt)


def read_object_files(mask_file: Path) -> Objects | None:
    """The objects that camoseg wrote with a mask, if any. The mask may have changed since."""
    mask_file = mask_file.absolute()
    for masks in (folder for folder in mask_file.parents if folder.name == "masks"):
        name = mask_file.relative_to(masks).with_suffix("").as_posix()
        instances_file, classes_file = object_files(masks.parent, name)
        if instances_file.is_file():
            return _read(instances_file, classes_file)
    return None


def listed_classes(instances_file: Path, image: Image.Image) -> list[str] | None:
    """The class names in an open file of object numbers. None unless camoseg wrote the file."""
    text = image.info.get(_NAMES_KEY)
    return json.loads(marker_content(instances_file, text)) if text else None


def _read(instances_file: Path, classes_file: Path) -> Objects | None:
    with open_image(instances_file) as image:
        if (names := listed_classes(instances_file, image)) is None:
            return None
        numbers = np.asarray(image)
    if len(names) < 2 or not classes_file.is_file():
        return Objects.of_numbers(numbers, [names[0] if len(names) == 1 else None] * numbers.max())
    with open_image(classes_file) as image:
        ids = np.asarray(image)
    if ids.shape != numbers.shape or ids.max() > len(names):
        message = "no longer holds a class number for each pixel. Save it with its palette."
        raise BadFile(classes_file, message)
    values = np.where(numbers > 0, ids.astype(np.int32) + 1, 0)
    return of_values(values, dict(enumerate([None, *names], 1)), numbers)


def _write_names(path: Path, class_names: Sequence[str]) -> None:
    lines = (" ".join(name.splitlines()) + "\n" for name in (BACKGROUND_CLASS, *class_names))
    text = "".join(lines).encode("utf-8", "backslashreplace")
    if not path.is_file() or path.read_bytes() != text:
        with replacing(path) as partial:
            partial.write_bytes(text)
