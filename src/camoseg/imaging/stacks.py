"""TIFF stacks, whose pages are frames.

A page has a path of its own, as if the stack were a folder: `dive.tif/000002.png` is the third
page. `open_image` opens such a path, and outputs for the page are named after it.
"""

import io
import re
import struct
from functools import lru_cache
from pathlib import Path, PurePath
from typing import Literal, NamedTuple, TypeVar

from PIL import ExifTags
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
        count = len(_page_offsets(path)) if path.suffix.lower() in _SUFFIXES else 0
    except (OSError, SyntaxError, ValueError, struct.error):
        return []  # `open_image` says what is wrong with the file
    return [page_path(path, page) for page in range(count)] if count > 1 else []


class PageStream(io.BufferedReader):
    """A TIFF file whose header says that one of its pages comes first.

    Pillow's `seek` parses every earlier page, which would take quadratic time over a stack.
    """

    def __init__(self, file: Path, page: int) -> None:
        offsets = _page_offsets(file)
        super().__init__(io.FileIO(file))
        start = super().read(8)
        size = 8 if start[2] == _BIG_TIFF else 4
        order: Literal["little", "big"] = "little" if start.startswith(b"II") else "big"
        self._header = start[:size] + offsets[page].to_bytes(size, order)
        self.seek(0)

    def read(self, size: int | None = -1, /) -> bytes:
        header, data = self._header[self.tell() :], super().read(size)
        return header[: len(data)] + data[len(header) :] if header else data


def _page_offsets(file: Path) -> list[int]:
    """Where each page's header lies. Thumbnails and pyramid levels are not pages."""
    status = file.stat()
    return _cached_offsets(file, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=256)
def _cached_offsets(file: Path, *_version: int) -> list[int]:
    images = _directories(file)
    main = [image for image in images if not image.is_auxiliary] or images[:1]
    return [image.offset for image in main if not _is_reduced(image, main[0])]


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
