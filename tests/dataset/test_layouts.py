"""Masks beside their photos, the MVTec layout, splits and broken links."""

import shutil

import numpy as np
import pytest
from made import messages, photo, photos, rectangle, rows, samples, save

import camoseg
from camoseg.dataset.listing import find_images
from camoseg.dataset.loading import load_dataset
from camoseg.errors import CamosegError
from camoseg.storage.problems import Problems

A, B = rectangle(4, 4, 20, 20), rectangle(30, 20, 50, 40)


def listed(*paths):
    return [found.path.name for found in find_images(paths, Problems())]


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("well0.tif", "well0_masks.tif"),
        ("well0.tif", "well0_cp_masks.png"),
        ("000_img.png", "000_masks.png"),
        ("image_7.jpg", "mask_7.png"),
        ("frog.jpg", "mask_frog.png"),
        ("frog.jpg", "frog.png"),
        ("frog.tif", "frog.png"),
        ("frog.jpg", "frog.jpg.png"),
        ("frog.jpg", "frog.jpg_mask.png"),
        ("frog.jpg", "FROG-Labels.bmp"),
        ("frog.jpg", "frog_mask.jpg"),
        ("frog (1).png", "frog (1)_mask_1.png"),
    ],
)
def test_a_mask_is_paired_and_is_never_a_photo(tmp_path, image, mask):
    data = photos(tmp_path / "data" / "Imgs", image)
    save(data / mask, B)
    assert listed(data) == listed(*data.iterdir()) == [image]
    apart = photos(tmp_path / "photos", image), save(tmp_path / "drawn" / mask, B).parent
    for arguments in ([data.parent], [data, data], apart):
        (sample,) = samples(*arguments).values()
        assert np.array_equal(sample.mask(), B)
    predictions = save((tmp_path / "predictions" / image).with_suffix(".png"), B).parent
    assert camoseg.evaluate(predictions, data.parent).images == 1


