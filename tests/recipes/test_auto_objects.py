"""`auto` learns classes and separate objects, and suits its student to the labels."""

import json

import numpy as np
import pytest
from made import coco, photo, rectangle, samples, save

import camoseg
from camoseg.evaluation.objects import matches
from camoseg.imaging.geometry import extent, mask_iou
from camoseg.imaging.images import inspect_image
from camoseg.labelling.correction import object_opinions
from camoseg.labels.objects import Objects
from camoseg.recipes.auto.design import choose_design
from camoseg.recipes.auto.study import Findings, Study
from camoseg.students.building import StudentSettings
from camoseg.teacher.teacher import Teacher, TeacherSettings

SIZE_HW = (56, 56)
COLOURS = {1: (240, 30, 30), 2: (240, 240, 60)}  # the stand-in teacher takes both for red
Y, X = np.mgrid[:56, :56] + 0.5


def ground(seed):
    return np.roll(photo(seed, SIZE_HW)[0], 1, axis=2) // 2


def two_kinds(seed, kinds=(1, 2)):
    """A square of each class in `kinds`, and their class numbers."""
    random, pixels, classes = np.random.default_rng(seed), ground(seed), np.zeros(SIZE_HW, np.uint8)
    for kind, left in zip(kinds, random.permutation([2, 32]), strict=False):
        top = random.integers(2, 32)
        square = rectangle(left, top, left + 20, top + 20, SIZE_HW)
        pixels[square], classes[square] = COLOURS[kind], kind
    return pixels, classes


def touching(seed):
    """Two discs that overlap, each brightest in its middle, and their object numbers."""
    random, pixels = np.random.default_rng(seed), ground(seed)
    centre, angle = random.uniform(22, 34, 2), random.uniform(0, np.pi)
    offset = 9 * np.array([np.sin(angle), np.cos(angle)])
    distances = np.stack([np.hypot(Y - y, X - x) for y, x in (centre - offset, centre + offset)])
    numbers = ((distances.argmin(axis=0) + 1) * (distances.min(axis=0) < 11)).astype(np.uint16)
    pixels[numbers > 0] = (250, 0, 0)
    pixels[..., 1] = np.where(numbers > 0, 220 - 20 * distances.min(axis=0), pixels[..., 1])
    return pixels, numbers


def hairline(seed):
    random, pixels = np.random.default_rng(seed), ground(seed)
    line = np.abs(Y - random.uniform(15, 40) - (X - 28) * random.uniform(-0.4, 0.4)) < 0.5
    pixels[line] = (20, 230, 230)
    return pixels, line


def write(root, scenes, labelled):
    for number, (pixels, label) in enumerate(scenes):
        save(root / "images" / f"{number}.png", pixels)
        if number < labelled:
            save(root / "masks" / f"{number}.png", label)
    return root


def assert_names_both_kinds(segmenter):
    for pixels, classes in map(two_kinds, range(100, 103)):
        found = segmenter.predict(pixels)
        named = {
            found.class_names[k]: found.instances == n for n, k in enumerate(found.class_ids, 1)
        }
        assert named.keys() == {"frog", "leaf"}
        assert mask_iou(named["leaf"], classes == 2) > 0.6


@pytest.mark.usefixtures("sighted_teacher")
def test_classes_are_learned_from_masks_and_carried_to_the_pool(tmp_path, tiny):
    write(tmp_path, map(two_kinds, range(10)), 6)
    save(tmp_path / "masks" / "class_names.txt", "background\nfrog\nleaf\n")
    settings = tiny | {"self_training.rounds": 1}
    camoseg.train(tmp_path / "images", tmp_path / "masks", out=tmp_path / "run", settings=settings)
    assert_names_both_kinds(camoseg.load(tmp_path / "run"))
    pseudo_label = samples(tmp_path / "images", tmp_path / "run")["9"].objects()
    assert sorted(pseudo_label.classes) == ["frog", "leaf"]


@pytest.mark.usefixtures("sighted_teacher")
def test_a_rare_class_is_learned_from_boxes(tmp_path, tiny):
    scenes = [two_kinds(seed, [2 if seed < 2 else 1]) for seed in range(19)]
    annotations = {}
    for number, (_, classes) in enumerate(scenes):
        left, top, right, bottom = extent(classes > 0)
        box = {"bbox": [left, top, right - left, bottom - top], "category_id": int(classes.max())}
        annotations[f"{number}.png"] = [box]
    boxes = save(write(tmp_path, scenes, 0) / "boxes.json", coco(annotations, SIZE_HW))
    settings = tiny | {"fit.min_steps": 80, "fit.max_steps": 80}
    assert_names_both_kinds(
        camoseg.train(tmp_path / "images", boxes, out=tmp_path / "run", settings=settings)
    )


