"""Boxes in CSV files, and the side files that name classes."""

import numpy as np
import pytest
from label_cases import BOX
from made import messages, photos, rectangle, samples, save

HEADER = "image_path,xmin,ymin,xmax,ymax,label\n"


@pytest.fixture
def images(tmp_path):
    return photos(tmp_path / "images", "frog.png", "toad.png")


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "frog.png,32,12,48,36,leaf",
        "\ufeffsep=;\r\nSurvey\r\n\r\nFile Name;X min;Y min;X max;Y max;Species\r\n"
        "frog.png;32,0;12,0;48,0;36,0;leaf\r\n;;;;;\r\n",
        "class\tx1\ty1\tx2\ty2\timage\nleaf\t32\t12\t48\t36\tC:\\pics\\frog.png",
        "file | x0 | y0 | x1 | y1 | name\nfrog.png | 32 | 12 | 48 | 36 | leaf",
        "filename,width,height,class,xmin,ymin,xmax,ymax\nfrog.png,64,48,leaf,32,12,48,36",
        "filename,width,height,class,xmin,ymin,xmax,ymax\nfrog.png,16,24,leaf,32,12,48,36",
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height\n"
        "leaf,32,12,16,24,frog.png,64,48",
        "image,x_center,y_center,width,height,class\nfrog.png,0.625,0.5,0.25,0.5,leaf",
        "ImageID,LabelName,Confidence,XMin,XMax,YMin,YMax\nfrog,leaf,1,0.5,0.75,0.25,0.75",
        'image_id,width,height,bbox,label\nfrog,64,48,"[32, 12, 16, 24]",leaf',
        "frog.png,32,12,48,36,leaf",
    ],
    ids=range(11),
)
def test_every_usual_table_gives_the_same_box(tmp_path, images, text):
    file = save(tmp_path / "boxes.csv", text.encode())
    for labels in (file, tmp_path):
        (box,) = samples(images, labels)["frog"].boxes
        assert (box.label, box.xyxy) == ("leaf", BOX)


@pytest.mark.parametrize(
    "cells",
    ["1,032.5;12;1,248;36", "1.032,5;12;1.248;36", "1 032,5;12;1\xa0248;36", "1032,5;12.0;1248;36"],
)
def test_thousands_and_remarks_in_a_table(tmp_path, cells):
    image = save(tmp_path / "frog.png", np.zeros((48, 1300), np.uint8))
    text = f"image;x1;y1;x2;y2\n;px;px;px;px\nfrog.png;{cells}\nTotal;1;1;9;9\nChecked in May"
    labels = save(tmp_path / "a.csv", text)
    assert samples(image, labels)["frog"].boxes[0].xyxy == (1032.5, 12, 1248, 36)
    assert not messages(image, labels, severity="warning")


def test_a_row_without_a_box(tmp_path, images):
    found = samples(images, save(tmp_path / "a.csv", HEADER + "frog.png,,,,,\ntoad.png,,,,,toad"))
    assert (found["frog"].kind, found["toad"].kind) == ("empty", "unlabelled")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (HEADER + "frog.png,32,12,,36,leaf", "line 2 is malformed: a box needs four"),
        (HEADER + "frog.png,32,5,12,48,36,leaf", "more cells than"),
        (HEADER + "frog.png,32,12,wide,36,leaf", "'wide' is not a number"),
        (HEADER + 'frog.png,32,12,"1,048",36,leaf', "thousands or decimals"),
        ("image,x (%),y (%),w (%),h (%)\nfrog.png,50,25,25,50", "Give coordinates in pixels"),
        ("image,a,b,c,d\nfrog.png,32,12,48,36", "needs a header with the columns"),
        ("file,width,height,x1,y1,x2,y2\nfrog.png,128,96,1,1,9,9", "as 128x96 but"),
        ((HEADER + "frog.png,32,12,48,36,leaf").encode("utf-16"), "not UTF-8"),
    ],
    ids=range(8),
)
def test_an_unclear_table_is_an_error(tmp_path, images, content, cause):
    (message,) = messages(images, save(tmp_path / "a.csv", content))
    assert cause in message


def test_other_tables_among_the_images_are_passed_over(images):
    save(images / "notes.csv", "file,site\nfrog.png,étang".encode("cp1252"))
    assert not messages(images) + messages(images, severity="warning")


def test_a_table_hides_no_masks_and_makes_none_of_photos(tmp_path, images):
    for folder in (tmp_path / "drawn", images):
        save(folder / "boxes.csv", HEADER + "frog.png,32,12,48,36,leaf")
    save(tmp_path / "drawn" / "frog.png", rectangle(*BOX))
    assert samples(images, tmp_path / "drawn")["frog"].kind == "mask"
    assert samples(photos(tmp_path / "copies", "frog.png"), images)["frog"].kind == "box"


def test_roboflows_names_for_mask_values(tmp_path):
    rust, stem = rectangle(4, 4, 20, 20), rectangle(30, 20, 50, 40)
    save(photos(tmp_path, "a.jpg") / "a_mask.png", (rust + 2 * stem).astype(np.uint8))
    save(tmp_path / "_classes.csv", "Pixel Value, Class\n0, background\n1, rust\n2, stem")
    assert np.array_equal(samples(tmp_path, classes="stem")["a"].mask(), stem)


@pytest.mark.parametrize("text", ["", "# to do\n", "names:\n", "path: here\n"])
def test_a_data_yaml_without_names(tmp_path, images, text):
    save(tmp_path / "labels" / "frog.txt", "0 0.625 0.5 0.25 0.5")
    labels = save(tmp_path / "data.yaml", text)
    assert samples(images, labels)["frog"].boxes[0].label == "0"
    save(tmp_path / "classes.txt", "leaf")
    assert samples(images, labels)["frog"].boxes[0].label == "leaf"
