"""The one image reader."""

import hashlib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from camoseg.imaging.orientation import upright, upright_size
from camoseg.storage.limits import MAX_PIXELS
from camoseg.storage.problems import BadFile

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".bmp", ".tif", ".tiff", ".gif"}
)
THUMBNAIL_SIDE = 16

_DECODERS = ("JPEG", "PNG", "WEBP", "AVIF", "BMP", "TIFF", "GIF")
_TOO_LARGE = f"is over the limit of {MAX_PIXELS:,} pixels. Scale it down or cut it into parts."

# Pillow warns from 89 megapixels up; MAX_PIXELS takes that warning's place.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@dataclass(frozen=True, slots=True)
class ImageFile:
    """An image on disk. `inspect_image` fills in the last two fields."""

    path: Path
    size_hw: tuple[int, int]  # upright
    orientation: int  # EXIF, 1-8
    digest: str = ""
    thumbnail: bytes = b""  # THUMBNAIL_SIDE squared grey pixels, for finding near-duplicates


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Open an image lazily. Any failure to decode it inside the block becomes a `BadFile`."""
    try:
        with Image.open(path, formats=_DECODERS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise BadFile(path, _TOO_LARGE)
            yield image
    except Image.DecompressionBombError:
        raise BadFile(path, _TOO_LARGE) from None
    except FileNotFoundError:
        raise BadFile(path, "does not exist. Check the path.") from None
    except UnidentifiedImageError:
        raise BadFile(path, "is not a readable image. Save it as JPEG or PNG.") from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise BadFile(path, f"cannot be decoded ({error}). Copy it again or remove it.") from None


def read_image(path: Path, at_least: int | None = None) -> Image.Image:
    """The picture as a viewer shows it: upright 8-bit RGB.

    With `at_least`, a large JPEG is decoded at a reduced size whose sides are no shorter.
    """
    with open_image(path) as image:
        if at_least:
            image.draft("RGB", (at_least, at_least))
        return as_picture(image)


def as_picture(image: Image.Image) -> Image.Image:
    """Any Pillow image as upright 8-bit RGB, with transparent parts white."""
    orientation, deep = turn_needed(image), deep_pixels(image)
    image.load()
    picture = image if deep is None else Image.fromarray(_to_8_bits(deep))
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    if picture.mode != "RGB":
        picture = picture.convert("RGB")
    return upright(picture, orientation)


def describe_image(path: Path) -> ImageFile:
    """Size and orientation, from the header."""
    with open_image(path) as image:
        return _described(path, image)


def inspect_image(path: Path) -> ImageFile:
    """Decode an image as cheaply as proves it whole, and note what training needs of it."""
    with open_image(path) as image, path.open("rb") as file:
        described = _described(path, image)
        image.draft("RGB", (THUMBNAIL_SIDE * 2,) * 2)
        grey = as_picture(image).convert("L")
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:32]
    small = grey.resize((THUMBNAIL_SIDE,) * 2, Image.Resampling.BOX)
    return replace(described, digest=digest, thumbnail=small.tobytes())


def _described(path: Path, image: Image.Image) -> ImageFile:
    size_hw = upright_size((image.height, image.width), turn_needed(image))
    return ImageFile(path, size_hw, _orientation(image))


def turn_needed(image: Image.Image) -> int:
    """The orientation that is left for us to apply. Pillow turns a TIFF by itself."""
    return 1 if image.format == "TIFF" else _orientation(image)


def _orientation(image: Image.Image) -> int:
    # PNG's own getexif decodes every pixel in search of a late tag, which viewers do not honour.
    exif = Image.Image.getexif(image) if image.format == "PNG" else image.getexif()
    value = exif.get(ExifTags.Base.Orientation)
    return value if isinstance(value, int) and 1 <= value <= 8 else 1


def deep_pixels(image: Image.Image) -> NDArray[Any] | None:
    """The values of an image with more than 8 bits a channel, or None for any other."""
    if image.mode.startswith("I") or image.mode == "F":
        return np.asarray(image)
    tiles = getattr(image, "tile", None)
    if not tiles or not _raw_mode(tiles[0]).startswith("RGB;16") or image.format == "BMP":
        return None
    # Pillow keeps only the high byte of 16-bit colour, which leaves 12-bit data black. Decoding
    # again with the byte order swapped gives the low byte.
    with Image.open(image.filename) as again:  # type: ignore[attr-defined]
        again.tile = [_other_byte(tile) for tile in again.tile]
        return np.asarray(np.asarray(image, np.uint16) << 8 | np.asarray(again))


def _raw_mode(tile: Any) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) else tile.args)


def _other_byte(tile: Any) -> Any:
    mode = "RGB;16L" if _raw_mode(tile).endswith("B") else "RGB;16B"
    return tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode)


def _to_8_bits(pixels: NDArray[Any]) -> NDArray[np.uint8]:
    """White is the top of the fewest bits that hold the brightest pixel: 4095 for 12-bit data."""
    values = np.nan_to_num(pixels.astype(np.float32), copy=False, posinf=0, neginf=0)
    values -= min(values.min(), 0)
    peak = float(values.max())
    is_unit = pixels.dtype.kind == "f" and peak <= 1
    values *= 255 / (1 if is_unit else 2 ** max(int(peak).bit_length(), 8) - 1)
    return values.round().clip(0, 255).astype(np.uint8)
