"""Classes and separate objects survive camoseg's outputs, an editor and a review."""

import json

import numpy as np
import pytest
from made import photos, rectangle, samples, save

import camoseg
from camoseg.labelling.weak import _assembled, _Taught
from camoseg.labels.index import Indexed, write_index
from camoseg.labels.mask_notes import mask_digest
from camoseg.labels.masks import IGNORE
from camoseg.labels.object_files import refresh_label
from camoseg.labels.objects import Objects
from camoseg.teacher.teacher import Prompt

FORMATS = ["coco", "yolo", "cvat", "label-studio"]
PIECES = rectangle(40, 4, 50, 12) | rectangle(40, 30, 50, 36)
NUMBERS = (rectangle(4, 4, 20, 20) + 2 * rectangle(20, 4, 30, 20) + 3 * PIECES).astype(np.int32)
OBJECTS = Objects(NUMBERS, ("frog", "frog", "leaf"))


@pytest.fixture
def images(tmp_path):
    return photos(tmp_path / "images", "a.png", "blank.png")


@pytest.fixture
def found(tmp_path, images):
    """A model's output: OBJECTS in one image, and nothing in the other."""
    out = save(tmp_path / "found/camoseg.json", {}).parent
    for name, objects in {"a": OBJECTS, "blank": Objects(0 * NUMBERS, ())}.items():
        mask = objects.mask.view(np.uint8)
        refresh_label(out, name, mask, objects, ["frog", "leaf"], marked=True, doubt=0.1)
    rows = [Indexed(n, f"{n}.png", str(images / f"{n}.png"), "model", 0.1) for n in ("a", "blank")]
    write_index(out, rows)
    return out


def assert_same(sample, kind="model"):
    objects = sample.objects()
    assert (sample.kind, objects.classes) == (kind, OBJECTS.classes)
    assert (objects.numbers != NUMBERS).sum() <= 8


@pytest.mark.parametrize("part", ["", "masks", "instances", "classes"])
def test_an_output_folder_keeps_its_objects(images, found, part):
    assert_same(samples(images, found / part)["a"])
    leaves = samples(images, found / part, classes="plant=leaf")["a"]
    assert (leaves.kind, leaves.objects().classes) == ("model", ("plant",))
    assert np.array_equal(leaves.mask(), PIECES)


def test_an_edited_mask_overrules_the_object_files(images, found):
    grown, new = rectangle(30, 4, 34, 20), rectangle(4, 30, 9, 40)
    save(found / "masks/a.png", (NUMBERS > 1) | grown | new)
    sample = samples(images, found)["a"]
    objects = sample.objects()
    assert (sample.kind, objects.classes) == ("mask", ("frog", "leaf", None))
    assert np.array_equal(objects.numbers, ((NUMBERS == 2) | grown) + 2 * PIECES + 3 * new)


@pytest.mark.parametrize("kind", FORMATS)
def test_an_export_keeps_its_objects_and_is_still_a_draft(images, found, tmp_path, kind):
    camoseg.export_labels(found, out=tmp_path / "drafts", format=kind)
    back = samples(images, tmp_path / "drafts", unlabelled_is_empty=True)
    assert_same(back["a"])
    assert back["blank"].kind == "unlabelled"
    leaves = samples(images, tmp_path / "drafts", classes="leaf")["a"]
    assert (leaves.kind, leaves.objects().classes) == ("model", ("leaf",))


def test_changing_a_drafts_class_corrects_it(images, found, tmp_path):
    exported = camoseg.export_labels(found, out=tmp_path / "drafts", format="coco").file
    document = json.loads(exported.read_text()) | {"info": {}}  # an editor drops the record
    edited = save(tmp_path / "edited.json", document)
    for labels in (edited, [exported, edited]):
        assert_same(samples(images, labels)["a"])
    document["annotations"][0]["category_id"] = document["annotations"][2]["category_id"]
    sample = samples(images, [exported, save(edited, document)])["a"]
    assert (sample.kind, sample.objects().classes) == ("mask", ("leaf", "frog", "leaf"))


def test_an_accepted_mask_keeps_its_objects(images, found, tmp_path):
    item = {"name": "a", "image": "a.png", "decision": "accept", "mask": mask_digest(OBJECTS.mask)}
    document = {"camoseg_decisions": 1, "run": str(found), "images": [item]}
    decisions = save(tmp_path / "decisions.json", document)
    assert_same(samples(images, decisions)["a"])
    assert samples(images, decisions, classes="leaf")["a"].objects().classes == ("leaf",)


@pytest.mark.parametrize("kind", ["png", *FORMATS])
def test_label_keeps_a_persons_objects(images, found, tmp_path, kind):
    save(found / "masks/a.png", OBJECTS.mask | rectangle(4, 20, 5, 21))
    camoseg.label(images / "a.png", found, out=tmp_path / "out", format=kind)
    assert_same(samples(images, tmp_path / "out")["a"], "mask")
    with pytest.raises(camoseg.CamosegError, match=r"class in a\.png has changed"):
        camoseg.label(images / "a.png", found, out=tmp_path / "out", format=kind, classes="a=*")


def taught(left, top, side, name, doubt):
    return _Taught((left, top, np.ones((side, side), bool)), name, doubt)


def test_the_smaller_of_the_teachers_objects_wins_and_a_failure_is_ignored(images):
    drawn = [taught(0, 0, 20, "leaf", 0.1), taught(5, 5, 4, "frog", 0.3)]
    label = _assembled(samples(images)["a"], drawn, [Prompt((10, 10, 30, 30))])
    assert (label.objects.classes, label.doubts, label.doubt) == (("frog", "leaf"), (0.3, 0.1), 0.3)
    assert np.array_equal(label.objects.numbers == 1, rectangle(5, 5, 9, 9))
    assert np.array_equal(label.mask == IGNORE, rectangle(10, 10, 30, 30) & ~label.objects.mask)


def test_one_doubtful_object_among_many_does_not_condemn_the_image(images):
    sample = samples(images)["a"]
    many = [taught(n, 0, 1, None, 0.1 if n else 0.8) for n in range(40)]
    assert _assembled(sample, many, []).doubt < 0.2
    nothing = _assembled(sample, [], [Prompt(None, np.array([[30.0, 20.0]]))])
    assert (nothing.doubt, nothing.mask[20, 30], nothing.mask[20, 60]) == (1, IGNORE, 0)
