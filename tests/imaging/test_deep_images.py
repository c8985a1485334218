from dataclasses import replace

import numpy as np
import pytest
from made import rectangle, save
from PIL import Image

from camoseg.imaging.images import as_picture, inspect_image, read_image
from camoseg.imaging.scaling import Scaling, measure
from camoseg.imaging.views import View

ANIMAL = rectangle(20, 15, 40, 30)
NOISE = np.random.default_rng(0).uniform(0, 0.1, ANIMAL.shape)
SCENE = NOISE + 0.9 * ANIMAL  # from 0 to 1


def grey(path, **options):
    return np.asarray(read_image(path, **options), float)[..., 0]


@pytest.mark.parametrize(
    ("dtype", "low", "span"),
    [
        ("uint16", 51_200, 900),
        ("uint16", 1000, 900),
        ("int32", -20_000, 510),
        ("float32", 285, 25),
        ("float32", -12, 40),
        ("float32", 0.5, 0.001),
    ],
)
def test_a_narrow_band_is_stretched(tmp_path, dtype, low, span):
    path = save(tmp_path / "a.tif", (low + span * SCENE).astype(dtype))
    assert np.abs(grey(path) - 255 * SCENE).max() < 2
    with Image.open(path) as image:
        assert np.array_equal(as_picture(image), read_image(path))


@pytest.mark.parametrize(
    ("dtype", "no_data"),
    [
        ("uint16", 0),
        ("uint16", 65_535),
        ("int32", -32_768),
        ("float32", -9999),
        ("float32", np.nan),
        ("float32", np.inf),
        ("float32", -3.4e38),
    ],
)
def test_no_data_values_are_black_and_do_not_count(tmp_path, dtype, no_data):
    values = (7000 + 900 * SCENE).astype(dtype)
    values[:, 45:] = no_data
    shown = grey(save(tmp_path / "a.tif", values))
    assert np.abs(shown - 255 * SCENE)[:, :45].max() < 2
    assert not shown[:, 45:].any()


def test_hot_and_dead_pixels_do_not_count_but_a_tiny_animal_does():
    values = np.random.default_rng(0).integers(30_000, 30_100, (600, 800), np.uint16)
    values[100:104, 100:104] += 800
    values[5, 5], values[300:302, 7:9], values[9, 9] = 60_000, 50_000, 17
    used, _ = measure(values)
    assert used.low == 30_000
    assert 30_800 < used.high < 30_900


@pytest.mark.parametrize("value", [0, 300.5, np.nan])
def test_a_frame_of_one_value_stays_flat(tmp_path, value):
    assert np.ptp(grey(save(tmp_path / "a.tif", np.full((2, 9), value, np.float32)))) == 0


@pytest.mark.parametrize("contrast", [900, -900])
def test_a_blank_frame_looks_like_the_background_of_the_training_images(contrast):
    scene = (30_000 + contrast * SCENE).astype(np.uint16)
    scaling = Scaling.fitted([measure(scene)[0]])
    assert np.array_equal(scaling.to_8_bits(scene), Scaling().to_8_bits(scene))
    blank = scaling.to_8_bits((33_000 + contrast * NOISE).astype(np.uint16))
    assert np.abs(blank.astype(int) - scaling.to_8_bits(scene))[~ANIMAL].max() < 4
    in_other_units = (20 + SCENE).astype(np.float32)
    assert np.ptp(scaling.to_8_bits(in_other_units)) == 255


def test_the_cache_key_changes_with_the_scaling_of_deep_images_only(tmp_path):
    def keys(values):
        image = inspect_image(save(tmp_path / "a.png", values))
        rules = Scaling(), Scaling("bits"), Scaling(least_span=5000)
        return {View(replace(image, scaling=rule), (8, 8)).key for rule in rules}

    assert len(keys((30_000 + 900 * SCENE).astype(np.uint16))) == 3
    assert len(keys((255 * SCENE).astype(np.uint8))) == 1
