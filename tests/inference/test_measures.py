"""The sizes and the picture of a prediction's objects."""

import numpy as np
import pytest
from made import photo, rectangle
from PIL import Image

import camoseg
from camoseg.imaging.colours import class_colour
from camoseg.imaging.diameters import feret_diameters
from camoseg.inference.prediction import Prediction
from camoseg.labels.objects import Objects


@pytest.mark.parametrize("degrees", [0, 17, 45, 90, 120])
def test_a_crack_measures_the_same_whichever_way_it_lies(degrees):
    y, x = np.mgrid[-200:200, -200:200] + 0.5
    turned = (x + 1j * y) * np.exp(1j * np.radians(degrees))
    crack = (np.abs(turned.real) < 150) & (np.abs(turned.imag) < 4)
    assert feret_diameters(crack) == pytest.approx((300, 8), abs=1.5)


def test_the_smallest_object_and_an_object_in_pieces():
    assert feret_diameters(np.ones((1, 1), bool)) == pytest.approx((2**0.5, 1))
    pieces = rectangle(0, 0, 9, 5) | rectangle(0, 35, 9, 40)
    assert feret_diameters(pieces) == pytest.approx((41, 9))


def test_touching_objects_are_measured_and_outlined_apart():
    numbers = np.zeros((200, 200), np.int32)
    numbers[100:130, 60:100], numbers[100:130, 100:140], numbers[100:130, 140:180] = 1, 2, 3
    objects = Objects(numbers, ("weed", "weed", "crop"))
    picture = Image.new("RGB", (200, 200), "grey")
    found = Prediction.from_objects(
        objects.mask.astype(np.float32), objects, ("crop", "weed"), 0, picture
    )
    assert (found.lengths, found.widths) == (pytest.approx([50] * 3), pytest.approx([30] * 3))
    shown = np.asarray(found.overlay())
    crop, weed = class_colour(0), class_colour(1)
    assert [tuple(shown[115, x]) for x in (99, 100, 139, 140)] == [weed, weed, weed, crop]
    assert tuple(shown[115, 80]) != weed
    assert (shown[:30, :50] != 128).any()  # the legend


def test_a_list_gives_a_list(run):
    segmenter, images = camoseg.load(run), [photo(1)[0], photo(2, (30, 40))[0]]
    found = segmenter.predict(images, min_area=5)
    for one, image in zip(found, images, strict=True):
        assert one.probs == pytest.approx(segmenter.predict(image).probs, abs=0.02)
    assert segmenter.predict([]) == []
