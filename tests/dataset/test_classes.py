"""Choosing and merging classes, and what `check` says of them."""

from dataclasses import replace

import numpy as np
import pytest
from made import coco, messages, photos, rectangle, save

import camoseg
from camoseg.dataset.fingerprints import object_fingerprints
from camoseg.dataset.loading import load_dataset
from camoseg.dataset.weakening import Weakening


def boxed(root, *classes):
    """An image for each class, with one box. The categories are declared in that order."""
    names = list(dict.fromkeys(classes))
    boxes = [[{"bbox": [5, 5, 20, 20], "category_id": names.index(name)}] for name in classes]
    document = coco({f"{n}.png": its for n, its in enumerate(boxes)})
    document["categories"] = [{"id": n, "name": name} for n, name in enumerate([*names, "unused"])]
    images = photos(root / "images", *(f"{n}.png" for n in range(len(classes))))
    return images, save(root / "boxes.json", document)


def masked(root, *masks):
    for number, mask in enumerate(masks):
        save(root / "masks" / f"{number}.png", mask.astype(np.uint8))
    return photos(root / "images", *(f"{n}.png" for n in range(len(masks)))), root / "masks"


def warnings(*arguments, **options):
    return [problem.message for problem in camoseg.check(*arguments, **options).problems]


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (None, ("weed", "crop", "CD4+", "soil")),
        ("soil,weed", ("weed", "soil")),
        ("plant=crop+weed,soil", ("plant", "soil")),
        (["plant = crop + weed", "soil"], ("plant", "soil")),
        ({"plant": ["crop", "weed"]}, ("plant",)),
        ("cell=CD4++soil", ("cell",)),
        ("all=*", ("all",)),
        ("crop,other=*", ("other", "crop")),
        ("object=*", ()),
    ],
)
def test_the_classes_after_choosing_and_merging(tmp_path, classes, expected):
    dataset = load_dataset(*boxed(tmp_path, "weed", "crop", "CD4+", "soil"), classes=classes)
    assert (dataset.class_names, dataset.problems) == (expected, [])


@pytest.mark.parametrize("classes", ["plant=", "=crop", "*", "a=crop,b=crop", "background=crop"])
def test_an_unclear_merge_is_refused(tmp_path, classes):
    with pytest.raises(camoseg.CamosegError, match="--classes"):
        load_dataset(*boxed(tmp_path, "crop"), classes=classes)


def test_a_misspelt_class_in_a_merge_is_an_error(tmp_path):
    (message,) = messages(*boxed(tmp_path, "crop", "weed"), classes="plant=crop+wead")
    assert "no class 'wead'" in message


def test_denied_masks_give_no_class(tmp_path):
    dataset = load_dataset(
        *masked(tmp_path, *(rectangle(5, 5, 20, 20) * n for n in (1, 2))), classes="1,2"
    )
    assert dataset.class_names == ("1", "2")
    assert len(replace(dataset, train=Weakening(1).apply(dataset.train, 0)).class_names) == 1


def test_a_detectors_animal_is_no_class_beside_species(tmp_path):
    images, species = boxed(tmp_path, "deer", "fox")
    photos(images, "0.png", "1.png", "2.png")
    found = {"file": "2.png", "detections": [{"category": "1", "conf": 0.9, "bbox": [0.2] * 4}]}
    detected = save(tmp_path / "md.json", {"info": {}, "images": [found]})
    assert load_dataset(images, detected).class_names == ("animal",)
    dataset = load_dataset(images, [species, detected])
    assert (dataset.class_names, len(dataset.train[2].boxes)) == (("deer", "fox"), 1)


def test_check_counts_objects_and_says_how_numbers_were_read(tmp_path):
    given = masked(
        tmp_path, rectangle(0, 0, 9, 9) + 2 * (rectangle(9, 0, 20, 9) | rectangle(30, 0, 40, 9))
    )
    report = camoseg.check(*given)
    assert (report.objects, report.classes, report.problems) == ({"": 2}, {}, [])
    assert "numbers are separate objects" in str(report)
    save(tmp_path / "masks/class_names.txt", "background\ncrop\nweed\n")
    report = camoseg.check(*given)
    assert (report.objects, report.class_names) == ({"weed": 2, "crop": 1}, ["crop", "weed"])
    assert "are classes" in str(report)
    save(tmp_path / "masks/class_names.txt", "crop\nweed\n")
    for classes in (None, "weed"):
        assert "begin the list with background" in messages(*given, classes=classes)[0]
    save(tmp_path / "masks/class_names.txt", "background\ncrop\n")
    assert "list of class names lacks" in warnings(*given)[0]


def test_scattered_numbers_look_like_classes(tmp_path):
    mask = sum(rectangle(10 * n, 5, 10 * n + 5, 20) * (1 + n % 2) for n in range(6))
    given = masked(tmp_path, mask, mask, mask)
    assert "--classes '1,2'" in warnings(*given)[0]
    assert not warnings(*given, classes="1,2")


def test_check_warns_of_rare_classes_and_of_two_spellings(tmp_path):
    given = boxed(tmp_path, *["frog"] * 5, "Frog")
    spelling, rare = warnings(*given)
    assert "frog=frog+Frog" in spelling
    assert "Frog (1 image)" in rare
    assert not warnings(*given, classes="frog=frog+Frog")


def test_too_many_classes_are_an_error(tmp_path):
    boxes = [{"bbox": [n % 50, n // 50, 9, 9], "category_id": n + 3} for n in range(256)]
    given = photos(tmp_path / "images", "a.png"), save(tmp_path / "a.json", coco({"a.png": boxes}))
    assert not camoseg.check(*given).ok
    assert camoseg.check(*given, classes="object=*").ok
    with pytest.raises(camoseg.CamosegError, match="256 classes"):
        camoseg.train(*given, out=tmp_path / "run")


def test_a_changed_class_or_border_is_changed_input(tmp_path):
    left, right = rectangle(0, 0, 9, 9), rectangle(9, 0, 20, 9)

    def inputs(mask, **options):
        return object_fingerprints(
            load_dataset(*masked(tmp_path, mask), **options), tmp_path / "run"
        )

    assert inputs(left + 2 * right) == inputs(left + 2 * right) != inputs(left + right)
    assert inputs(left + 2 * right, classes="1,2") != inputs(2 * left + right, classes="1,2")
    assert inputs(left + 2 * right, classes="1,2") != inputs(left + 2 * right, classes="a=1+2")
