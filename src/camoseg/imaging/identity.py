"""Tell the photo that a label was drawn on from another photo of the same name."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from camoseg.imaging.images import ImageFile

_RESAVED_LEVELS = 3  # of grey: the most that compressing a photo again changes its thumbnail


def is_same_photo(image: ImageFile, other: ImageFile) -> bool:
    """Whether two files show the same picture, even if one has been tagged or saved again."""
    if image.digest == other.digest or image.size_hw != other.size_hw:
        return image.digest == other.digest
    first, second = (np.frombuffer(one.thumbnail, np.uint8).astype(int) for one in (image, other))
    return bool(np.abs(first - second).max() <= _RESAVED_LEVELS)


def identity_of(image: ImageFile) -> dict[str, str]:
    """What a label stores of its photo, besides the size, for `is_same_photo`."""
    return {"digest": image.digest, "thumbnail": base64.b64encode(image.thumbnail).decode()}


def identified(path: Path, size_hw: tuple[int, int], identity: Mapping[str, Any]) -> ImageFile:
    return ImageFile(path, size_hw, 1, identity["digest"], base64.b64decode(identity["thumbnail"]))
