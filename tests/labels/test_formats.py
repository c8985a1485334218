import base64
import io
import itertools
import json

import numpy as np
import pytest
from label_cases import BOX, CASES, CLICK, DRAWN, OUTLINE, cvat, labelme, studio
from made import coco, messages, photo, photos, rectangle, samples, save
from PIL import Image
from pycocotools import mask as coco_masks

from camoseg.imaging.geometry import extent, mask_iou
from camoseg.labels.formats import documents

RESAVED = {
    "clean": lambda text: text.encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "another's path": lambda text: text.replace(
        '"frog.png"', '"C:/Users/x/pics/frog.png"'
    ).encode(),
    "backslashes": lambda text: text.replace('"frog.png"', '"images\\\\frog.png"').encode(),
    "float ids": lambda text: (
        text.replace('"image_id": 0', '"image_id": 0.0').replace("\n1 ", "\n1.0 ").encode()
    ),
    "string ids": lambda text: (
        text.replace('"id": 0', '"id": "0"').replace('_id": 2', '_id": "2"').encode()
    ),
}


@pytest.fixture
def images(tmp_path):
    return photos(tmp_path / "images", "frog.png")


@pytest.fixture
def read(tmp_path, images):
    return lambda name, content, **options: samples(
        images, save(tmp_path / name, content), **options
    )["frog"]


@pytest.mark.parametrize("resaved", RESAVED)
@pytest.mark.parametrize("case", CASES)
def test_every_format_places_the_same_objects(tmp_path, images, case, resaved):
    name, text, holds = CASES[case]
    file = save(tmp_path / "labels" / name, RESAVED[resaved](text))
    for path in (file, file.parent, None):
        frog = samples(tmp_path, path)["images/frog"]
        assert np.array_equal(frog.mask(), DRAWN * ("mask" in holds))
        assert [box.xyxy for box in frog.boxes] == [pytest.approx(BOX)]
        assert [tuple(c.points_xy[0]) for c in frog.clicks] == [pytest.approx(CLICK)] * (
            "click" in holds
        )


@pytest.mark.parametrize("case", ["coco", "yolo", "labelme", "cvat", "label-studio"])
def test_classes_pick_the_foreground(tmp_path, read, case):
    save(tmp_path / "data.yaml", "path: C:\\Users\\x\nnames: [frog, leaf]")
    name, text, _ = CASES[case]
    frog, leaf = read(name, text, classes="frog"), read(name, text, classes=["leaf"])
    assert (frog.mask().sum(), len(frog.boxes)) == (DRAWN.sum(), 0)
    assert (leaf.mask().sum(), len(leaf.boxes), leaf.kind) == (0, 1, "box")


def test_an_unknown_class_lists_the_known(tmp_path, images):
    (message,) = messages(images, save(tmp_path / "a.json", CASES["coco"][1]), classes="toad")
    assert "no class 'toad'. Its classes: frog, leaf." in message


def test_an_image_with_only_other_classes_is_empty(read):
    assert (
        read("a.json", coco({"frog.png": [{"bbox": [1, 1, 9, 9]}]}), classes="leaf").kind == "empty"
    )


@pytest.mark.parametrize("seed", range(5))
def test_coco_run_lengths_agree_with_pycocotools(read, seed):
    mask = photo(seed)[1] ^ (np.random.default_rng(seed).random((48, 64)) < 0.02 * seed)
    text = coco_masks.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    plain = np.diff(
        np.flatnonzero(np.diff(mask.T.ravel(), prepend=False)), prepend=0, append=mask.size
    )
    for counts in (text, plain.tolist()):
        crowd = {"segmentation": {"size": [48, 64], "counts": counts}, "iscrowd": 1}
        assert np.array_equal(read("a.json", coco({"frog.png": [crowd]})).mask(), mask)


def test_a_box_given_as_its_own_outline_stays_a_box(read):
    filled = {"bbox": [32, 12, 16, 24], "segmentation": [[32, 12, 48, 12, 48, 36, 32, 36]]}
    frog = read("a.json", coco({"frog.png": [filled]}))
    assert (frog.kind, frog.mask().sum()) == ("box", 0)


def test_cvat_run_lengths_lie_inside_their_own_box(read):
    frog = read(
        "a.xml", cvat('<mask label="a" rle="1, 3, 2" left="10" top="20" width="3" height="2"/>')
    )
    assert np.argwhere(frog.mask()).tolist() == [[20, 11], [20, 12], [21, 10]]


