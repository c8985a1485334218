"""Masks in several files for each image, and masks whose names fit several images."""

import numpy as np
import pytest
from made import messages, photos, rectangle, samples, save

import camoseg

A, B = rectangle(4, 4, 20, 20), rectangle(20, 4, 40, 20)  # they touch


@pytest.mark.parametrize(
    ("image", "first", "second", "classes"),
    [
        ("x1/images/x1.png", "x1/masks/0ade56.png", "x1/masks/f3c9a1.png", (None, None)),
        ("images/a.jpg", "masks/a/0.png", "masks/a/1.png", (None, None)),
        ("images/a.jpg", "masks/a/mask_0.png", "masks/a/mask_1.png", (None, None)),
        ("images/a.jpg", "masks/a/crop.png", "masks/a/weed_1.png", ("crop", "weed")),
        ("images/a.jpg", "masks/a_1.png", "masks/a_2.png", (None, None)),
        ("images/a_1.jpg", "masks/a_1_crop.png", "masks/a_1_weed_2.png", ("crop", "weed")),
    ],
)
def test_each_file_is_an_object(tmp_path, image, first, second, classes):
    save(photos(tmp_path, image) / first, A)
    save(tmp_path / second, B)
    (sample,) = samples(tmp_path).values()
    assert np.array_equal(sample.mask(), A | B)
    assert sample.objects().classes == classes
    assert camoseg.check(tmp_path).problems == []


def test_a_mask_of_an_absent_image_is_not_a_part(tmp_path):
    photos(tmp_path / "images", "a.jpg", "b.jpg")
    save(tmp_path / "masks/a.png", A)
    save(tmp_path / "masks/b_2.png", B)
    assert samples(tmp_path)["images/b"].kind == "unlabelled"


def test_versions_of_one_mask_are_not_joined(tmp_path):
    save(photos(tmp_path, "images/a.jpg") / "masks/a/ann.png", A | B)
    save(tmp_path / "masks/a/bob.png", B)
    assert "disagrees" in messages(tmp_path)[0]


def test_a_lone_part_keeps_a_class_that_other_images_have(tmp_path):
    photos(tmp_path, "a.jpg", "b.jpg", "c.jpg")
    for name, mask in {
        "a_mask_crop": A,
        "a_mask_weed": B,
        "b_mask_weed": A,
        "c_mask_final": A,
    }.items():
        save(tmp_path / f"{name}.png", mask)
    classes = [sample.objects().classes for sample in samples(tmp_path).values()]
    assert classes == [("crop", "weed"), ("weed",), (None,)]


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("image.png", "mask.png"),
        ("img.png", "label.png"),
        ("frog.jpg", "frogMask.png"),
        ("frog.jpg", "frog_instances.png"),
    ],
)
def test_more_names_for_a_mask_beside_its_photo(tmp_path, image, mask):
    photos(tmp_path, f"one/{image}", f"two/{image}")
    save(tmp_path / "one" / mask, A)
    save(tmp_path / "two" / mask, B)
    assert [sample.mask().sum() for sample in samples(tmp_path).values()] == [A.sum(), B.sum()]


def test_mvtecs_folders_are_classes(tmp_path):
    photos(tmp_path, "train/good/0.png", "test/crack/0.png", "test/dent/0.png")
    save(tmp_path / "ground_truth/crack/0_mask.png", A)
    save(tmp_path / "ground_truth/dent/0_mask.png", B)
    assert camoseg.check(tmp_path).objects == {"crack": 1, "dent": 1}
    kinds = [sample.kind for sample in samples(tmp_path, classes="dent").values()]
    assert kinds == ["empty", "mask", "empty"]


def test_a_grown_predict_folder_can_be_given_back(run, tmp_path):
    images, out = photos(tmp_path / "photos", "1.png"), tmp_path / "out"
    camoseg.predict(run, images, out=out)
    names = ["1.png", "1.jpg", "pond/1.jpg", "site/Imgs/2.jpg"]
    camoseg.predict(run, photos(images, *names), out=out, format="yolo")
    for labels in (out, out / "yolo"):
        assert [sample.kind for sample in samples(images, labels).values()] == ["model"] * 4
