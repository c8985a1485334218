"""Read JPEG files that lack only their last bytes, as some trail cameras write them."""

import io
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_END_MARKER = b"\xff\xd9"
# Noise, with each of the eight restart markers in case the file ends just before a marker.
_FILLER = b"".join(bytes([*range(1, 255), 0xFF, 0xD0 + number]) for number in range(8))
_MOST_LOST = 0.02  # of the rows; the last row of 16-pixel blocks may always be lost
# The header of a progressive scan that brings one channel's finest detail to full precision.
_LAST_SCAN = re.compile(rb"\xff\xda\x00\x08\x01...\x3f[\x00\x10]", re.DOTALL)


def allow_missing_end(image: Image.Image, path: Path) -> None:
    """Let this one JPEG load without its last bytes. Pillow's own switch is process-wide."""
    stream = image.fp  # type: ignore[attr-defined]
    endings = [_END_MARKER]

    def read(size: int) -> bytes:
        if data := stream.read(size):
            return bytes(data)
        return endings.pop() if endings and _is_nearly_whole(path.read_bytes()) else b""

    image.load_read = read  # type: ignore[attr-defined]


def _is_nearly_whole(content: bytes) -> bool:
    with Image.open(io.BytesIO(content), formats=["JPEG"]) as image:
        if image.info.get("progressive"):
            return len(_LAST_SCAN.findall(content)) >= len(image.getbands())
    # The data ends in the first row that depends on which bytes come after it.
    plain, filled = _preview(content + _END_MARKER), _preview(content + _FILLER + _END_MARKER)
    changed = np.flatnonzero((plain != filled).reshape(len(plain), -1).any(axis=1))
    return not len(changed) or len(plain) - int(changed[0]) <= max(2, _MOST_LOST * len(plain))


def _preview(content: bytes) -> NDArray[np.uint8]:
    """The brightness of each 8x8 block."""
    with Image.open(io.BytesIO(content), formats=["JPEG"]) as image:
        image.draft("L", (1, 1))
        return np.asarray(image)
