"""TIFF stacks, whose pages are frames.

A page has a path of its own, as if the stack were a folder: `dive.tif/000002.png` is the third
page. `open_image` opens such a path, and outputs for the page are named after it.
"""

import re
import struct
from functools import lru_cache
from pathlib import Path, PurePath
from typing import NamedTuple, TypeVar

from PIL import ExifTags, Image
from PIL.TiffImagePlugin import ImageFileDirectory_v2

_AnyPath = TypeVar("_AnyPath", bound=PurePath)

_SUFFIXES = (".tif", ".tiff")
_BIG_TIFF = 43
_PREVIEW_OR_ALPHA, _OLD_PREVIEW = 0b101, 2  # in the tags NewSubfileType and SubfileType


class _Directory(NamedTuple):
    """The header of one image in a TIFF file."""

    offset: int
    width: int
    height: int
    is_auxiliary: bool


def page_path(stack: _AnyPath, page: int) -> _AnyPath:
    return stack / f"{page:06}.png"


def split_page(path: _AnyPath) -> tuple[_AnyPath, int | None]:
    """The stack and page number in a path like `page_path`'s, or else the path itself and None."""
    if path.parent.suffix.lower() in _SUFFIXES and re.fullmatch(r"[0-9]{6}", path.stem):
        return path.parent, int(path.stem)
    return path, None


def source_file(path: Path) -> Path:
    """The file that holds an image: its stack if the image is a page, and otherwise `path`."""
    stack, _ = split_page(path)
    return path if stack == path or stack.is_dir() else stack


def stack_pages(path: Path) -> list[Path]:
    """The paths of a stack's pages. Any other file has none, even if it is unreadable."""
    try:
        count = len(_layout(path)[1]) if path.suffix.lower() in _SUFFIXES else 0
    except (OSError, SyntaxError, ValueError, struct.error):
        return []  # `open_image` says what is wrong with the file
    return [page_path(path, page) for page in range(count)] if count > 1 else []


def seek_page(image: Image.Image, file: Path, page: int) -> None:
    """Move a newly opened TIFF to a page. Thumbnails and pyramid levels are not counted."""
    offsets, pages = _layout(file)
    if page >= len(pages):
        raise EOFError(f"the stack has only {len(pages)} pages")
    # Without the offsets Pillow parses every earlier page, so a whole stack takes quadratic time.
    image._frame_pos = list(offsets)  # type: ignore[attr-defined]
    image.seek(pages[page])


def _layout(file: Path) -> tuple[list[int], list[int]]:
    """The offset of each image in a TIFF file, and the indices of the images that are pages."""
    status = file.stat()
    return _cached_layout(file, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=256)
def _cached_layout(file: Path, *_version: int) -> tuple[list[int], list[int]]:
    images = _directories(file)
    main = [number for number, image in enumerate(images) if not image.is_auxiliary] or [0]
    pages = [number for number in main if not _is_reduced(images[number], images[main[0]])]
    return [image.offset for image in images], pages


def _directories(file: Path) -> list[_Directory]:
    found: dict[int, _Directory] = {}
    with file.open("rb") as stream:
        header = stream.read(16)
        tags = ImageFileDirectory_v2(header if header[2] == _BIG_TIFF else header[:8])
        while (offset := tags.next) and offset not in found:
            stream.seek(offset)
            tags.load(stream)
            is_auxiliary = (
                tags.get(ExifTags.Base.NewSubfileType, 0) & _PREVIEW_OR_ALPHA
                or tags.get(ExifTags.Base.SubfileType) == _OLD_PREVIEW
            )
            width = tags.get(ExifTags.Base.ImageWidth, 0)
            height = tags.get(ExifTags.Base.ImageLength, 0)
            found[offset] = _Directory(offset, width, height, bool(is_auxiliary))
    if not found:
        raise ValueError("the file holds no image")
    return list(found.values())


def _is_reduced(image: _Directory, full: _Directory) -> bool:
    """Whether an image is `full` at half its size or less. Some writers do not flag previews."""
    is_same_shape = abs(image.width * full.height - image.height * full.width) <= max(full[1:3])
    return is_same_shape and 0 < image.width <= (full.width + 1) // 2 < full.width
