import numpy as np
import pytest
from made import photo, rectangle, save
from PIL import Image, ImageFilter

from camoseg import CamosegError
from camoseg.imaging.scenes import scene
from camoseg.labels.masks import IGNORE, OBJECT, is_edited, read_mask_file, write_mask
from camoseg.labels.probabilities import read_probabilities

PIXELS, MASK = photo(size_hw=(96, 128))
ONES = MASK.astype(np.uint8)
WHITE = Image.fromarray(ONES * 255)
LEFT = np.arange(128) < np.nonzero(MASK)[1].mean()


def palette(indices):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0] + [0, 0, 128] * 252 + [224, 224, 192])
    return image


def painted(left, right, ground=(0, 0, 0)):
    return np.where(MASK[..., None], np.where(LEFT[:, None], left, right), ground).astype(np.uint8)


HARD = {
    "0-1.png": ONES,
    "0-255.png": WHITE,
    "1-bit.png": WHITE.convert("1"),
    "rgb.png": WHITE.convert("RGB"),
    "rgb-0-1.png": np.dstack([ONES] * 3),
    "opaque.png": WHITE.convert("RGBA"),
    "cut-out.png": np.dstack([PIXELS, ONES * 255]),
    "black-cut-out.png": np.dstack([0 * PIXELS, ONES * 255]),
    "16-bit-0-1.png": ONES.astype(np.uint16),
    "16-bit.tif": ONES.astype(np.uint16) * 65535,
    "float.tif": ONES.astype(np.float32),
    "palette.png": palette(ONES),
    "palette-255.png": palette(ONES * 255),
    "optimised.png": WHITE.quantize(2),
    "optimised-red.png": Image.fromarray(painted((255, 0, 0), (255, 0, 0))).quantize(2),
    "erased.png": np.dstack(
        [ONES * 255] * 3 + [~rectangle(0, 0, 5, 5, MASK.shape) * np.uint8(255)]
    ),
    "a.gif": WHITE,
    "ids.png": (ONES * np.where(LEFT, 3, 17)).astype(np.uint8),
    "colours.png": painted((128, 0, 0), (0, 0, 60)),
    "on-white.png": painted((255, 0, 0), (0, 128, 0), ground=(255, 255, 255)),
}
SOFT = {
    "ringing.jpg": WHITE,
    "ringing-rgb.jpg": WHITE.convert("RGB"),
    "soft.png": WHITE.filter(ImageFilter.GaussianBlur(0.7)),
    "lossy.webp": WHITE,
}
OTHER = {
    "greys.png": (ONES * np.where(LEFT, 85, 255)).astype(np.uint8),
    "16-bit-ids.png": (ONES * np.where(LEFT, 1, 1000)).astype(np.uint16),
}


@pytest.mark.parametrize("name", HARD | SOFT | OTHER)
def test_the_same_mask_however_it_is_saved(tmp_path, name):
    path = save(tmp_path / name, (HARD | SOFT | OTHER)[name], quality=60)
    assert np.array_equal(read_mask_file(path).mask, ONES)


@pytest.mark.parametrize("name", HARD | SOFT)
def test_the_same_mask_as_a_prediction(tmp_path, name):
    levels, _ = read_probabilities(save(tmp_path / name, (HARD | SOFT)[name], quality=60))
    assert np.array_equal(levels > 127, MASK)


def test_a_dark_colour_survives_jpeg_beside_a_bright_one(tmp_path):
    found = read_mask_file(save(tmp_path / "a.jpg", painted((128, 0, 0), (255, 255, 0)))).mask
    assert (found != MASK).sum() < 0.08 * MASK.sum()


@pytest.mark.parametrize("wrap", [palette, np.uint8])
def test_255_is_a_border_beside_another_index(tmp_path, wrap):
    indices = np.where(rectangle(10, 10, 30, 30), 1, rectangle(8, 8, 32, 32) * 255)
    mask = read_mask_file(save(tmp_path / "a.png", wrap(indices))).mask
    assert ((mask == OBJECT).sum(), (mask == IGNORE).sum()) == (400, 24 * 24 - 400)


def test_classes_pick_indices(tmp_path):
    path = save(tmp_path / "a.png", palette(ONES * np.where(LEFT, 1, 2)))
    found = read_mask_file(path, {1: "frog", 2: "leaf"}, frozenset({"frog"}))
    assert np.array_equal(found.mask, MASK & LEFT)
    assert found.classes == {"frog", "leaf"}


def test_the_marker_holds_until_a_pixel_changes(tmp_path):
    from PIL.PngImagePlugin import PngInfo

    write_mask(path := tmp_path / "a.png", MASK)
    assert read_mask_file(path).ours
    assert not is_edited(path)
    with Image.open(path) as image:
        info, edited = PngInfo(), image.copy()
        info.add_text(*next(iter(image.text.items())))  # as editors that keep metadata do
    edited.putpixel((0, 0), 255)
    edited.save(path, pnginfo=info)
    assert is_edited(path)


def test_a_later_releases_mask_is_refused_and_kept(tmp_path):
    from PIL.PngImagePlugin import PngInfo

    (info := PngInfo()).add_text("camoseg-mask", "2:digest")
    Image.fromarray(MASK).save(path := tmp_path / "a.png", pnginfo=info)
    with pytest.raises(CamosegError, match="Upgrade camoseg"):
        read_mask_file(path)
    assert is_edited(path)


def test_a_faint_map_is_not_taken_for_a_mask(tmp_path):
    faint = np.asarray(WHITE.filter(ImageFilter.GaussianBlur(6))) // 20
    assert np.array_equal(read_probabilities(save(tmp_path / "a.png", faint))[0], faint)


@pytest.mark.parametrize(("keep", "kept"), [("1", False), ("2", True), ("frog", True)])
def test_a_lone_id_is_a_class_only_when_ids_are_asked_for(tmp_path, keep, kept):
    path = save(tmp_path / "a.png", ONES * 2)
    assert read_mask_file(path, keep=frozenset({keep})).mask.any() == kept


def test_a_photograph_is_not_taken_for_a_mask(tmp_path):
    with pytest.raises(CamosegError, match="looks like a photograph"):
        read_mask_file(save(tmp_path / "a.jpg", scene(0, 128)[0]))
