"""What camoseg records about a mask that it writes, beyond the pixels.

The note is text inside the PNG. Most editors drop that text, so the folder's index has a copy.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from camoseg.labels.shapes import Runs, compressed_counts
from camoseg.storage.problems import BadFile

# The PNG text entry for each field. Its text is the format's version, a colon and the content.
_DIGEST, _IGNORED, _FAILED = "camoseg-mask", "camoseg-ignored", "camoseg-failed"


@dataclass(frozen=True, slots=True)
class MaskNote:
    digest: str = ""  # of the objects, if a model drew them
    ignored: str = ""  # height, width and COCO run lengths of the area to ignore, if there is one
    is_failed: bool = False  # the model drew nothing for an object that it was told of

    @classmethod
    def of(
        cls, drawn: NDArray[np.bool_] | None, ignored: NDArray[np.bool_], *, is_failed: bool
    ) -> "MaskNote":
        """`drawn` is what a model drew, or None for a copy of a person's mask."""
        height, width = ignored.shape
        runs = f"{height} {width} {compressed_counts(ignored)}" if ignored.any() else ""
        return cls("" if drawn is None else mask_digest(drawn), runs, is_failed)

    @classmethod
    def read(cls, path: Path, image: Image.Image) -> "MaskNote | None":
        """The note in an open file's header, if it has one."""
        keys = [key for key in (_DIGEST, _IGNORED, _FAILED) if key in image.info]
        texts = {key: marker_content(path, image.info[key]) for key in keys}
        note = cls(texts.get(_DIGEST, ""), texts.get(_IGNORED, ""), _FAILED in texts)
        return note if texts else None

    def as_png_text(self) -> PngInfo:
        info = PngInfo()
        texts = {_DIGEST: self.digest, _IGNORED: self.ignored, _FAILED: "yes" * self.is_failed}
        for key, text in texts.items():
            if text:
                info.add_text(key, f"1:{text}")
        return info

    def ignored_pixels(self) -> NDArray[np.bool_]:
        height, width, counts = self.ignored.split(" ")
        return Runs("", counts, (int(height), int(width)), "F").pixels()


def mask_digest(mask: NDArray[np.bool_]) -> str:
    return hashlib.sha256(str(mask.shape).encode() + np.packbits(mask).tobytes()).hexdigest()[:32]


def marker_content(path: Path, marker: str) -> str:
    """The content of one of our PNG text entries, after its version has been checked."""
    version, _, content = marker.partition(":")
    if version != "1":
        raise BadFile(path, f"has format {version}, and this camoseg reads 1. Upgrade camoseg.")
    return content
