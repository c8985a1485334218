import struct
import zlib

import numpy as np
import pytest
from made import exif, photo, save
from PIL import Image, ImageOps

from camoseg.imaging.images import inspect_image, read_image
from camoseg.imaging.orientation import upright_mask, upright_points
from camoseg.imaging.views import View
from camoseg.storage.problems import BadFile

PIXELS = photo()[0]
PICTURE = Image.fromarray(PIXELS)
GREY = np.asarray(PICTURE.convert("L"))
BRIGHT = np.maximum(GREY, np.eye(*GREY.shape, dtype=np.uint8) * 255)


def png(width, height, depth, colour_type, rows):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.webp", PICTURE, PIXELS),
        ("a.bmp", PICTURE, PIXELS),
        ("a.TIFF", PICTURE, PIXELS),
        ("cmyk.jpg", PICTURE.convert("CMYK"), PIXELS),
        ("palette.png", PICTURE.quantize(), PIXELS),
        ("rgba.png", PICTURE.convert("RGBA"), PIXELS),
        ("grey.png", GREY, GREY[..., None]),
        ("12-bit.png", BRIGHT.astype(np.uint16) * 16, BRIGHT[..., None]),
        ("12-bit.tif", BRIGHT.astype(np.uint16) * 16, BRIGHT[..., None]),
        ("16-bit.png", BRIGHT.astype(np.uint16) * 257, BRIGHT[..., None]),
        ("float.tif", GREY.astype(np.float32) / 255, GREY[..., None]),
    ],
)
def test_reads_the_picture_that_it_is(tmp_path, name, content, expected):
    picture = read_image(save(tmp_path / name, content, quality=100))
    assert picture.mode == "RGB"
    assert np.abs(np.asarray(picture, float) - expected).mean() < 4


@pytest.mark.parametrize("scale", [16, 257])
def test_16_bit_colour_is_neither_black_nor_clipped(tmp_path, scale):
    deep = (PIXELS.astype(np.uint16) * scale).astype(">u2")
    path = save(tmp_path / "a.png", png(64, 48, 16, 2, b"".join(b"\0" + r.tobytes() for r in deep)))
    assert np.abs(np.asarray(read_image(path), int) - PIXELS).max() <= 1


@pytest.mark.parametrize("ending", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_is_upright_as_in_a_viewer(tmp_path, orientation, ending):
    path = save(tmp_path / f"a.{ending}", PIXELS, exif=exif(orientation))
    with Image.open(path) as image:
        expected = np.asarray(ImageOps.exif_transpose(image))
    assert np.array_equal(read_image(path), expected)
    assert (
        inspect_image(path).size_hw
        == expected.shape[:2]
        == ((64, 48) if orientation > 4 else (48, 64))
    )


@pytest.mark.parametrize("orientation", range(1, 9))
def test_points_turn_with_masks(orientation):
    mask = np.zeros((5, 9), np.uint8)
    mask[1, 6] = 1
    ((x, y),) = upright_points(np.array([[6.5, 1.5]]), mask.shape, orientation)
    assert upright_mask(mask, orientation)[int(y), int(x)]


@pytest.mark.parametrize("ending", ["jpg", "png"])
def test_a_truncated_file_is_named(tmp_path, ending):
    path = save(tmp_path / f"cut.{ending}", photo(size_hw=(400, 600))[0])
    path.write_bytes(path.read_bytes()[:-3000])
    with pytest.raises(BadFile, match=r"cut\.\w+: cannot be decoded"):
        inspect_image(path)


@pytest.mark.parametrize("side", [13_300, 60_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    with pytest.raises(BadFile, match="limit of 175,000,000 pixels"):
        inspect_image(save(tmp_path / "a.png", png(side, side, 8, 0, b"")))


def test_100_megapixels_work(tmp_path):
    image = inspect_image(save(tmp_path / "a.jpg", Image.new("L", (12_000, 8_400), 90)))
    assert image.size_hw == (8_400, 12_000)
    assert View(image, (32, 32)).pixels().mean() == 90


def test_a_view_crops_then_mirrors(tmp_path):
    view = View(
        inspect_image(save(tmp_path / "a.png", PIXELS)), (20, 30), (10, 5, 40, 25), flip=True
    )
    assert np.array_equal(view.pixels(), PIXELS[5:25, 10:40][:, ::-1])
