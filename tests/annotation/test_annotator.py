"""Labelling from Python: prompts, proposals, and the order of images."""

import re
import shutil
import threading
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from label_cases import cvat
from made import SIZE_HW, coco, collection, photo, rectangle, samples, save

import camoseg
from camoseg.annotation.areas import Area
from camoseg.annotation.background import RightOfWay, Worker
from camoseg.annotation.head import RidgeHead
from camoseg.annotation.label import Label, Shape
from camoseg.annotation.quality import UNAIDED_EVERY, Quality
from camoseg.imaging.geometry import extent, mask_iou
from camoseg.labels.index import read_index
from camoseg.recipes.auto.settings import PRESETS
from camoseg.runs.request import Request
from camoseg.settings import changed


def truth(sheet):
    return photo(int(sheet.name[:3]))[1]


def painted(*masks, size_hw=SIZE_HW):
    pixels = np.full((*size_hw, 3), 40, np.uint8)
    pixels[np.any(masks, axis=0)] = (240, 40, 40)
    return pixels


def test_boxes_and_clicks_give_masks(sitting, images):
    first, second = rectangle(4, 4, 24, 24), rectangle(36, 20, 60, 44)
    save(images / "two.png", painted(first, second))
    with sitting() as annotator:
        sheet = annotator.open("two.png")
        index = sheet.add_box((26, 26, 2, 2), "frog")
        assert mask_iou(sheet.objects[index].mask, first) > 0.9
        sheet.add_click((50, 30), index)
        assert mask_iou(sheet.mask, first | second) > 0.9
        assert sheet.mask[10, 10]
        sheet.add_click((10, 10), index, on_object=False)
        assert not sheet.mask[10, 10]
        assert sheet.mask[30, 50]
        assert sheet.add_click((20, 20), class_name="leaf") == 1
        assert [shape.class_name for shape in sheet.objects] == ["frog", "leaf"]


def test_a_given_click_inside_a_given_box_is_one_object(sitting, images, tmp_path):
    save(images / "one.png", painted(rectangle(4, 4, 24, 24)))
    shapes = '<box label="a" xtl="2" ytl="2" xbr="26" ybr="26"/><points label="a" points="9,9"/>'
    with sitting(labels=save(tmp_path / "given.xml", cvat(shapes, "one.png"))) as annotator:
        assert (sheet := annotator.open("one.png")).propose()
        assert len(sheet.objects) == 1


def test_a_click_leaves_work_by_hand_elsewhere_alone(sitting, images):
    body, leg = rectangle(4, 4, 34, 34), rectangle(34, 10, 62, 14)
    save(images / "leg.png", painted(body))
    with sitting() as annotator:
        sheet = annotator.open(images / "leg.png")
        index = sheet.paint(leg, sheet.add_click((20, 20)))
        sheet.add_click((8, 30), index, on_object=False)
        assert not sheet.mask[30, 8]
        assert sheet.mask[leg].all()


def test_a_small_object_in_a_large_photo_is_seen_closely(sitting, images):
    speck = rectangle(1500, 900, 1524, 924, (1200, 2400))
    save(images / "large.png", painted(speck, size_hw=speck.shape), compress_level=1)
    with sitting() as annotator:
        sheet = annotator.open("large.png")
        sheet.add_box((1498, 898, 1526, 926))
        sheet.visible_xyxy = (1450, 850, 1600, 950)
        sheet.add_click((1510, 910))
        assert all(mask_iou(shape.mask, speck) > 0.7 for shape in sheet.objects)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda sheet: sheet.add_box((70, 5, 90, 20)), "covers none of"),
        (lambda sheet: sheet.add_click((5, 500)), "is outside"),
        (lambda sheet: sheet.add_click((5, 5), on_object=False), "give the index"),
        (lambda sheet: sheet.paint(np.ones((3, 3), bool)), "The mask is"),
        (lambda sheet: sheet.save(), "use `save_empty`"),
        (lambda sheet: (sheet.paint(truth(sheet), None, "Background"), sheet.save()), "no object"),
    ],
)
def test_mistakes_are_named_and_save_nothing(sitting, mistake, message):
    with sitting() as annotator:
        with pytest.raises(camoseg.CamosegError, match=message):
            mistake(annotator.open("000.png"))
        assert annotator.status(0) == "open"