@pytest.mark.parametrize("decoder", ["light", "fine"])
def test_touching_objects_come_apart(tmp_path, tiny, decoder):
    write(tmp_path, map(touching, range(6)), 6)
    settings = tiny | {"student.decoder": decoder, "fit.min_steps": 100, "fit.max_steps": 100}
    segmenter = camoseg.train(
        tmp_path / "images", tmp_path / "masks", out=tmp_path / "run", settings=settings
    )
    assert [len(segmenter.predict(touching(seed)[0]).scores) for seed in range(50, 54)] == [2] * 4


def test_thin_objects_get_the_fine_decoder_and_self_train_without_sam(tmp_path, tiny, capsys):
    write(tmp_path, map(hairline, range(9)), 5)
    settings = tiny | {"self_training.rounds": 1, "fit.max_steps": 80}
    segmenter = camoseg.train(
        tmp_path / "images", tmp_path / "masks", out=tmp_path / "run", settings=settings
    )
    assert "Learning from 4 of 4 pseudo-labels" in capsys.readouterr().err
    assert json.loads((segmenter.folder / "model.json").read_text())["student"]["decoder"] == "fine"
    pixels, line = hairline(50)
    assert mask_iou(segmenter.predict(pixels).mask, line) > 0.8


def test_a_teacher_that_cannot_redraw_the_masks_is_not_used(tmp_path, tiny, capsys):
    write(tmp_path, map(photo, range(8)), 5)
    settings = tiny | {"self_training.rounds": 1}  # the teacher's weights are random
    camoseg.train(tmp_path / "images", tmp_path / "masks", out=tmp_path / "run", settings=settings)
    assert "checked on mirrored images" in (said := capsys.readouterr().err)
    assert "Learning from 3 of 3 pseudo-labels" in said


@pytest.mark.usefixtures("sighted_teacher")
def test_the_teacher_is_prompted_with_each_object(tmp_path, tiny, cpu, cache):
    pixels, classes = two_kinds(0)
    image = inspect_image(save(tmp_path / "a.png", pixels))
    teacher = Teacher(TeacherSettings(model=tiny["teacher.model"], size=64), cpu, cache)
    student = Objects(classes.astype(np.int32), ("frog", "leaf"))
    opinion, drawn = object_opinions(student, image, teacher)
    assert drawn.classes == ("frog", "leaf")
    assert len(matches(drawn.numbers, student.numbers)) == 2
    assert opinion.doubt < 0.2

    student.numbers[26:30, 24:30] = 3  # a false object, on the ground between the squares
    student = Objects(student.numbers, ("frog", "leaf", "frog"))
    _, kept = object_opinions(student, image, teacher, keeps_outlines=True)
    assert np.array_equal(kept.numbers, classes)


def test_one_large_object_needs_nothing_special(tmp_path):
    write(tmp_path, map(photo, range(4)), 4)
    labelled = list(samples(tmp_path / "images", tmp_path / "masks").values())
    design = choose_design(Study(labelled, None, None).findings(()), StudentSettings())
    assert (design.student, design.remarks) == (StudentSettings(decoder="wide"), [])


def test_regions_a_pixel_apart_in_a_large_photo_do_not_touch(tmp_path):
    mask = rectangle(200, 200, 1600, 1000, (1200, 1800))
    mask[:, 901] = False
    write(tmp_path, [(photo(seed, mask.shape)[0], mask) for seed in range(2)], 2)
    labelled = list(samples(tmp_path / "images", tmp_path / "masks").values())
    assert not Study(labelled, None, None).findings(()).touch


def test_a_student_without_a_class_head_says_so():
    design = choose_design(Findings(class_names=("a", "b")), StudentSettings.usual("pyramid"))
    assert len(design.rules.class_names) == 1
    assert "learns one class" in design.remarks[0]


@pytest.mark.parametrize("is_mostly_boxed", [False, True])
def test_doubted_boxes_overrule_the_study_only_if_they_outnumber_the_masks(is_mostly_boxed):
    findings = Findings(box_score=0.6, touch=True)
    design = choose_design(findings, StudentSettings(), is_mostly_boxed=is_mostly_boxed)
    assert design.learns_from_boxes
    assert design.student.has_fine_decoder == is_mostly_boxed
    assert design.rules.has_cores != is_mostly_boxed
