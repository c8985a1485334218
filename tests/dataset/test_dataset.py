import unicodedata
from collections import Counter

import numpy as np
import pytest
from label_cases import cvat
from made import coco, exif, messages, photo, photos, rectangle, samples, save
from PIL import Image

import camoseg
from camoseg.dataset.loading import load_dataset
from camoseg.labels.masks import write_mask

A, B = rectangle(4, 4, 20, 20), rectangle(30, 20, 50, 40)


def kinds(*arguments, **options):
    return {name: sample.kind for name, sample in samples(*arguments, **options).items()}


def test_awkward_names_pair_and_litter_is_passed_over(tmp_path):
    images = photos(tmp_path / "images", "데이터/é 1.v2.JPG", "frog.jpg", "toad.jpeg", "newt.jpg")
    for litter in (".DS_Store", "Thumbs.db", "._frog.jpg", "__MACOSX/frog.jpg"):
        save(images / litter, b"\0\5\26\7")
        save(tmp_path / "m" / litter, b"\0\5\26\7")
    for name in (
        unicodedata.normalize("NFD", "데이터/é 1.v2.png"),
        "frog_mask.png",
        "toad.jpeg.PNG",
    ):
        save(tmp_path / "m" / name, A)
    expected = {"데이터/é 1.v2": "mask", "frog": "mask", "toad": "mask", "newt": "unlabelled"}
    assert kinds(images, tmp_path / "m") == expected


def test_masks_beside_their_images(tmp_path):
    save(photos(tmp_path, "frog.jpg", "gas_mask.jpg") / "frog_mask.png", A)
    assert (
        kinds(tmp_path) == kinds(tmp_path, tmp_path) == {"frog": "mask", "gas_mask": "unlabelled"}
    )


@pytest.mark.parametrize(
    ("images", "masks"),
    [("Imgs", "GT"), ("Image", "GT_Object"), ("JPEGImages", "SegmentationClass")],
)
def test_the_layouts_of_the_public_sets(tmp_path, images, masks):
    photos(tmp_path / images, "a.jpg")
    save(tmp_path / masks / "a.png", A)
    for extra in ("Edge", "GT_Edge", "GT_Instance"):
        save(tmp_path / extra / "a.png", B)
    for found in (samples(tmp_path), samples(tmp_path / images, tmp_path)):
        assert [sample.mask().sum() for sample in found.values()] == [A.sum()]


def test_labels_beside_the_folder_are_never_read_unasked(tmp_path):
    save(tmp_path / "masks" / "a.png", A)
    assert kinds(photos(tmp_path / "images", "a.jpg")) == {"a": "unlabelled"}


def test_label_folders_and_runs_are_not_images(tmp_path):
    photos(tmp_path, "a.jpg", "run/labels/masks/a.png", "run/other/a.png")
    save(tmp_path / "run" / "camoseg.json", {})
    assert kinds(tmp_path, save(tmp_path / "drawn" / "a.png", A).parent) == {"a": "mask"}


def test_same_names_in_different_folders(tmp_path):
    images = photos(tmp_path / "images", "a/1.jpg", "b/1.jpg")
    save(tmp_path / "masks" / "a" / "1.png", A)
    save(tmp_path / "masks" / "b" / "1.png", B)
    found = samples(images, tmp_path / "masks")
    assert (found["a/1"].mask().sum(), found["b/1"].mask().sum()) == (A.sum(), B.sum())
    (message,) = messages(images, save(tmp_path / "flat" / "1.png", A).parent)
    assert all(str(images / folder / "1.jpg") in message for folder in "ab")


def test_a_label_for_another_site_is_not_taken(tmp_path):
    images = photos(tmp_path / "site-a", "1.jpg", "2.jpg")
    box = [{"bbox": [1, 1, 9, 9]}]
    labels = save(tmp_path / "all.json", coco({"site-b/1.jpg": box, "site-a/2.jpg": box}))
    assert kinds(images, labels) == {"1": "unlabelled", "2": "box"}
    assert (
        "1 image not given, such as site-b/1.jpg" in messages(images, labels, severity="warning")[0]
    )


def test_same_stems_get_different_outputs(tmp_path):
    images = photos(tmp_path / "images", "1.jpg", "1.png", "1.jpg.bmp")
    assert len(kinds(images)) == 3
    assert "fits both" in messages(images, save(tmp_path / "masks" / "1.png", A))[0]


