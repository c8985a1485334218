"""Pair the files that an annotation tool renamed with their originals.

For `pond (3).jpg`, Label Studio writes `1a2b3c4d-pond_3.jpg`, and Roboflow writes
`pond-3-_jpg.rf.HASH.jpg`. Both lose characters, so a name cannot be restored. Instead, the
original's name is put through the same changes, and the results are compared.
"""

import re
from pathlib import Path
from urllib.parse import unquote

from camoseg.storage.paths import fold

Key = tuple[str, str]
"""A tool, and a stem with only the characters that the tool keeps."""

_ROBOFLOW = re.compile(r"(.+?)(?:_(?:jpe?g|png|bmp|webp|tiff?|heic|avif))?\.rf\.[0-9a-z]{16,}")
_DOWNLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}__")  # on the images in Label Studio's exports
_UPLOAD_PREFIX = re.compile(r"^(?!(?:19|20)\d\d[01]\d[0-3]\d)[0-9a-f]{8}-")  # a date is no prefix


def keys_as_original(stem: str) -> list[Key]:
    """What each tool would make of a file with this stem."""
    return [_label_studio_key(fold(stem)), _roboflow_key(fold(stem))]


def key_as_renamed(stem: str) -> Key | None:
    """The key of the file's original, or None if the stem shows no sign of renaming."""
    stem = fold(stem)
    if match := _ROBOFLOW.fullmatch(stem):
        return _roboflow_key(match[1])
    # Files in Label Studio's storages are named by their URLs: ?d=pics%5Cpond%203
    name = re.split(r"[/\\]|\?d=", fold(unquote(_DOWNLOAD_PREFIX.sub("", stem))))[-1]
    name = _UPLOAD_PREFIX.sub("", name)
    return None if name == stem else _label_studio_key(name)


def augmented_from(image: Path) -> tuple[Path, str] | None:
    """What Roboflow's augmented copies of one photo share: their folder and its name."""
    match = _ROBOFLOW.fullmatch(fold(image.stem))
    return (image.parent, match[1]) if match else None


def _label_studio_key(stem: str) -> Key:
    """Django, which stores the uploads, turns spaces into underscores and drops punctuation."""
    return "Label Studio", re.sub(r"[^-\w.]", "", stem.strip().replace(" ", "_"))


def _roboflow_key(stem: str) -> Key:
    return "Roboflow", re.sub(r"[\W_]+", "-", stem).strip("-")
