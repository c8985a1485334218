"""How mask files are named after their photos, and which files beside photos are masks."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from camoseg.imaging.images import open_image
from camoseg.labels.layout import image_names
from camoseg.storage.paths import fold
from camoseg.storage.problems import BadFile

BRUSH_FILE = re.compile(
    r"task-(?P<task>\d+)-annotation-(?P<annotation>\d+)-by-[^-]*-[^-]+-(?P<label>.*)-\d+\.png"
)
"""Label Studio's "Brush labels to PNG", which writes a file for each region."""

_GAP = "-_. "
_CLEAR_WORDS = r"(?:cp_)?masks?|gt|seg|segm|segmentation|ground[-_ ]?truth|lbl"
_OTHER_WORDS = (
    r"labels?|lab|labelids|labell?ed|annot?|annotations?|annotated|truth|target|matte|alpha|bin"
    r"|binary|roi|m|instances?|inst|manual|segmented|fg|foreground"
)
_MASK_WORD = re.compile(
    rf"(?<![^{_GAP}])(?:(?P<clear>{_CLEAR_WORDS})|{_OTHER_WORDS})(?![^{_GAP}\d])|masks?$"
)
_PHOTO_WORD = r"img|image|photo|raw|rgb|sat|orig|original|input"
_PHOTO_AFFIX = re.compile(rf"[{_GAP}](?:{_PHOTO_WORD})$|^(?:{_PHOTO_WORD})[{_GAP}]?(?=\d)")
_LOSSY = (".jpg", ".jpeg", ".jpe", ".jfif", ".heic", ".heif")
_MOST_FLAT_VALUES = 16
_MOST_MASK_ROUGHNESS = 0.25
_ROWS_SAMPLED = 256


class MaskName(NamedTuple):
    """A folded stem, cut at its last word for "mask": frog_mask_2 is frog, mask and 2."""

    head: str
    word: str
    tail: str
    is_clear: bool  # the word is unlikely in a photo's name, which "label" is not
    rest: str  # the stem without the word

    @property
    def photo_stems(self) -> list[str]:
        """The stems that the photo may have, likeliest first."""
        has_part = self.is_clear and self.tail
        return [stem for stem in [self.head] * bool(has_part) + [self.rest] if stem]


def parse_mask_name(stem: str) -> MaskName | None:
    stem = fold(stem)
    if not (matches := list(_MASK_WORD.finditer(stem))):
        return None
    word = matches[-1]
    head, tail = stem[: word.start()].rstrip(_GAP), stem[word.end() :]
    rest = (head + tail).strip(_GAP)
    return MaskName(head, word[0], tail.strip(_GAP), bool(word["clear"]), rest)


def without_photo_word(stem: str) -> str:
    """000_img and image_7 have the masks 000_masks and mask_7."""
    return _PHOTO_AFFIX.sub("", fold(stem), count=1)


def masks_beside_images(folder: Path, names: Sequence[str]) -> dict[str, str]:
    """The masks among a folder's pictures, each with its photo's stem.

    frog_mask.png beside frog.jpg is a mask by its name. Where the name leaves doubt, as with
    frog.png or frog_label.jpg, the pixels decide.
    """
    names = image_names(names)  # a photo beside a video of its stem is no mask
    stems = {name: os.path.splitext(name)[0] for name in names}
    by_stem: dict[str, list[str]] = defaultdict(list)
    by_bare_stem: dict[str, list[str]] = defaultdict(list)
    for name, stem in stems.items():
        by_stem[fold(stem)].append(name)
        by_stem[fold(name)].append(name)  # frog.jpg may have frog.jpg.png
        by_bare_stem[without_photo_word(stem)].append(name)
    masks = {name: stems[name] for name in names if BRUSH_FILE.fullmatch(name)}
    orphans = {}
    for name, stem in stems.items():
        parsed, is_lossy = parse_mask_name(stem), name.lower().endswith(_LOSSY)
        is_clear = bool(parsed and parsed.is_clear and not parsed.tail and not is_lossy)
        keys = parsed.photo_stems if parsed else []
        if parsed and (labelled := re.fullmatch(rf"(.+)[{_GAP}][^\W\d_]+", parsed.head)):
            keys.append(labelled[1])  # frog_leaf_mask, with a class before the word
        if parsed and not parsed.rest:  # mask.png beside image.png
            keys += _PHOTO_WORD.split("|")
        twins = [] if is_lossy else by_stem[fold(stem)]
        named = [photo for key in keys for photo in by_stem[key] or by_bare_stem[key]]
        photo = next((other for other in named + twins if other != name), None)
        if photo and (is_clear or _looks_like_mask(folder / name, folder / photo)):
            masks[name] = stems[photo]
        elif is_clear:
            orphans[name] = stem
    # Where masks lie beside photos, a mask whose photo is gone is still no photo.
    return masks and masks | orphans


class _Texture(NamedTuple):
    roughness: float  # the fraction of pixels that differ from their left neighbour
    is_flat: bool  # a few values on black


_PHOTO_TEXTURE = _Texture(roughness=1, is_flat=False)


def is_flat(path: Path) -> bool:
    """Whether a picture has only a few values on black, as most masks do."""
    return _texture(path).is_flat


def _looks_like_mask(path: Path, photo: Path) -> bool:
    own = _texture(path)
    if own.is_flat:
        return photo.suffix.lower() in _LOSSY or not is_flat(photo)
    # A copy of a photo with a plain background is smooth too, but no smoother than the photo.
    return own.roughness < _MOST_MASK_ROUGHNESS and 3 * own.roughness < _texture(photo).roughness


def _texture(path: Path) -> _Texture:
    try:
        status = path.stat()
        return _cached_texture(path, status.st_mtime_ns, status.st_size)
    except (BadFile, OSError):
        return _PHOTO_TEXTURE  # the file is reported when it is read as an image


@lru_cache(maxsize=100_000)  # a folder is searched twice, for labels and for images
def _cached_texture(path: Path, _modified: int, size: int) -> _Texture:
    with open_image(path) as image:
        if image.format == "PNG" and size > image.width * image.height + 2_000:
            return _PHOTO_TEXTURE  # no mask compresses so badly
        is_lossy = image.format == "JPEG"
        rows = np.asarray(image.convert("L") if is_lossy else image)
    rows = np.atleast_3d(rows[:: max(len(rows) // _ROWS_SAMPLED, 1)])
    changes = (rows[:, 1:] != rows[:, :-1]).any(axis=2)
    if is_lossy:  # ringing adds values near black and white
        flat = np.mean((rows < 32) | (rows > 223)) > 0.98 and np.mean(rows % 255 == 0) > 0.6
    else:
        values = np.union1d(rows[:, 0], rows[:, 1:][changes])
        flat = len(values) <= _MOST_FLAT_VALUES and values[0] == 0
    return _Texture(np.count_nonzero(changes) / max(changes.size, 1), bool(flat))
