"""Every format gives separate objects with their classes."""

import time

import numpy as np
import pytest
from made import coco, exif, photo, photos, rectangle, samples, save
from PIL import Image

from camoseg.dataset.weakening import Weakening
from camoseg.labels.masks import OBJECT

# The first two touch. The last two are the pieces of one object, where a format can say so.
BOXES = [(4, 4, 20, 20), (20, 4, 30, 20), (40, 4, 50, 12), (40, 30, 50, 36)]
A, B, C, D = (rectangle(*box) for box in BOXES)


def outline(left, top, right, bottom):
    return [
        [left, top],
        [left + 1, top],
        [right, top],
        [right, bottom],
        [left, bottom],
        [left, top + 1],
    ]


OUTLINES = [outline(*box) for box in BOXES]


def numbered(*values, dtype=np.uint8):
    return sum(part * value for part, value in zip((A, B, C, D), values, strict=True)).astype(dtype)


def palette(indices):
    picture = Image.fromarray(indices)
    picture.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0])
    return picture


def as_coco(root):
    flat = [np.ravel(points).tolist() for points in OUTLINES]
    drawn = [{"segmentation": flat[:1]}, {"segmentation": flat[1:2]}]
    drawn.append({"segmentation": flat[2:], "category_id": 2})
    return save(root / "a.json", coco({"a.png": drawn}))


def as_labelme(root):
    parts = zip(("frog", "frog", "leaf", "leaf"), OUTLINES, (None, None, 0, 0), strict=True)
    shapes = [{"label": name, "points": points, "group_id": group} for name, points, group in parts]
    return save(root / "a.json", {"shapes": shapes})


def as_cvat(root):
    texts = [";".join(f"{x},{y}" for x, y in points) for points in OUTLINES]
    parts = zip(("frog", "frog", "leaf", "leaf"), texts, (0, 0, 7, 7), strict=True)
    shapes = "".join(
        f'<polygon label="{name}" group_id="{group}" points="{points}"/>'
        for name, points, group in parts
    )
    image = f'<image name="a.png" height="48" width="64">{shapes}</image>'
    return save(root / "a.xml", f"<annotations>{image}</annotations>")


def as_voc(root):
    save(root / "voc/SegmentationClass/a.png", palette(numbered(1, 1, 2, 2)))
    save(root / "voc/SegmentationObject/a.png", palette(numbered(1, 2, 3, 3)))
    return save(root / "voc/class_names.txt", "_background_\nfrog\nleaf\n").parent


def read(root, labels, **options):
    """The sample's objects, as pairs of class and area, largest first."""
    sample = samples(photos(root / "images", "a.png"), labels, **options)["a"]
    objects = sample.objects()
    assert np.array_equal(objects.mask, sample.mask() == OBJECT)
    assert sample.classes == set(objects.classes) - {None}
    areas = np.bincount(objects.numbers.ravel())[1:].tolist()
    return sorted(zip(objects.classes, areas, strict=True), key=lambda pair: -pair[1])


@pytest.mark.parametrize("write", [as_coco, as_labelme, as_cvat, as_voc])
def test_touching_shapes_stay_apart_and_pieces_stay_together(tmp_path, write):
    labels = write(tmp_path)
    assert read(tmp_path, labels) == [("frog", 256), ("frog", 160), ("leaf", 140)]
    assert read(tmp_path, labels, classes="leaf") == [("leaf", 140)]
    merged = [("thing", 256), ("thing", 160), ("thing", 140)]
    assert read(tmp_path, labels, classes="thing=frog+leaf") == merged


@pytest.mark.parametrize(
    ("pixels", "options", "expected"),
    [
        (numbered(255, 255, 255, 255), {}, [(None, 416), (None, 80), (None, 60)]),
        (numbered(5, 9, 2, 2), {}, [(None, 256), (None, 160), (None, 140)]),
        (numbered(5, 900, 2, 2, dtype=np.uint16), {}, [(None, 256), (None, 160), (None, 140)]),
        (palette(numbered(1, 2, 3, 3)), {}, [(None, 256), (None, 160), (None, 140)]),
        (numbered(1, 1, 2, 2), {"classes": "1,2"}, [("1", 416), ("2", 80), ("2", 60)]),
        (numbered(1, 3, 2, 2), {"classes": "a=1,b=3"}, [("a", 256), ("b", 160)]),
        (numbered(255, 0, 0, 0), {"classes": "255"}, [(None, 256)]),
        (
            palette(numbered(1, 2, 3, 3)).convert("RGB"),
            {},
            [(None, 256), (None, 160), (None, 80), (None, 60)],
        ),
        (palette(numbered(1, 2, 3, 3)).convert("RGB"), {"classes": "a=#008000"}, [("a", 160)]),
    ],
)
def test_values_without_a_names_file(tmp_path, pixels, options, expected):
    assert read(tmp_path, save(tmp_path / "masks/a.png", pixels).parent, **options) == expected