def test_proposals_follow_each_label_and_only_train(sitting, tmp_path):
    images = collection(tmp_path, UNAIDED_EVERY + 3) / "images"
    save(images / "broken.png", b"not a picture")
    sources = {}
    with sitting(classes="frog") as annotator:
        while sheet := annotator.next():
            if sheet.propose():
                assert mask_iou(sheet.mask, truth(sheet)) > 0.7
                assert sheet.objects[0].class_name == "frog"
                if len(sources) == 3:
                    sheet.erase(rectangle(0, 0, 64, 24))
            else:
                sheet.add_box(extent(truth(sheet)))
            sources[sheet.name[:3]] = sheet.source
            sheet.save()
        quality = annotator.quality()
        again = annotator.open(f"{[*sources][1]}.png")
        again.save()
    expected = ["blank", *["proposal"] * (UNAIDED_EVERY - 1), "withheld", "proposal", "proposal"]
    assert [*sources.values()] == expected
    assert (quality.unaided, quality.accepted, quality.shown) == (1, 9, 10)
    assert quality.unaided_overlap > 0.7

    (images / "broken.png").unlink()
    read = samples(images, tmp_path / "labels")
    validating = [number for number, name in enumerate(sources) if read[name].is_true]
    assert validating == [0, 3, UNAIDED_EVERY]
    assert {(s.kind, s.decision) for s in read.values() if not s.is_true} == {("model", "accept")}


@pytest.mark.parametrize(
    ("overlaps", "advice"),
    [
        ([], "will appear"),
        ([0.7] * 12, "too early"),
        ([1.0] * 12, "hardly any change"),
        ([0.5] * 10 + [0.7] * 10, "still improving"),
        ([0.7] * 20, "levelled off. This is a good time"),
    ],
)
def test_the_advice_says_when_to_stop(overlaps, advice):
    records = [SimpleNamespace(overlap=iou, is_aided=True, saved="drawn") for iou in overlaps]
    assert advice in Quality.of(records).advice


def test_the_head_tells_classes_apart_and_forgets_exactly():
    def label(left, right):
        areas = (Area.of_mask(rectangle(x, 0, x + 8, 32, (32, 32))) for x in (0, 24))
        return Label(tuple(map(Shape, areas, (left, right))), Area.empty((32, 32)))

    patches = torch.zeros(3, 8, 8)
    patches[0, :, :2] = patches[1, :, 6:] = patches[2, :, 2:6] = 30
    head = RidgeHead(3)
    head.add(patches, label("moth", "bee"))
    head.add(patches, label("moth", "bee"), weight=-1)
    assert head.predict(patches) is None
    head.add(patches, label("crop", "weed"))
    maps = head.predict(patches.flip(2))
    assert ((maps.logits > 0) == label("", "").area().mask()).all()
    assert maps.class_scores.keys() == {"crop", "weed"}
    assert maps.class_scores["weed"][0, 0] > maps.class_scores["crop"][0, 0]


def test_the_next_image_is_unlike_those_that_are_labelled(sitting, tmp_path):
    for number in range(9):
        pixels = photo(0)[0] // 2 + np.uint8(number)
        pixels[..., number % 3] += 110
        save(tmp_path / "kinds" / f"{number}.png", pixels)
    with sitting(tmp_path / "kinds") as annotator:
        annotator.next().skip()  # the first is offered before any other is compared
        kinds = []
        for _ in range(2):
            sheet = annotator.next()
            kinds.append(sheet.number % 3)
            sheet.save_empty()
    assert kinds[0] != kinds[1]


def test_given_labels_are_shown_learned_and_never_written(sitting, images, tmp_path):
    mask = save(tmp_path / "masks" / "000.png", photo(0)[1])
    left, top, right, bottom = extent(photo(1)[1])
    box = {"bbox": [left, top, right - left, bottom - top]}
    boxes = save(tmp_path / "boxes.json", coco({"001.png": [box], "003.png": [box]}))
    given, before = [mask.parent, boxes], (mask.read_bytes(), boxes.read_bytes())
    with sitting(images, given) as annotator:
        assert [annotator.status(number) for number in range(2)] == ["given", "open"]
        boxed, unlabelled = annotator.open("001.png"), annotator.open("002.png")
        for sheet in (boxed, unlabelled):
            assert sheet.propose()
            assert mask_iou(sheet.mask, truth(sheet)) > 0.7
        assert boxed.objects[0].class_name == "frog"
        for sheet in (boxed, unlabelled):
            sheet.skip()
        annotator.open("003.png").save_empty()
        sheet = annotator.next()
        assert (sheet.mask == photo(0)[1]).all()
        sheet.erase(rectangle(0, 0, 64, 24))
        sheet.save()
    assert (mask.read_bytes(), boxes.read_bytes()) == before
    read = samples(images, [*given, tmp_path / "labels"])
    assert [sample.kind for sample in read.values()] == ["mask", "box", "unlabelled", "empty"]
    assert (read["000"].mask() == sheet.mask).all()


