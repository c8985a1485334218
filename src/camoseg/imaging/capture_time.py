"""When a photo was taken."""

import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from PIL import ExifTags

from camoseg.imaging.images import exif_of, open_image
from camoseg.storage.problems import BadFile

_TAG = ExifTags.Base
# EXIF's plain DateTime is left out, because editors set it to the time of saving.
_TIME_TAGS = (
    (_TAG.DateTimeOriginal, _TAG.SubsecTimeOriginal, _TAG.OffsetTimeOriginal),
    (_TAG.DateTimeDigitized, _TAG.SubsecTimeDigitized, _TAG.OffsetTimeDigitized),
)


def capture_time(path: Path) -> datetime | None:
    """The time on the camera's clock, with its zone if the file has that. None if unknown."""
    try:
        with open_image(path) as image:
            exif = exif_of(image)
            tags = dict(exif) | exif.get_ifd(ExifTags.IFD.Exif)
    except BadFile:
        return None
    for keys in _TIME_TAGS:
        time, fraction, zone = (str(tags.get(key, "")).strip(" \0") for key in keys)
        time = re.sub(r"^(\d{4})[:/](\d\d)[:/]", r"\1-\2-", time)
        time += f".{fraction}" if fraction.isdigit() else ""
        time += zone if re.fullmatch(r"[-+]\d\d:\d\d", zone) else ""
        with suppress(ValueError):  # a camera whose clock was never set writes zeros or blanks
            return datetime.fromisoformat(time)
    return None
