import io
import shutil
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from made import exif, photo, save
from PIL import Image, ImageFile, ImageOps

from camoseg.imaging.images import as_picture, inspect_image, read_image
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
    in_memory = Image.open(io.BytesIO(path.read_bytes()))
    for _ in range(2):
        assert np.array_equal(as_picture(in_memory), read_image(path))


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


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_may_lack_its_last_bytes_but_not_its_last_part(tmp_path, options):
    path = save(tmp_path / "a.jpg", photo(size_hw=(400, 600))[0], **options)
    content, whole = path.read_bytes(), np.asarray(read_image(path))
    for lost in (1, 2, 100):
        path.write_bytes(content[:-lost])
        assert inspect_image(path).size_hw == (400, 600)
        assert np.array_equal(np.asarray(read_image(path))[:300], whole[:300])
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(BadFile, match="truncated"):
        inspect_image(path)
    assert not ImageFile.LOAD_TRUNCATED_IMAGES


@pytest.mark.parametrize("name", ["IMG_1.HEIC", "renamed.jpg"])
def test_heic_is_turned_upright_once(tmp_path, name):
    """The file is 96x64 with a red top left corner, and says twice to turn it, as phones do."""
    path = Path(shutil.copy(Path(__file__).with_name("turned.heic"), tmp_path / name))
    red = np.asarray(read_image(path))[..., 0] > 128
    assert inspect_image(path).size_hw == red.shape == (96, 64)
    assert red[:30, 34:].all()
    assert red.mean() < 0.2
    assert "HEIF" not in Image.OPEN
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(BadFile, match="cannot be decoded"):
        inspect_image(path)


def test_importing_the_reader_leaves_the_warning_filters_alone():
    program = (
        "import warnings, numpy, rich; before = list(warnings.filters); "
        "import camoseg.imaging.images; assert warnings.filters == before"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
