"""A detector's output, and the camera-trap formats."""

import pytest
from label_cases import BOX, cvat, labelme
from made import coco, messages, photos, rectangle, samples, save

BBOX, FRACTIONS = [32, 12, 16, 24], [0.5, 0.25, 0.25, 0.5]
TRIANGLE = "0.1 0.1 0.6 0.1 0.3 0.7"


@pytest.fixture
def images(tmp_path):
    return photos(tmp_path / "images", "frog.png")


@pytest.fixture
def read(tmp_path, images):
    return lambda name, content, **options: samples(
        images, save(tmp_path / name, content), **options
    )["frog"]


def megadetector(*categories, file="frog.png"):
    found = [{"category": category, "conf": 0.9, "bbox": FRACTIONS} for category in categories]
    return {"info": {}, "images": [{"file": file, "detections": found}]}


@pytest.mark.parametrize(
    ("categories", "classes", "kind", "labels"),
    [
        ("123", None, "box", ["animal"]),
        ("23", None, "unlabelled", []),
        ("2", "animal", "unlabelled", []),
        ("1", "person", "unlabelled", []),
        ("123", "animal,person", "box", ["animal", "person"]),
    ],
)
def test_people_and_vehicles_are_objects_only_on_request(read, categories, classes, kind, labels):
    frog = read("md.json", megadetector(*categories), classes=classes)
    assert (frog.kind, [box.label for box in frog.boxes]) == (kind, labels)


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    ("drawn", "kind", "classes"),
    [((0, 0, 0, 0), "empty", ()), ((2, 2, 12, 12), "mask", ()), (BOX, "mask", ("animal",))],
)
def test_a_detector_never_overrules_a_person(tmp_path, images, step, drawn, kind, classes):
    mask = save(tmp_path / "masks" / "frog.png", rectangle(*drawn))
    labels = [mask.parent, save(tmp_path / "md.json", megadetector("1"))][::step]
    frog = samples(images, labels)["frog"]
    assert (frog.kind, frog.boxes, frog.drawn_classes) == (kind, (), frozenset(classes))


def test_a_detection_on_a_known_blank_is_passed_over(images, read):
    assert read("md.json", megadetector("1"), empty=images / "frog.png").kind == "empty"


def test_a_videos_boxes_stay_off_the_photo_of_its_stem(tmp_path, images, read):
    results = megadetector("1", file="frog.AVI")
    results["images"] += megadetector()["images"]
    assert read("md.json", results).kind == "unlabelled"
    assert "1 video, such as frog.AVI" in messages(images, tmp_path, severity="warning")[0]


def _labelme(score):
    document = labelme(("frog", "rectangle", [[32, 12], [48, 36]]))
    document["shapes"][0]["score"] = score
    return document


def _cvat(score, source="auto"):
    return cvat(
        f'<box label="frog" source="{source}" xtl="32" ytl="12" xbr="48" ybr="36">'
        f'<attribute name="score">{score}</attribute></box>'
    )


SCORED = {
    "coco": ("a.json", lambda score: coco({"frog.png": [{"bbox": BBOX, "score": score}]})),
    "coco results": ("a.json", lambda score: [{"image_id": "frog", "bbox": BBOX, "score": score}]),
    "yolo box": ("frog.txt", lambda score: f"0 0.625 0.5 0.25 0.5 {score}"),
    "yolo polygon": ("frog.txt", lambda score: f"0 {TRIANGLE} {score}"),
    "labelme": ("frog.json", _labelme),
    "cvat": ("a.xml", _cvat),
    "voc": (
        "frog.xml",
        lambda score: (
            f"<annotation><object><score>{score}</score><bndbox><xmin>1</xmin><ymin>1</ymin>"
            "<xmax>9</xmax><ymax>9</ymax></bndbox></object></annotation>"
        ),
    ),
    "csv": ("a.csv", lambda score: f"image,x,y,w,h,conf\nfrog.png,32,12,16,24,{score}"),
}


@pytest.mark.parametrize("case", SCORED)
def test_confidences_count_in_every_format(tmp_path, images, read, case):
    name, content = SCORED[case]
    assert read(name, content(0.9)).marked().any()
    assert read(name, content(0.1)).kind == "unlabelled"
    assert "Lower --min-confidence" in messages(images, tmp_path / name, severity="warning")[0]
    assert read(name, content(0.1), min_confidence=0.05).marked().any()


def test_a_detection_of_another_class_does_not_prove_an_image_empty(tmp_path, read):
    save(tmp_path / "classes.txt", "frog\nleaf")
    assert read("frog.txt", "1 0.5 0.5 0.2 0.2 0.9", classes="frog").kind == "unlabelled"
    assert read("frog.txt", "1 0.5 0.5 0.2 0.2", classes="frog").kind == "empty"


def test_a_declared_pose_may_end_in_a_confidence(tmp_path, read):
    save(tmp_path / "data.yaml", "kpt_shape: [1, 3]")
    assert read("frog.txt", "0 0.5 0.5 0.2 0.2 0.5 0.5 0.1 0.9").kind == "box"
    assert read("frog.txt", "0 0.5 0.5 0.2 0.2 0.5 0.5 0.9 0.1").kind == "unlabelled"


def test_a_box_drawn_by_hand_has_no_confidence(read):
    assert read("a.xml", _cvat(0.0, "manual")).kind == "box"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("frog.txt", f"0 {TRIANGLE}\n0 {TRIANGLE} 0.5", "odd count"),
        ("a.json", SCORED["coco"][1](85), "85.0 is not from 0 to 1"),
        ("a.json", [{"image_id": 7, "bbox": BBOX, "score": 0.9}], "ids name no files"),
    ],
)
def test_unclear_detections_are_errors(tmp_path, images, name, content, cause):
    assert cause in messages(images, save(tmp_path / name, content))[0]


def test_cvats_turned_box_in_coco(read):
    turned = {"bbox": [20, 20, 20, 8], "segmentation": [], "attributes": {"rotation": 90.0}}
    (box,) = read("a.json", coco({"frog.png": [turned]})).boxes
    assert box.xyxy == pytest.approx((26, 14, 34, 34))


@pytest.mark.parametrize(
    ("annotations", "options", "kind"),
    [
        ([{"category_id": 0}], {}, "empty"),
        ([{}], {}, "unlabelled"),
        ([{}], {"unlabelled_is_empty": True}, "unlabelled"),
        ([{}, {"category_id": 0}], {}, "unlabelled"),
        ([{}], {"classes": "leaf"}, "empty"),
        ([{}, {"category_id": 2, "bbox": BBOX}], {"classes": "frog"}, "unlabelled"),
        ([{}, {"bbox": BBOX}], {}, "box"),
        ([{}, {"category_id": 2}, {"category_id": 2, "bbox": BBOX}], {}, "unlabelled"),
        ([{"bbox_relative": FRACTIONS}], {}, "box"),
    ],
)
def test_coco_camera_traps(read, annotations, options, kind):
    document = coco({"frog.png": annotations})
    document["categories"].append({"id": 0, "name": "empty"})
    frog = read("cct.json", document, **options)
    assert (frog.kind, [box.xyxy for box in frog.boxes]) == (kind, [BOX] * (kind == "box"))