def test_two_masks_in_one_folder_are_ambiguous(tmp_path):
    save(tmp_path / "masks" / "a.png", A)
    save(tmp_path / "masks" / "a_mask.png", B)
    (message,) = messages(photos(tmp_path / "images", "a.jpg"), tmp_path / "masks")
    assert "a.png" in message
    assert "a_mask.png" in message


def test_lists_of_images(tmp_path):
    photos(tmp_path / "images", "a.jpg", "b.jpg", "c.jpg")
    assert list(kinds(save(tmp_path / "some.txt", "\ufeffimages\\a.jpg\r\n\r\nc.jpg\r\n"))) == [
        "a",
        "c",
    ]
    assert "lists d.jpg" in messages(save(tmp_path / "some.txt", "a.jpg\nd.jpg"))[0]


@pytest.mark.parametrize("layout", ["{split}/{role}", "{role}/{split}"])
def test_splits_are_honoured(tmp_path, layout):
    for seed, split in enumerate(("train", "valid", "test")):
        save(tmp_path / layout.format(split=split, role="images") / "1.jpg", photo(seed)[0])
        save(
            tmp_path / layout.format(split=split, role="labels") / "1.txt",
            f"0 0.5 0.5 0.{seed + 1} 0.5",
        )
    save(tmp_path / layout.format(split="test", role="images") / "2.jpg", b"never opened")
    dataset = load_dataset(tmp_path)
    assert not dataset.problems
    widths = [
        [np.ptp(s.boxes[0].points_xy[:, 0]) for s in side]
        for side in (dataset.train, dataset.validation)
    ]
    assert (widths, dataset.test_images) == ([[pytest.approx(6.4)], [pytest.approx(12.8)]], 2)


def test_pascal_split_lists(tmp_path):
    photos(tmp_path / "JPEGImages", "a.jpg", "b.jpg")
    save(tmp_path / "ImageSets" / "Main" / "train.txt", "a\n")
    save(tmp_path / "ImageSets" / "Main" / "val.txt", "b\n")
    assert [sample.name for sample in load_dataset(tmp_path).validation] == ["JPEGImages/b"]


def test_the_users_own_validation_and_empty_images(tmp_path):
    images = photos(tmp_path / "images", "1.jpg", "2.jpg")
    save(tmp_path / "masks" / "1.png", A)
    save(tmp_path / "check" / "1.jpg", photo(7)[0])
    save(tmp_path / "blank" / "1.jpg", photo(8)[0])
    dataset = load_dataset(
        images,
        tmp_path / "masks",
        empty=tmp_path / "blank",
        val_images=tmp_path / "check",
        val_labels=save(tmp_path / "check-masks" / "1.png", B).parent,
    )
    assert {s.name: s.kind for s in dataset.train} == {
        "1": "mask",
        "2": "unlabelled",
        "empty/1": "empty",
    }
    assert [(s.name, s.mask().sum()) for s in dataset.validation] == [("validation/1", B.sum())]


def test_validation_images_among_the_others_do_not_train(tmp_path):
    images = photos(tmp_path / "images", "1.jpg", "2.jpg")
    labels = [save(tmp_path / "masks" / name, A) for name in ("1.png", "2.png")]
    dataset = load_dataset(images, labels, val_images=images / "2.jpg")
    assert [[s.name for s in side] for side in (dataset.train, dataset.validation)] == [
        ["1"],
        ["2"],
    ]


@pytest.mark.parametrize(("labelled", "train", "validation"), [("ab", ["a"], []), ("b", [], ["b"])])
def test_near_duplicates_stay_on_one_side(tmp_path, labelled, train, validation):
    pixels = photo(size_hw=(240, 320))[0]
    save(tmp_path / "images" / "a.png", pixels)
    twin = save(tmp_path / "images" / "b.jpg", np.roll(pixels, 2, axis=1) + 9)
    labels = [save(tmp_path / "masks" / f"{name}.png", np.eye(240, 320) > 0) for name in labelled]
    dataset = load_dataset(tmp_path / "images", labels, val_images=twin)
    assert [[s.name for s in side] for side in (dataset.train, dataset.validation)] == [
        train,
        validation,
    ]
    assert "near-duplicate" in dataset.problems[0].message


def test_a_shared_layout_is_not_a_duplicate(tmp_path):
    y, x = np.mgrid[-1:1:64j, -1:1:64j]
    for seed in range(6):
        save(
            tmp_path / f"{seed}.png",
            (190 - 90 * (x**2 + y**2) + photo(seed, (64, 64))[0][..., 1] / 4).astype(np.uint8),
        )
    assert camoseg.check(tmp_path).duplicates == []