def test_a_runs_masks_come_most_doubted_first(sitting, run, images, tmp_path):
    camoseg.predict(run, images, out=tmp_path / "found")
    order = []
    with sitting(run=tmp_path / "found") as annotator:
        while sheet := annotator.next():
            assert sheet.propose()
            assert (sheet.mask == samples(images, tmp_path / "found")[sheet.name[:3]].mask()).all()
            order.append(sheet.name)
            sheet.save()
        assert annotator.counts()["accepted"] == 4
    assert order == [row.image for row in read_index(tmp_path / "found")]


def test_a_trained_run_proposes_for_images_that_it_never_saw(sitting, run, tmp_path):
    pixels, mask = photo(77)
    with sitting(save(tmp_path / "new.png", pixels), run=run) as annotator:
        sheet = annotator.next()
        assert sheet.propose()
        assert mask_iou(sheet.mask, mask) > 0.7


def test_training_again_keeps_the_labels_of_a_run_on_the_same_images(sitting, run, images):
    with sitting(run.parent / "images", run=run) as annotator:
        assert f"--labels {run.parent / 'masks'} " in annotator.trainer.state().command
    with sitting(images, run=run) as annotator:
        assert "--labels" not in annotator.trainer.state().command


def test_a_newly_trained_model_outranks_the_reviewed_masks(sitting, run, images, tmp_path):
    camoseg.predict(run, images, out=tmp_path / "found", threshold=1)
    save(tmp_path / "found" / "masks" / "001.png", edited := rectangle(2, 2, 12, 12))
    with sitting(run=tmp_path / "found") as annotator:
        assert (sheet := annotator.open(0)).propose()
        assert not sheet.objects
        shutil.copytree(run, annotator.store.folder / "runs" / "new")
        assert (sheet := annotator.open(0)).propose()
        assert mask_iou(sheet.mask, truth(sheet)) > 0.7
        assert (sheet := annotator.open(1)).propose()
        assert np.array_equal(sheet.mask, edited)


def test_a_persons_mask_outranks_a_newly_trained_model(sitting, run):
    with sitting(run.parent / "images", run=run) as annotator:
        shutil.copytree(run, annotator.store.folder / "runs" / "new")
        assert (sheet := annotator.open(0)).propose()
        assert [shape.by for shape in sheet.objects] == ["person"]


def test_given_labels_are_read_with_the_runs_classes(sitting, run, tmp_path):
    root = shutil.copytree(run.parent, tmp_path / "copy")
    replace(Request.load(root / "run"), options=["--classes", "pest=2"]).save(root / "run")
    pest = rectangle(30, 5, 50, 25)
    masks = save(tmp_path / "two" / "000.png", np.uint8(rectangle(2, 2, 12, 12) + 2 * pest)).parent
    with sitting(root / "images", masks, run=root / "run") as annotator:
        (shape,) = annotator.open(0).objects
    assert (shape.class_name, np.array_equal(shape.mask, pest)) == ("pest", True)
    with sitting(root / "images", masks, run=root / "run", classes="1") as annotator:
        assert len(annotator.open(0).objects) == 2
        annotator.store.add_classes(["toad"])
        assert "--classes 1 --classes toad" in annotator.trainer.state().command


def test_classes_chosen_for_other_labels_keep_an_object_without_a_class(sitting, images, tmp_path):
    with sitting() as annotator:
        (sheet := annotator.open(0)).paint(truth(sheet) > 0)
        sheet.save()
    masks = save(tmp_path / "masks" / "001.png", photo(1)[1].astype(bool) * np.uint8(2)).parent
    found = samples(images, [masks, tmp_path / "labels"], classes="2")
    assert (found["000"].kind, found["001"].kind) == ("mask", "mask")


def test_a_merge_is_not_taken_for_a_class(sitting):
    with pytest.raises(camoseg.CamosegError, match="Only `train` merges"):
        sitting(classes="damage=crack+break,pit")


def test_the_manuals_example(images, tmp_path, settings, sighted_teacher, monkeypatch):
    monkeypatch.setitem(PRESETS, "fast", changed(PRESETS["fast"], settings))
    monkeypatch.chdir(tmp_path)
    save(images.rename("photos") / "frog.jpg", painted(rectangle(13, 9, 51, 39)), quality=95)
    manual = (Path(__file__).parents[2] / "docs" / "annotating.md").read_text("utf-8")
    exec(re.search(r"(?s)```python\n(.*?)```", manual)[1], {})
    assert samples("photos", "labels")["frog"].mask()[20, 30]


def test_background_work_pauses_for_a_click():
    right_of_way, began, ended = RightOfWay(), threading.Event(), threading.Event()

    def step():
        with right_of_way.yielded():
            began.set()
            torch.ones(2).sum()
        ended.set()
        return False

    worker = Worker(step)
    with right_of_way.claimed():
        worker.start()
        assert began.wait(20)
        assert not ended.wait(0.2)
    assert ended.wait(20)
    worker.stop()
