"""Stray paint in masks, very large ids, and faults in Roboflow's table of classes."""

import numpy as np
import pytest
from made import messages, photos, rectangle, samples, save

from camoseg.labels.mask_objects import read_mask_objects
from camoseg.labels.masks import OBJECT, read_mask_file

FROG, TOAD, DAB = rectangle(20, 10, 40, 35), rectangle(45, 10, 60, 35), rectangle(20, 10, 24, 14)


@pytest.mark.parametrize(
    ("white", "dab"),
    [
        (np.uint8(255), 64),
        (np.uint8(255), 127),
        (np.uint16(65535), 9000),
        (np.full(3, 255, np.uint8), (40, 42, 40)),
    ],
)
def test_a_dark_dab_is_no_object(tmp_path, white, dab):
    values = np.multiply.outer(FROG | TOAD, white)
    values[2:6, 2:6] = dab
    file = save(tmp_path / "a.png", values)
    assert np.array_equal(read_mask_file(file).mask == OBJECT, FROG | TOAD)
    assert len(read_mask_objects(file)) == 2


def test_a_light_dab_does_not_make_the_white_regions_one_object(tmp_path):
    values = np.where(DAB, 200, 255).astype(np.uint8) * (FROG | TOAD)
    numbers = read_mask_objects(save(tmp_path / "a.png", values)).numbers
    assert np.array_equal(numbers, FROG + 2 * TOAD)


def test_ids_over_16_bits_stay_apart(tmp_path):
    values = np.where(DAB, 70_001, 70_002).astype(np.int32) * FROG
    assert len(read_mask_objects(save(tmp_path / "a.tif", values))) == 2


def test_a_row_of_classes_needs_a_pixel_value(tmp_path):
    save(photos(tmp_path, "a.jpg") / "a_mask.png", (FROG + 2 * TOAD).astype(np.uint8))
    save(tmp_path / "_classes.csv", "Pixel Value,Class\n0.0,background\n\n1.0,frog\n2.0,toad\n")
    assert samples(tmp_path)["a"].objects().classes == ("frog", "toad")
    save(tmp_path / "_classes.csv", "Pixel Value,Class\n0,background\none,frog\n2,toad\n")
    assert "no pixel value in the row 'one, frog'" in messages(tmp_path)[0]