def test_photos_with_names_like_masks_stay_photos(tmp_path):
    names = ["1.jpg", "1.png", "gas.jpg", "gas_mask.jpg", "wine.png", "wine_label.png"]
    photos(tmp_path, *names)
    on_white = np.where(photo(9)[1][..., None], photo(9)[0] // 2 + photo(1)[0], np.uint8(255))
    for name in ("z.jpg", "z.png"):
        save(tmp_path / name, on_white)
    assert listed(tmp_path) == [*names, "z.jpg", "z.png"]


def test_a_folder_of_good_parts_with_blank_masks_is_no_problem(tmp_path):
    photos(tmp_path, "crack/a.jpg", "free/b.jpg")
    save(tmp_path / "crack" / "a.png", A)
    save(tmp_path / "free" / "b.png", A & B)
    assert not load_dataset(tmp_path).problems


def test_blank_soft_and_orphaned_masks_beside_photos(tmp_path):
    photos(tmp_path, "a.jpg", "b.jpg")
    save(tmp_path / "a.png", A & B)
    save(tmp_path / "b.png", (B * np.minimum(np.arange(64) * 12 - 355, 255)).astype(np.uint8))
    save(tmp_path / "gone_mask.png", A)
    assert {name: s.kind for name, s in samples(tmp_path).items()} == {"a": "empty", "b": "mask"}


@pytest.mark.parametrize(
    ("folder", "first", "second"),
    [
        (".", "a_mask.png", "a_mask_1.png"),
        ("masks", "a_mask1.png", "a_mask2.png"),
        ("masks", "a_mask_frog.png", "a_mask_leaf.png"),
        (".", "a_frog_mask.png", "a_leaf_mask.png"),
    ],
)
def test_a_mask_in_several_files(tmp_path, folder, first, second):
    save(photos(tmp_path, "a.jpg") / folder / first, A)
    save(tmp_path / folder / second, B)
    (sample,) = samples(tmp_path).values()
    assert np.array_equal(sample.mask(), A | B)
    if "leaf" in second:
        assert np.array_equal(samples(tmp_path, classes="leaf")["a"].mask(), B)


def test_two_versions_of_a_mask_are_not_parts(tmp_path):
    save(photos(tmp_path, "a.jpg") / "a_mask.png", B)
    save(tmp_path / "a_mask_old.png", np.roll(B, 1))
    assert "different masks" in messages(tmp_path)[0]


@pytest.fixture
def mvtec(tmp_path):
    """Two products whose defects share names."""
    for seed, (product, mask) in enumerate((("tile", A), ("wood", B))):
        for offset, folder in enumerate(("train/good", "test/good", "test/crack", "test/dent")):
            save(tmp_path / "set" / product / folder / "000.png", photo(4 * seed + offset)[0])
        save(tmp_path / "set" / product / "ground_truth/crack/000_mask.png", mask)
        save(tmp_path / "set" / product / "ground_truth/dent/000_mask.png", A | B)
    return tmp_path / "set"


def test_mvtec_trains_on_its_defects_and_says_so(mvtec):
    found = samples(mvtec)
    assert [s.kind for name, s in found.items() if "good" in name] == ["empty"] * 4
    areas = [s.mask().sum() for name, s in found.items() if "good" not in name]
    assert areas == [A.sum(), (A | B).sum(), B.sum(), (A | B).sum()]
    assert "trained on too" in messages(mvtec, severity="warning")[0]


def test_mvtec_in_parts(mvtec):
    tile = mvtec / "tile"
    assert not load_dataset(
        photos(mvtec / "copies", "test/crack/000.png", "test/dent/000.png"), tile
    ).problems
    found = samples(tile / "test", tile / "ground_truth")
    assert [sample.kind for sample in found.values()] == ["mask", "mask", "empty"]
    assert samples(tile / "test/crack", tile / "ground_truth")["000"].mask().sum() == A.sum()
    assert samples(tile / "train", tile / "ground_truth")["good/000"].kind == "empty"


def test_mvtec_is_predicted_and_scored(mvtec, run, tmp_path):
    camoseg.predict(run, mvtec / "tile", out=tmp_path / "out")
    assert len(rows(tmp_path / "out" / "images.csv")) == 4
    scores = camoseg.evaluate(tmp_path / "out", mvtec / "tile")
    assert (scores.images, scores.empty_images) == (2, 2)
    assert len(load_dataset(mvtec / "tile", splits="test").samples) == 3


@pytest.mark.parametrize(
    ("first", "second", "tested"),
    [
        ("night_train", "field_test", 0),
        ("train", "field_test", 0),
        ("night_train", "test", 0),
        ("train", "test", 1),
        ("TrainDataset", "TestDataset", 1),
        ("camo_train", "camo_test", 1),
    ],
)
def test_only_real_splits_leave_labels_out_and_train_says_so(tmp_path, first, second, tested):
    save(photos(tmp_path, f"{first}/a.jpg", f"{second}/b.jpg") / second / "b_mask.png", A)
    dataset = load_dataset(tmp_path)
    assert (dataset.test_images, len(dataset.train)) == (tested, 2 - tested)
    assert len(dataset.notices) == tested


def test_train_names_the_labels_that_a_split_leaves_out(tmp_path, capsys):
    data = photos(tmp_path / "data", "train/a.jpg", "test/b.jpg")
    save(data / "test" / "b_mask.png", A)
    with pytest.raises(CamosegError, match="No training image"):
        camoseg.train(data, out=tmp_path / "run")
    assert "leaves 1 labelled image out of training" in " ".join(capsys.readouterr().err.split())
    assert load_dataset([data, data / "test"]).has_an_object


@pytest.mark.parametrize(("second", "warnings"), [(A, 0), (B, 1), (A & B, 1)])
def test_identical_photos_with_different_masks(tmp_path, second, warnings):
    images = photos(tmp_path / "images", "a.png")
    shutil.copy(images / "a.png", images / "b.png")
    save(images / "c.bmp", photo()[0])
    for name, mask in (("a", A), ("b", second), ("c", second)):
        save(tmp_path / "masks" / f"{name}.png", mask)
    found = messages(images, tmp_path / "masks", severity="warning")
    assert [f"identical to {images / 'a.png'}" in text for text in found] == [True] * 2 * warnings


def test_a_broken_link_to_a_folder_is_named(tmp_path):
    (link := photos(tmp_path, "a.jpg") / "site-b").symlink_to(tmp_path / "unplugged")
    (warning,) = messages(tmp_path, severity="warning")
    assert f"{link}: is a link to {tmp_path / 'unplugged'}, which cannot be reached" in warning
    assert "cannot be reached" in messages(link)[0]
