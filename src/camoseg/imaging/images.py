"""The one image reader."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from camoseg.imaging.orientation import upright, upright_size
from camoseg.imaging.scaling import DEFAULT_SCALING, Scaling, ValueRange, measure
from camoseg.imaging.stacks import PageStream, source_file
from camoseg.imaging.truncation import allow_missing_end
from camoseg.storage.limits import MAX_PIXELS
from camoseg.storage.problems import BadFile, DamagedFile

HEIC_SUFFIXES = frozenset({".heic", ".heif", ".hif"})
IMAGE_SUFFIXES = HEIC_SUFFIXES | frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".bmp", ".tif", ".tiff", ".gif"}
)
THUMBNAIL_SIDE = 16

_DECODERS = ("JPEG", "PNG", "WEBP", "AVIF", "BMP", "TIFF", "GIF")
_TOO_LARGE = f"is over the limit of {MAX_PIXELS:,} pixels. Scale it down or cut it into parts."


@dataclass(frozen=True, slots=True)
class ImageFile:
    """An image on disk. Only `inspect_image` fills in the digest, thumbnail and value range."""

    path: Path  # of a file, or of a page in a TIFF stack
    size_hw: tuple[int, int]  # upright
    orientation: int  # EXIF, 1-8
    digest: str = ""
    thumbnail: bytes = b""  # THUMBNAIL_SIDE squared grey pixels, for finding near-duplicates
    value_range: ValueRange | None = None  # None for an 8-bit image
    scaling: Scaling = DEFAULT_SCALING

    @property
    def pixels_key(self) -> str:
        """Text that differs whenever the 8-bit pixels do: by content, or by their scaling."""
        if self.value_range is None or self.scaling.rule == "bits":
            return self.digest
        return f"{self.digest} {self.scaling.window(self.value_range)}"


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Open an image lazily. Any failure to decode it inside the block becomes a `BadFile`.

    A TIFF stack opens at the page that `path` names, or else at its first page.
    """
    file = source_file(path)
    try:
        with ExitStack() as opened:
            image = opened.enter_context(_open(file))
            if image.format == "TIFF" and image.is_animated:  # type: ignore[attr-defined]
                page = opened.enter_context(PageStream(file, 0 if file == path else int(path.stem)))
                image = opened.enter_context(Image.open(page, formats=["TIFF"]))
            elif image.format in ("JPEG", "MPO"):
                allow_missing_end(image, file)
            if image.width * image.height > MAX_PIXELS:
                raise BadFile(path, _TOO_LARGE)
            yield image
    except Image.DecompressionBombError:
        raise BadFile(path, _TOO_LARGE) from None
    except FileNotFoundError:
        raise BadFile(path, "does not exist. Check the path.") from None
    except UnidentifiedImageError:
        raise DamagedFile(path, "is not a readable image. Save it as JPEG or PNG.") from None
    except (OSError, SyntaxError, ValueError, EOFError, IndexError, RuntimeError) as error:
        cause = str(error).strip()
        raise DamagedFile(
            path, f"cannot be decoded ({cause}). Copy it again or remove it."
        ) from None


def _open(file: Path) -> Image.Image:
    try:
        return Image.open(file, formats=_DECODERS)
    except UnidentifiedImageError:
        import pi_heif  # used directly, since registering it would change the host's Pillow

        if not pi_heif.is_supported(file):
            raise
        image: Image.Image = pi_heif.HeifImageFile(file)
        return image


def read_image(
    path: Path, at_least: int | None = None, scaling: Scaling = DEFAULT_SCALING
) -> Image.Image:
    """The picture as a viewer shows it: upright 8-bit RGB.

    With `at_least`, a large JPEG is decoded at a reduced size, with sides at least that long.
    """
    with open_image(path) as image:
        if at_least:
            image.draft("RGB", (at_least, at_least))
        return as_picture(image, scaling)


def as_picture(image: Image.Image, scaling: Scaling = DEFAULT_SCALING) -> Image.Image:
    """Any Pillow image as upright 8-bit RGB, with transparent parts white."""
    return _picture(image, deep_pixels(image), scaling)


def _picture(image: Image.Image, deep: NDArray[Any] | None, scaling: Scaling) -> Image.Image:
    orientation = turn_needed(image)
    picture = image if deep is None else Image.fromarray(scaling.to_8_bits(deep))
    picture.load()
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
    """Decode an image, at a reduced size if possible, to check it and fill in every field."""
    with open_image(path) as image:
        described = _described(path, image)
        image.draft("RGB", (THUMBNAIL_SIDE * 2,) * 2)
        deep = deep_pixels(image)
        grey = _picture(image, deep, DEFAULT_SCALING).convert("L")
        if source_file(path) == path:
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256")
        else:
            digest = hashlib.sha256(f"{image.mode} {image.size}".encode())
            digest.update((image if deep is None else deep).tobytes())
    return replace(
        described,
        digest=digest.hexdigest()[:32],
        thumbnail=grey.resize((THUMBNAIL_SIDE,) * 2, Image.Resampling.BOX).tobytes(),
        value_range=None if deep is None else measure(deep)[0],
    )


def _described(path: Path, image: Image.Image) -> ImageFile:
    size_hw = upright_size((image.height, image.width), turn_needed(image))
    return ImageFile(path, size_hw, _orientation(image))


def turn_needed(image: Image.Image) -> int:
    """The EXIF orientation still to apply. The TIFF and HEIC decoders apply it themselves."""
    return 1 if image.format in ("TIFF", "HEIF") else _orientation(image)


def exif_of(image: Image.Image) -> Image.Exif:
    # PNG's own getexif decodes every pixel to find a tag after them, which viewers ignore.
    return Image.Image.getexif(image) if image.format == "PNG" else image.getexif()


def _orientation(image: Image.Image) -> int:
    value = exif_of(image).get(ExifTags.Base.Orientation)
    return value if isinstance(value, int) and 1 <= value <= 8 else 1


def deep_pixels(image: Image.Image) -> NDArray[Any] | None:
    """The values of an image with more than 8 bits a channel, or None for any other."""
    if image.mode.startswith("I") or image.mode == "F":
        return np.asarray(image)
    tiles = getattr(image, "tile", None)
    if not tiles or not _raw_mode(tiles[0]).startswith("RGB;16") or image.format == "BMP":
        return None
    # Pillow keeps only the high byte of 16-bit colour, which leaves 12-bit data black. Decoding
    # with the byte order swapped gives the low byte. `image` stays unloaded, to read alike again.
    source = image.filename or image.fp  # type: ignore[attr-defined]
    halves = []
    for wanted in (tiles, map(_other_byte, tiles)):
        with Image.open(source) as copy:
            copy.seek(image.tell())
            copy.tile = list(wanted)
            halves.append(np.asarray(copy, np.uint16))
    return np.asarray(halves[0] << 8 | halves[1])


def _raw_mode(tile: Any) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) else tile.args)


def _other_byte(tile: Any) -> Any:
    mode = "RGB;16L" if _raw_mode(tile).endswith("B") else "RGB;16B"
    return tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode)