def test_precedence_is_by_object(tmp_path):
    images = photos(tmp_path / "images", "a.jpg")
    first, later = save(tmp_path / "m1" / "a.png", B), save(tmp_path / "m2" / "a.png", A)
    loose, other, neighbour = [2, 2, 20, 20], [30, 20, 20, 20], [14, 14, 20, 20]
    boxes = save(
        tmp_path / "a.json", coco({"a.jpg": [{"bbox": box} for box in (loose, other, neighbour)]})
    )
    clicks = save(tmp_path / "a.xml", cvat('<points label="a" points="9,9"/>', "a.jpg"))
    sample = samples(images, [first, boxes, clicks, later])["a"]
    assert np.array_equal(sample.mask(), A)
    assert [box.xyxy for box in sample.boxes] == [(30, 20, 50, 40), (14, 14, 34, 34)]
    assert (sample.clicks, sample.kind) == ((), "box")


def test_untidy_boxes(tmp_path):
    images = photos(tmp_path / "images", "a.jpg", "b.jpg")
    outside, swapped, flat = (
        {"bbox": box} for box in ([-9, 40, 20, 20], [30, 30, -10, -10], [5, 5, 0, 9])
    )
    labels = save(tmp_path / "a.json", coco({"a.jpg": [outside, swapped], "b.jpg": [flat]}))
    found = samples(images, labels, unlabelled_is_empty=True)
    assert [box.xyxy for box in found["a"].boxes] == [(0, 40, 11, 48), (20, 20, 30, 30)]
    assert found["b"].kind == "unlabelled"
    assert "b.jpg that has no size" in messages(images, labels, severity="warning")[0]


@pytest.mark.parametrize(("orientation", "turns"), [(6, -1), (8, 1)])
def test_labels_of_the_unrotated_pixels_are_turned(tmp_path, orientation, turns):
    image = save(tmp_path / "images" / "a.jpg", photo()[0], exif=exif(orientation))
    upright = np.rot90(B, turns)
    for mask in (B, upright):
        assert np.array_equal(
            samples(image, save(tmp_path / "masks" / "a.png", mask))["a"].mask(), upright
        )
    (box,) = samples(
        image, save(tmp_path / "a.json", coco({"a.jpg": [{"bbox": [30, 20, 20, 20]}]}))
    )["a"].boxes
    assert box.xyxy == Image.fromarray(upright).getbbox()


def test_a_label_of_a_photo_taken_upside_down_is_as_a_viewer_shows_it(tmp_path):
    image = save(tmp_path / "images" / "a.jpg", photo()[0], exif=exif(3))
    assert np.array_equal(samples(image, save(tmp_path / "masks" / "a.png", B))["a"].mask(), B)


def test_check_says_what_training_would_need(tmp_path):
    (problem,) = camoseg.check(photos(tmp_path, "a.jpg")).problems
    assert (problem.severity, "at least one mask" in problem.message) == ("warning", True)


def test_no_shape_is_skipped_without_a_word(tmp_path):
    image = save(tmp_path / "a.jpg", photo()[0])
    tagged = '<annotations><image name="a.jpg" width="64" height="48"><tag label="frog"/></image>'
    cvat = save(tmp_path / "a.xml", f"{tagged}</annotations>")
    assert "passed over <tag>" in messages(image, cvat, severity="warning")[0]
    shape = {"label": "frog", "points": [[1, 1]], "shape_type": "spline"}
    labelme = save(tmp_path / "a.json", {"imagePath": "a.jpg", "shapes": [shape]})
    assert "'spline' is unknown" in messages(image, labelme)[0]


def test_our_own_masks_are_pseudo_labels(tmp_path):
    write_mask(tmp_path / "masks" / "a.png", A)
    (sample,) = samples(photos(tmp_path / "images", "a.jpg"), tmp_path / "masks").values()
    assert (sample.kind, sample.is_true) == ("model", False)


@pytest.mark.parametrize(("mask", "warning"), [(A & B, "only empty masks"), (~A, "mostly object")])
def test_odd_mask_folders_are_flagged(tmp_path, mask, warning):
    report = camoseg.check(
        photos(tmp_path / "images", "a.jpg"), save(tmp_path / "masks" / "a.png", mask).parent
    )
    assert report.ok
    assert warning in report.problems[0].message
    assert "1 mask read as: grey" in str(report)