def test_turned_shapes(read):
    ellipse = read(
        "a.xml", cvat('<ellipse label="a" cx="30" cy="24" rx="20" ry="5" rotation="90"/>')
    )
    assert extent(ellipse.mask() > 0) == (25, 4, 35, 44)
    box = read("a.xml", cvat('<box label="a" xtl="20" ytl="20" xbr="40" ybr="28" rotation="90"/>'))
    assert box.boxes[0].xyxy == pytest.approx((26, 14, 34, 34))
    about_corner = {"x": 50, "y": 25, "width": 25, "height": 25, "rotation": 90}
    assert read("a.json", studio(("rectanglelabels", about_corner))).boxes[0].xyxy == pytest.approx(
        (20, 12, 32, 28)
    )


def test_labelme_circles_lines_masks_and_special_classes(read):
    y, x = np.mgrid[:48, :64] + 0.5
    circle = read("frog.json", labelme(("a", "circle", [[30, 20], [36, 28]])))
    assert mask_iou(circle.mask() > 0, np.hypot(x - 30, y - 20) < 10) > 0.95
    line = read("frog.json", labelme(("a", "line", [[0, 10], [40, 10]])))
    assert line.clicks[0].points_xy.tolist() == [[10, 10], [20, 10], [30, 10]]
    Image.fromarray(DRAWN[6:24, 8:24].astype(np.uint8)).save(png := io.BytesIO(), "PNG")
    embedded = "a", "mask", [[8, 6], [23, 23]], base64.b64encode(png.getvalue()).decode()
    assert np.array_equal(read("frog.json", labelme(embedded)).mask(), DRAWN)
    hole, unsure = (
        ("_background_", "rectangle", [[8, 6], [10, 8]]),
        ("__ignore__", "rectangle", [[40, 0], [44, 4]]),
    )
    mask = read("frog.json", labelme(("a", "polygon", OUTLINE), hole, unsure)).mask()
    assert np.array_equal(mask, (DRAWN & ~rectangle(8, 6, 10, 8)) + 255 * rectangle(40, 0, 44, 4))


def test_label_studio_brush(read):
    values = np.repeat(DRAWN.ravel() * 255, 4)
    bits = f"{len(values):032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}"
    bits += f"0{0:02b}{4:03b}" + "".join(f"{value:08b}" for value in values[:5])  # listed singly
    rest = values[5:]
    for run in np.split(rest, np.flatnonzero(np.diff(rest)) + 1):
        bits += f"1{3:02b}{len(run) - 1:016b}{run[0]:08b}"
    rle = np.packbits(np.array(list(bits), np.uint8)).tolist()
    brushed = studio(("brushlabels", {"rle": rle}), image="/data/local-files/?d=pics%2Ffrog.png")
    assert np.array_equal(read("a.json", brushed).mask(), DRAWN)
    assert np.array_equal(read("a.json", studio(("magicwand", {"rle": rle}))).mask(), DRAWN)


def test_an_object_that_cannot_be_placed_is_not_taught_as_background(read):
    tasks = studio(("polygonlabels", {"points": [[9, 9], [50, 9], [30, 60]]}), ("vector", {}))
    tasks[0]["annotations"][0]["result"][1]["id"] = "other"
    assert read("a.json", tasks).kind == "unlabelled"
    table = "image,label,xmin,ymin,xmax,ymax\nfrog.png,deer,4,4,20,20\nfrog.png,fox,,,,\n"
    assert read("a.csv", table).kind == "unlabelled"


def test_a_cuboid_is_its_box(read):
    faces = [(1, 10, 20), (2, 16, 12)]
    corners = " ".join(
        f'x{row}{side}{face}="{x + 20 * (side == "r")}" y{row}{side}{face}="{y + 9 * (row == "b")}"'
        for (face, x, y), row, side in itertools.product(faces, "tb", "lr")
    )
    assert read("a.xml", cvat(f'<cuboid label="a" {corners}/>')).boxes[0].xyxy == (10, 12, 36, 29)


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("a.json", coco({"frog.png": []}), "unlabelled"),
        ("a.xml", cvat(""), "unlabelled"),
        ("a.json", {"info": {}, "images": [{"file": "frog.png", "detections": []}]}, "unlabelled"),
        ("a.json", [{"data": {"image": "frog.png"}, "annotations": []}], "unlabelled"),
        ("a.json", studio(), "empty"),
        ("frog.txt", "", "empty"),
        ("frog.xml", "<annotation/>", "empty"),
        ("frog.json", labelme(), "empty"),
        ("masks/frog.png", np.zeros((48, 64), bool), "empty"),
    ],
)
def test_empty_and_unlabelled_are_never_confused(read, name, content, kind):
    assert read(name, content).kind == kind
    assert read(name, content, unlabelled_is_empty=True).kind == "empty"