@pytest.mark.parametrize("name", ["class_names.txt", "label_names.txt", "classes.txt"])
def test_a_names_file_makes_numbers_classes(tmp_path, name):
    save(tmp_path / "masks/a.png", numbered(1, 2, 2, 2))
    labels = save(tmp_path / "masks" / name, "background\nfrog\nleaf\n").parent
    assert read(tmp_path, labels) == [("frog", 256), ("leaf", 160), ("leaf", 80), ("leaf", 60)]


def test_a_file_for_each_object_or_for_each_class(tmp_path):
    for name, part in {"a_mask_1": A, "a_mask_2": B, "a_mask_leaf": C | D}.items():
        save(tmp_path / "masks" / f"{name}.png", part)
    expected = [(None, 256), (None, 160), ("leaf", 80), ("leaf", 60)]
    assert read(tmp_path, tmp_path / "masks") == expected


def test_a_spot_is_not_hidden_by_the_leaf_listed_after_it(tmp_path):
    spot, leaf = (np.ravel(outline(*box)).tolist() for box in ((8, 8, 12, 12), BOXES[0]))
    drawn = [{"segmentation": [spot]}, {"segmentation": [leaf], "category_id": 2}]
    labels = save(tmp_path / "a.json", coco({"a.png": drawn}))
    assert read(tmp_path, labels) == [("leaf", 240), ("frog", 16)]


def test_a_plain_mask_takes_classes_from_the_boxes_that_it_covers(tmp_path):
    mask = save(tmp_path / "masks/a.png", A | C)
    boxes = save(tmp_path / "a.json", coco({"a.png": [{"bbox": [3, 3, 18, 18], "category_id": 2}]}))
    assert read(tmp_path, [mask, boxes]) == [("leaf", 256), (None, 80)]


def test_objects_are_turned_with_their_photo(tmp_path):
    save(tmp_path / "images/a.jpg", photo()[0], exif=exif(6))
    mask = save(tmp_path / "masks/a.png", numbered(1, 2, 3, 3))
    objects = samples(tmp_path / "images", mask)["a"].objects()
    assert np.array_equal(objects.numbers, np.rot90(numbered(1, 2, 3, 3), -1))


def test_many_objects_cost_no_more_than_their_pixels(tmp_path):
    ids = np.arange(1, 150**2 + 1, dtype=np.uint16).reshape(150, 150).repeat(8, 0).repeat(8, 1)
    save(tmp_path / "images/a.png", np.zeros_like(ids, np.uint8))
    sample = samples(tmp_path / "images", save(tmp_path / "masks/a.png", ids))["a"]
    start = time.process_time()
    assert len(sample.objects()) == 150**2
    assert time.process_time() - start < 5


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("boxes", [("frog", (4, 4, 30, 20)), ("leaf", (40, 4, 50, 36))]),
        ("region-boxes", [("frog", BOXES[0]), ("frog", BOXES[1]), ("leaf", (40, 4, 50, 36))]),
    ],
)
def test_weakening_keeps_classes_and_objects(tmp_path, kind, expected):
    given = list(samples(photos(tmp_path / "images", "a.png"), as_coco(tmp_path)).values())
    (boxed,) = Weakening(labels_as=kind).apply(given, 0)
    assert [(box.class_name, box.xyxy) for box in boxed.boxes] == expected
    (clicked,) = Weakening(labels_as="clicks").apply(given, 0)
    columns, rows = np.vstack([click.points_xy for click in clicked.clicks]).astype(int).T
    assert numbered(1, 2, 3, 3)[rows, columns].tolist() == [1, 2, 3]
    assert [click.class_name for click in clicked.clicks] == ["frog", "frog", "leaf"]