def test_every_problem_comes_in_one_list(tmp_path):
    images = photos(tmp_path / "images", "a.jpg", "b.jpg", "c.jpg")
    save(images / "cut.jpg", (images / "a.jpg").read_bytes()[:700])
    save(tmp_path / "masks" / "a.png", A[:9])
    save(
        tmp_path / "a.json", coco({"b.jpg": [{"bbox": "oops"}], "c.jpg": [{"bbox": [1, 1, 9, 9]}]})
    )
    report = camoseg.check(images, [tmp_path / "masks", tmp_path / "a.json", tmp_path / "gone"])
    assert {problem.file.rpartition("/")[2] for problem in report.problems} == {
        "cut.jpg",
        "a.png",
        "a.json",
        "gone",
    }
    assert (report.ok, report.labels["box"]) == (False, 1)


def test_cameras_that_share_a_folder_name(tmp_path):
    box = [{"bbox": [1, 1, 9, 9]}]
    labels = save(tmp_path / "a.json", coco({"a/100MEDIA/1.jpg": [], "b/100MEDIA/1.jpg": box}))
    assert kinds(photos(tmp_path / "a", "100MEDIA/1.jpg"), labels) == {"100MEDIA/1": "unlabelled"}
    assert "both fit" in messages(photos(tmp_path / "flat", "1.jpg"), labels)[0]


def test_each_splits_labels_stay_with_it(tmp_path):
    for seed, (split, mask) in enumerate((("train", A), ("val", B))):
        save(tmp_path / split / "1.jpg", photo(seed)[0])
        save(tmp_path / split / "masks" / "1.png", mask)
        save(tmp_path / split / "a.json", coco({"1.jpg": [{"bbox": [55, 1, 5, 5 + seed]}]}))
    own = {"val_images": tmp_path / "val", "val_labels": tmp_path / "val" / "masks"}
    for found in (samples(tmp_path / "train", tmp_path), samples(tmp_path / "train", **own)):
        assert (found["1"].mask().sum(), len(found["1"].boxes)) == (A.sum(), 1)


def test_split_lists_tell_folders_apart(tmp_path):
    photos(tmp_path, "a/1.jpg", "b/1.jpg")
    save(tmp_path / "train.txt", "./a/1.jpg")
    save(tmp_path / "test.txt", "data/b/1.jpg")
    assert list(kinds(tmp_path)) == ["a/1"]


def test_a_runs_empty_images_come_back_as_themselves(tmp_path):
    images, blank = photos(tmp_path / "in", "1.jpg"), save(tmp_path / "blank/1.jpg", photo(5)[0])
    save(tmp_path / "masks" / "1.png", A)
    save(tmp_path / "masks" / "empty" / "1.png", A & B)
    assert kinds(images, tmp_path / "masks", empty=blank) == {"1": "mask", "empty/1": "empty"}
    assert kinds(images, tmp_path / "masks") == {"1": "mask"}
    assert "has a labelled object" in messages(images, tmp_path / "masks", empty=images)[0]


def test_pictures_passed_over_among_labels_are_mentioned(tmp_path):
    save(tmp_path / "all" / "x" / "a.png", A)
    save(tmp_path / "all" / "y" / "masks" / "b.png", A)
    images = photos(tmp_path / "in", "a.jpg", "b.jpg")
    assert "passed over 1 picture" in messages(images, tmp_path / "all", severity="warning")[0]


def test_flipped_and_augmented_copies_are_one_scene(tmp_path):
    pixels = photo(0, (64, 64))[0]
    for turns in range(4):
        save(tmp_path / f"turned-{turns}.jpg", np.rot90(pixels, turns).copy())
        save(tmp_path / f"mirrored-{turns}.jpg", np.rot90(pixels[:, ::-1], turns).copy())
    for seed, name in enumerate(["pond", "pond", "marsh"], 1):
        save(tmp_path / f"{name}_jpg.rf.{seed:032}.jpg", photo(seed)[0])
    sizes = Counter(sample.group for sample in samples(tmp_path).values())
    assert sorted(sizes.values()) == [1, 2, 8]


def test_a_persons_empty_label_outranks_a_models_mask_in_either_order(tmp_path):
    images = photos(tmp_path / "images", "a.png")
    write_mask(tmp_path / "found/a.png", A)
    labels = [tmp_path / "found", save(tmp_path / "mine/a.txt", "")]
    assert kinds(images, labels) == kinds(images, labels[::-1]) == {"a": "empty"}