def _annotated(annotation):
    return coco({"frog.png": [annotation]})


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", "{", "not valid JSON"),
        ("a.json", '{"images": "é"}'.encode("cp1252"), "not UTF-8"),
        ("a.json", "[" * 101 + "]" * 101, "limit of 100 levels"),
        ("a.json", _annotated({}), "annotation 1 is malformed: 'bbox' is missing"),
        ("a.json", _annotated({"bbox": [1, 2, float("nan"), 4]}), "finite"),
        ("a.json", _annotated({"segmentation": [[0, 0, 1e12, 0, 0, 40]]}), "far outside"),
        ("a.json", _annotated({"segmentation": [[1, 2] * 1_000_001]}), "limit of 1,000,000 points"),
        (
            "a.json",
            _annotated({"segmentation": {"size": [48, 64], "counts": [5, 5]}}),
            "do not add up",
        ),
        ("a.json", coco({"frog.png": [{"bbox": [1, 1, 5, 5]}]}, (96, 128)), "as 128x96 but"),
        ("a.json", coco({"toad.png": []}), "matches none of the images"),
        ("a.json", {"name": "value"}, "holds no labels"),
        ("a.xml", "<a>" * 101 + "</a>" * 101, "limit of 100 levels"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><annotations>&b;</annotations>', "entities"),
        ("a.xml", "<annotations><track/></annotations>", "CVAT for images"),
        ("a.xml", cvat('<blob label="a"/>'), "'blob' is unknown"),
        ("frog.txt", "0 30 20 10 10", "not pixels"),
        ("frog.txt", "0 0.5 0.5 0.1 0.1\n0 0,5 0,5 0,1 0,1", "line 2"),
        ("frog.txt", "0 0.5 0.5 0.1 0.1".encode("utf-16"), "not UTF-8"),
        ("frog.png", np.ones((24, 32), bool), "is 32x24 but"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_an_error_names_the_file_and_the_cause(tmp_path, images, name, content, cause):
    file = save(tmp_path / "labels" / name, content)
    (message,) = messages(images, file)
    assert str(file) in message
    assert cause in message


def test_brackets_in_text_are_not_nesting(read):
    document = json.loads(CASES["coco"][1]) | {"info": '\\"' + "[" * 200 + "\\"}
    assert read("a.json", document).kind == "box"


def test_too_large_a_file_is_refused_unread(tmp_path, images):
    with (file := tmp_path / "a.json").open("wb") as sparse:
        sparse.truncate(documents.MAX_LABEL_BYTES + 1)
    assert "limit of 1,000,000,000 bytes" in messages(images, file)[0]


@pytest.mark.parametrize(
    "line",
    [
        "0 0.5 0.25 0.75 0.25 0.75 0.75 0.5 0.75",
        "0 0.625 0.25 0.75 0.5 0.625 0.75 0.5 0.5",
        "0 0.625 0.5 0.25 0.5 0.6 0.4 2 0.7 0.6 1",
    ],
    ids=["corners", "turned", "pose"],
)
def test_other_yolo_boxes_stay_boxes(read, line):
    frog = read("frog.txt", line)
    assert (frog.kind, frog.boxes[0].xyxy) == ("box", BOX)


def test_text_files_are_told_from_labels_by_content(tmp_path):
    photos(tmp_path, "test.jpg")
    save(tmp_path / "test.txt", "0 0.5 0.5 0.2 0.2")
    save(tmp_path / "notes.txt", "café".encode("cp1252"))
    assert samples(tmp_path)["test"].kind == "box"


def test_a_failed_detection_is_not_an_empty_image(read):
    failed = {"info": {}, "images": [{"file": "frog.png", "failure": "unreadable"}]}
    assert read("a.json", failed, unlabelled_is_empty=True).kind == "unlabelled"


def test_a_declared_pose_is_not_a_polygon(tmp_path, read):
    save(tmp_path / "data.yaml", "kpt_shape: [2, 2]\nnames: [frog]")
    assert read("labels/frog.txt", "0 0.625 0.5 0.25 0.5 0.6 0.4 0.7 0.6").boxes[0].xyxy == BOX
