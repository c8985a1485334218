"""Masks whose values or palette do not plainly say which part is the object."""

import numpy as np
import pytest
from made import coco, messages, photos, rectangle, samples, save
from PIL import Image, ImageFilter

import camoseg
from camoseg.labels.masks import IGNORE, OBJECT, read_mask_file
from camoseg.labels.probabilities import read_probabilities

FROG, DAB, SLIVER = rectangle(20, 10, 50, 35), rectangle(2, 2, 6, 6), rectangle(0, 0, 1, 48)
CYAN, PINK = (0, 215, 255), (255, 0, 204)
LABELMAP = "# label:color_rgb:parts:actions\nBackground:0,215,255::\nBone:255,0,204::\n"


def grey(*layers, ground=0):
    values = np.full(FROG.shape, ground, np.uint8)
    for where, value in layers:
        values[where] = value
    return values


def coloured(sliver=False):
    colours = np.where(FROG[..., None], PINK, CYAN).astype(np.uint8)
    colours[SLIVER & sliver] = 0
    return colours


def save_inverted(path, stored):
    """As ImageJ saves a mask with an inverting lookup table."""
    if path.suffix == ".tif":  # Pillow inverts the values as it writes this kind of TIFF
        return save(path, ~stored, tiffinfo={262: 0})
    image = Image.fromarray(stored.astype(np.uint8) * 255)
    image.putpalette([level for level in range(255, -1, -1) for _ in "rgb"])
    return save(path, image)


@pytest.fixture
def images(tmp_path):
    save(tmp_path / "found/a.png", FROG)
    return photos(tmp_path / "images", "a.jpg")


def assert_is_the_frog(images, labels, classes=None):
    assert np.array_equal(samples(images, labels, classes=classes)["a"].mask(), FROG)
    scores = camoseg.evaluate(images.parent / "found", labels, classes=classes)
    assert scores.as_dict()["iou"] == 1


def assert_asks(images, labels, answer):
    assert "--classes" in messages(images, labels)[0]
    with pytest.raises(camoseg.CamosegError, match="--classes"):
        camoseg.evaluate(images.parent / "found", labels)
    assert_is_the_frog(images, labels, answer)


@pytest.mark.parametrize("level", [10, 40, 63])
@pytest.mark.parametrize("mode", ["L", "RGB", "P"])
def test_a_dark_dab_is_not_the_object(images, tmp_path, level, mode):
    mask = Image.fromarray(grey((FROG, 255), (DAB, level))).convert(mode)
    assert_is_the_frog(images, save(tmp_path / "masks/a.png", mask))


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_an_inverting_lookup_table_is_read_by_its_stored_values(images, tmp_path, name):
    mask = save_inverted(tmp_path / "masks" / name, FROG)
    assert_is_the_frog(images, mask)
    assert_is_the_frog(images, mask, "black")
    assert np.array_equal(read_probabilities(mask)[0] > 127, FROG)
    assert_asks(images, save_inverted(mask, ~FROG), "white")


def test_black_on_white_with_white_as_index_0_gets_a_question(images, tmp_path):
    mask = Image.fromarray(grey((FROG, 1)))
    mask.putpalette([255, 255, 255, 0, 0, 0])
    assert_asks(images, save(tmp_path / "masks/a.png", mask), "black")


@pytest.mark.parametrize("sliver", [False, True])
def test_a_class_called_background_is_the_background(images, tmp_path, sliver):
    save(tmp_path / "voc/labelmap.txt", LABELMAP + "background:0,0,0::\n")
    save(tmp_path / "voc/SegmentationClass/a.png", coloured(sliver))
    assert_is_the_frog(images, tmp_path / "voc")
    assert_is_the_frog(images, tmp_path / "voc", "Bone")


@pytest.mark.parametrize("order", [1, -1])
def test_a_backdrop_polygon_lies_behind_the_objects(images, tmp_path, order):
    bone = {"segmentation": [[20, 10, 50, 10, 50, 35, 20, 35]]}
    backdrop = {"segmentation": [[1, 0, 64, 0, 64, 48, 1, 48]], "category_id": 2}
    document = coco({"a.jpg": [backdrop, bone][::order]})
    document["categories"][1]["name"] = "Background"
    assert_is_the_frog(images, save(tmp_path / "a.json", document))


UNCLEAR = {
    "1 and 2": (grey((FROG, 2), ground=1), "2"),
    "2 and 1": (grey((FROG, 1), ground=2), "1"),
    "1 and 255": (grey((FROG, 255), ground=1), "255"),
    "255 and 1": (grey((FROG, 1), ground=255), "1"),
    "two greys": (grey((FROG, 200), ground=50), "200"),
    "a speck of id 1": (grey((FROG, 255), (DAB, 1)), "255"),
    "a sliver of zero": (grey((FROG, 2), (SLIVER, 0), ground=1), "2"),
    "a sliver of black": (coloured(sliver=True), "#ff00cc"),
}


@pytest.mark.parametrize("name", UNCLEAR)
def test_an_unclear_mask_gets_a_question_that_classes_answers(images, tmp_path, name):
    values, answer = UNCLEAR[name]
    mask = save(tmp_path / "masks/a.png", values)
    assert answer in messages(images, mask)[0]
    assert_asks(images, mask, answer)


def test_named_classes_without_a_background_get_a_question(images, tmp_path):
    save(tmp_path / "voc/labelmap.txt", LABELMAP.replace("Background", "Sand"))
    save(tmp_path / "voc/SegmentationClass/a.png", coloured())
    assert_asks(images, tmp_path / "voc", "Bone")


def test_a_soft_mask_without_black_gets_a_question(images, tmp_path):
    soft = Image.fromarray(grey((FROG, 255), ground=150)).filter(ImageFilter.GaussianBlur(0.5))
    assert_asks(images, save(tmp_path / "masks/a.png", soft), "light")


@pytest.mark.parametrize("count", [2, 63, 254, 255, 300])
@pytest.mark.parametrize("gap", [0, 2])
def test_instance_ids_are_all_objects(tmp_path, count, gap):
    ids = np.arange(1, count + 1).repeat(6)[None].repeat(6, axis=0)
    ids = np.pad(ids, 1 if count == 2 else gap).astype(np.uint8 if count < 256 else np.uint16)
    assert np.array_equal(read_mask_file(save(tmp_path / "a.png", ids)).mask, ids > 0)


@pytest.mark.parametrize(
    ("found", "void", "level"),
    [
        (rectangle(20, 20, 24, 24), rectangle(15, 15, 29, 29), 15),  # a tiny object's border
        (rectangle(20, 20, 40, 40), rectangle(18, 18, 42, 42), 40),
        (rectangle(5, 5, 15, 15), rectangle(30, 5, 60, 40), 1),  # an area apart from any object
    ],
)
def test_255_beside_small_ids_is_still_ignored(tmp_path, found, void, level):
    mask = read_mask_file(save(tmp_path / "a.png", grey((void, 255), (found, level)))).mask
    assert np.array_equal(mask, grey((void, IGNORE), (found, OBJECT)))


def test_a_value_named_ignore_is_ignored(tmp_path):
    path = save(tmp_path / "a.png", grey((FROG, 1), (DAB, 2)))
    mask = read_mask_file(path, {1: "frog", 2: "__ignore__"}, frozenset({"frog"})).mask
    assert np.array_equal(mask, grey((FROG, OBJECT), (DAB, IGNORE)))
