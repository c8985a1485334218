"""Copies of images that a browser, and so an annotation editor, shows as camoseg reads them."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from camoseg.imaging.images import HEIC_SUFFIXES, deep_pixels, open_image, read_image
from camoseg.imaging.stacks import source_file
from camoseg.storage.outputs import replacing


def browsers_show(path: Path) -> bool:
    """Browsers show 12-bit data as nearly black, and few of them read TIFF or HEIC."""
    with open_image(path) as image:
        return image.format not in ("TIFF", "HEIF") and deep_pixels(image) is None


def need_converting(paths: Iterable[Path]) -> bool:
    """Whether any of the images is HEIC or a page of a stack, which no editor would open."""
    return any(p.suffix.lower() in HEIC_SUFFIXES or source_file(p) != p for p in paths)


def copy_for_editor(source: Path, copy: Path) -> Path:
    """Copy the file, or save it as PNG if browsers would not show it. Returns the new file."""
    if browsers_show(source):
        with replacing(copy, flush=False) as partial:
            shutil.copyfile(source, partial)
        return copy
    with replacing(copy := copy.with_suffix(".png"), flush=False) as partial:
        read_image(source).save(partial, "PNG", compress_level=1)
    return copy
