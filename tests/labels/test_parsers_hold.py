"""Whatever a label file holds, the result is samples or problems, never another exception."""

import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from label_cases import CASES, cvat, labelme, studio
from made import coco, photos, save

from camoseg.dataset.loading import load_dataset

DOCUMENTS = {name: case[:2] for name, case in CASES.items()} | {
    "coco-runs": (
        "a.json",
        json.dumps(
            coco(
                {
                    "frog.png": [
                        {"segmentation": {"size": [48, 64], "counts": [72, 3000]}},
                        {"segmentation": {"size": [48, 64], "counts": "X2hm2"}},
                    ]
                }
            )
        ),
    ),
    "cvat-more": (
        "a.xml",
        cvat(
            '<mask label="a" rle="1, 5" left="1" top="2" width="3" height="2"/>'
            '<ellipse label="a" cx="9" cy="9" rx="4" ry="5" rotation="9"/>'
            '<polyline label="a" points="1,2;3,4"/>'
        ),
    ),
    "labelme-more": (
        "frog.json",
        json.dumps(
            labelme(("a", "circle", [[9, 9], [5, 5]]), ("a", "mask", [[1, 1], [2, 2]], "AAAA"))
        ),
    ),
    "brush": (
        "a.json",
        json.dumps(
            studio(("brushlabels", {"rle": [0, 0, 48, 0, 57, 27, 255, 242, 255, 255, 240]}))
        ),
    ),
    "csv": ("a.csv", "image,x,y,w,h,label,conf\nfrog.png,32,12,16,24,leaf,0.9\nfrog.png,,,,,,"),
    "mask": ("frog.png", ""),
}

NUMBERS = st.sampled_from([0, -1, 1e9, -1e9, 1e308, 10**400, float("nan"), float("inf"), 0.5, 70])
VALUES = st.recursive(
    st.none() | st.booleans() | NUMBERS | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=6,
)


def assert_sound(folder, name, content):
    images = (
        folder / "images" if (folder / "images").exists() else photos(folder / "images", "frog.png")
    )
    dataset = load_dataset(images, save(folder / "labels" / name, content))
    assert len(dataset.samples) + dataset.damaged == 1
    for frog in dataset.samples:
        assert frog.mask().shape == (48, 64)
        for prompt in frog.boxes + frog.clicks:
            assert np.all((prompt.points_xy >= 0) & (prompt.points_xy <= (64, 48)))
    assert all(problem.file and problem.message for problem in dataset.problems)


def slots(node):
    for key in (
        node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    ):
        yield node, key
        yield from slots(node[key])


@pytest.mark.parametrize("case", [c for c in DOCUMENTS if DOCUMENTS[c][0].endswith("json")])
@given(data=st.data())
def test_any_value_anywhere(tmp_path, case, data):
    name, text = DOCUMENTS[case]
    document = json.loads(text)
    places = list(slots(document))
    parent, key = places[data.draw(st.integers(0, len(places) - 1))]
    parent[key] = data.draw(VALUES)
    if data.draw(st.integers(0, 5)) == 0:
        del parent[key]
    assert_sound(tmp_path, name, document)


@pytest.mark.parametrize("case", [c for c in DOCUMENTS if c != "mask"])
@given(data=st.data())
def test_any_number_anywhere(tmp_path, case, data):
    name, text = DOCUMENTS[case]
    start, stop = data.draw(st.sampled_from([m.span() for m in re.finditer(r"\d[\d.]*", text)]))
    assert_sound(tmp_path, name, text[:start] + str(data.draw(NUMBERS)) + text[stop:])


@pytest.mark.parametrize("case", DOCUMENTS)
@given(data=st.data())
def test_any_bytes_anywhere(tmp_path, case, data):
    name, text = DOCUMENTS[case]
    content = text.encode() or (photos(tmp_path / "source", name) / name).read_bytes()
    start = data.draw(st.integers(0, len(content)))
    stop = start + data.draw(st.integers(0, 30))
    assert_sound(
        tmp_path, name, content[:start] + data.draw(st.binary(max_size=6)) + content[stop:]
    )


@pytest.mark.parametrize("side_file", ["data.yaml", "classes.txt", "labelmap.txt"])
@given(text=st.text("names:[]{}&*,- \n0129\"'\\", max_size=25))
def test_any_class_names(tmp_path, side_file, text):
    save(tmp_path / side_file, f"names:{text}")
    assert_sound(
        tmp_path,
        *(("frog.png", np.ones((48, 64), bool)) if "map" in side_file else DOCUMENTS["yolo"]),
    )
