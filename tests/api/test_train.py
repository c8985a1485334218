import json
import shutil
from collections import Counter
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from jobs import for_each, red_pixels
from label_cases import cvat
from made import collection, photo, quality, rows, save

import camoseg
from camoseg.imaging.geometry import mask_iou
from camoseg.labels.masks import read_mask_file
from camoseg.recipes.auto import cross_validation, presence_check
from camoseg.recipes.auto import rounds as recipe
from camoseg.runs import folder as run_folder
from camoseg.runtime.frozen import Frozen
from camoseg.teacher.teacher import Teacher
from camoseg.training import learner, loop
from camoseg.training.learner import Learner
from camoseg.training.presence import find_sightings

pytestmark = pytest.mark.usefixtures("sighted_teacher")


def census(run):
    return Counter((row["source"], row["used"]) for row in rows(run / "labels" / "labels.csv"))


def weights(run):
    return (run / "model" / "student.safetensors").read_bytes()


def test_self_training_from_masks(tmp_path, tiny, capsys):
    collection(tmp_path, 34, masks=range(20))
    run, settings = tmp_path / "run", tiny | {"self_training.pool": 10}
    segmenter = camoseg.train(tmp_path / "images", tmp_path / "masks", out=run, settings=settings)
    assert quality(segmenter) > 0.75
    assert census(run) == {("mask", "true"): 20, ("model", "true"): 10}
    assert len(list((run / "labels" / "masks").iterdir())) == 30
    evidence = segmenter.evidence
    assert (evidence.method, evidence.scored) == ("cross-validation", {"mask": 20})
    iou = evidence.expected["iou"]
    assert 0.5 < iou.low < iou.mean < iou.high
    assert evidence.expected["miss_rate"] == pytest.approx((0, 0, 0.168), abs=1e-3)
    assert evidence.missing == {"false_alarm_rate": ("empty", 0, 5)}
    fewer, more = evidence.learning_curve.points
    assert 5 < fewer.labels < more.labels < 20
    held_out = segmenter.held_out_presence
    assert held_out == evidence.presence
    assert (len(held_out.objects), held_out.empties_are_crops) == (20, True)
    assert np.median(held_out.empties) < 0.5 < segmenter.predict(photo(99)[0]).presence
    said = capsys.readouterr().err
    for phrase in ("a varied 10 of the 14", "Expect about"):
        assert phrase in said
    given_back = camoseg.check(tmp_path / "images", run).labels
    assert (given_back["mask"], given_back["model"]) == (20, 10)


def test_no_label_is_scored_by_a_student_that_learned_its_scene(tmp_path, tiny, monkeypatch):
    collection(tmp_path, 9, masks=range(6))
    for folder, pixels in zip(("images", "masks"), photo(0), strict=True):
        save(tmp_path / folder / "copy.png", pixels)
    seen, scored = {}, []
    fit, score_each = Learner.fit, cross_validation.score_each

    def noted_fit(learner, number, examples, *arguments):
        if number == 0:  # later fits go on from this one
            seen["first"] = {example.view.image.digest for example in examples}
        seen["last"] = seen["first"] | {example.view.image.digest for example in examples}
        fit(learner, number, examples, *arguments)

    def noted_scores(learner, samples, *, overlap_only):
        assert not seen["last"] & {sample.image.digest for sample in samples}
        scored.extend(sample.name for sample in samples if not overlap_only)
        return score_each(learner, samples, overlap_only=overlap_only)

    monkeypatch.setattr(Learner, "fit", noted_fit)
    monkeypatch.setattr(cross_validation, "score_each", noted_scores)
    settings = tiny | {"fit.max_steps": 4}
    camoseg.train(tmp_path / "images", tmp_path / "masks", out=tmp_path / "run", settings=settings)
    assert sorted(scored) == [*(f"{number:03}" for number in range(6)), "copy"]


def test_from_boxes(tmp_path, tiny):
    collection(tmp_path, 20, boxes=range(20))
    segmenter = camoseg.train(
        tmp_path / "images", tmp_path / "boxes.json", out=tmp_path / "run", settings=tiny
    )
    assert quality(segmenter) > 0.75
    assert segmenter.evidence.expected["box_iou"].mean > 0.7
    assert segmenter.evidence.scored == {"box": 20}


def test_any_mix_with_the_users_own_validation(tmp_path, tiny):
    collection(tmp_path, 12, masks=range(3), boxes=range(2, 6))
    save(tmp_path / "blank" / "a.png", photo(50)[0] // 3)
    clicks = cvat('<points label="a" points="30,24"/>', "006.png")
    segmenter = camoseg.train(
        tmp_path / "images",
        [tmp_path / "masks", tmp_path / "boxes.json", save(tmp_path / "clicks.xml", clicks)],
        empty=tmp_path / "blank",
        val_images=[tmp_path / "images" / name for name in ("010.png", "011.png")],
        val_labels=tmp_path / "truth",
        out=tmp_path / "run",
        settings=tiny,
    )
    counts = {"mask": 3, "box": 3, "click": 1, "empty": 1, "model": 3}
    assert census(tmp_path / "run") == {(source, "true"): count for source, count in counts.items()}
    assert "2 masks in your validation set" in str(segmenter.evidence)


def test_a_fully_trained_student(tmp_path, tiny_fit):
    collection(tmp_path, 12, masks=range(8))
    student = {"network": "pyramid", "encoder": "test_resnet", "pretrained": False, "size": 64}
    settings = tiny_fit | {"student": student, "fit.min_steps": 60, "fit.max_steps": 60}
    assert (
        quality(
            camoseg.train(
                tmp_path / "images", tmp_path / "masks", out=tmp_path / "run", settings=settings
            )
        )
        > 0.75
    )


def test_one_image_and_a_batch_of_one(tmp_path, tiny):
    collection(tmp_path, 1, masks=[0])
    settings = tiny | {"fit.batch_size": 1, "teacher.model": "never/needed"}
    segmenter = camoseg.train(
        tmp_path / "images", tmp_path / "masks", out=tmp_path / "run", settings=settings
    )
    assert mask_iou(segmenter.predict(photo(0)[0]).mask, photo(0)[1]) > 0.7
    assert "No scores" in str(segmenter.evidence)


def test_no_labels_says_what_is_needed(tmp_path):
    with pytest.raises(camoseg.CamosegError, match="at least one mask, box or click"):
        camoseg.train(collection(tmp_path, 2) / "images", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_the_masks_alone_ship_when_self_training_harms(tmp_path, tiny, monkeypatch):
    from camoseg.recipes.auto import pseudo_labels as labels

    monkeypatch.setattr(
        labels, "second_opinion", lambda probs, *_: SimpleNamespace(probs=1 - probs, doubt=0)
    )
    collection(tmp_path, 120, masks=range(20))
    segmenter = camoseg.train(
        tmp_path / "images", tmp_path / "masks", out=tmp_path / "run", settings=tiny
    )
    assert "clearly worse" in str(segmenter.evidence)
    kept = segmenter.evidence.expected["iou"].mean
    assert f"overlap yours by {kept:.0%}" in (tmp_path / "run" / "report.html").read_text("utf-8")
    assert census(tmp_path / "run") == {("mask", "true"): 20, ("model", "false"): 100}
    assert quality(segmenter) > 0.75


def test_interrupted_again_and_again_it_ends_as_an_unbroken_run(tmp_path, tiny, monkeypatch):
    collection(tmp_path, 28, masks=range(20), boxes=[20, 21])
    settings = tiny | {"fit.max_steps": 12, "self_training.max_doubt": 1}

    def train(out):
        labels = [tmp_path / "masks", tmp_path / "boxes.json"]
        camoseg.train(tmp_path / "images", labels, out=tmp_path / out, settings=settings)

    train("whole")
    calls = Counter()

    def failing(owner, name, at):
        original = getattr(owner, name)

        def wrapped(*arguments, **options):
            calls[name] += 1
            if calls[name] in at:
                raise KeyboardInterrupt
            return original(*arguments, **options)

        monkeypatch.setattr(owner, name, wrapped)

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    failing(learner, "bce_iou", at=(5, 14, 30, 45, 56, 60, 70))
    failing(run_folder, "write_json", at=(2, 4, 6, 8, 12, 19))
    failing(run_folder, "save_model", at=(1,))
    for _ in range(14):
        with pytest.raises(KeyboardInterrupt):
            train("broken")
    train("broken")
    assert weights(tmp_path / "broken") == weights(tmp_path / "whole")
    for name in ("evidence.json", "labels/labels.csv"):
        assert (tmp_path / "broken" / name).read_text() == (tmp_path / "whole" / name).read_text()


def test_a_finished_run_rests_a_changed_one_is_refused_and_a_new_one_reuses_the_cache(
    tmp_path, tiny, monkeypatch
):
    collection(tmp_path, 4, masks=range(2))
    settings = tiny | {"self_training.min_asked": 9, "empty.crops": 0}  # crops move with a mask

    def train(out="run", **options):
        camoseg.train(
            tmp_path / "images",
            tmp_path / "masks",
            out=tmp_path / out,
            settings=settings,
            **options,
        )

    train()
    with monkeypatch.context() as patch:
        patch.setattr(recipe, "_Training", None)
        train()
    with pytest.raises(camoseg.CamosegError, match="seed was 0 and is now 1"):
        train(seed=1)
    save(tmp_path / "masks" / "001.png", np.roll(photo(1)[1], 1))
    with pytest.raises(camoseg.CamosegError, match="001 has changed"):
        train()
    monkeypatch.setattr(Frozen, "__call__", None)
    train("again")
    assert weights(tmp_path / "again") != weights(tmp_path / "run")


def test_a_short_disk_is_refused_at_the_start(tmp_path, tiny, monkeypatch):
    collection(tmp_path, 2, masks=[0])
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(camoseg.CamosegError, match="Free some space"):
        camoseg.train(tmp_path / "images", tmp_path / "masks", out=tmp_path / "run", settings=tiny)


def test_label_completes_masks_and_keeps_edits(tmp_path, tiny):
    collection(tmp_path, 3, masks=[0], boxes=[1])
    settings = {key: value for key, value in tiny.items() if key.startswith("teacher")}

    def label():
        labels = [tmp_path / "masks", tmp_path / "boxes.json"]
        return camoseg.label(tmp_path / "images", labels, out=tmp_path / "out", settings=settings)

    copied, drawn = (read_mask_file(path) for path in label())
    assert np.array_equal(copied.mask, photo(0)[1])
    assert mask_iou(drawn.mask > 0, photo(1)[1]) > 0.85
    assert (copied.ours, drawn.ours) == (False, True)
    assert [row["source"] for row in rows(tmp_path / "out" / "labels.csv")] == ["mask", "box"]
    edited = save(tmp_path / "out" / "masks" / "001.png", photo(9)[1])
    label()
    assert np.array_equal(read_mask_file(edited).mask, photo(9)[1])


def test_the_demo(tmp_path, tiny, monkeypatch):
    from camoseg.api import demo

    # A random encoder cannot see through camouflage, so the scenes here are red discs.
    changes = {"scene": photo, "SETTINGS": tiny, "MASKS": 6, "UNLABELLED": 2, "UNSEEN": 2}
    for name, value in changes.items():
        monkeypatch.setattr(demo, name, value)
    result = camoseg.demo(tmp_path / "demo")
    segmenter = camoseg.load(tmp_path / "demo" / "run", precision="float32")
    unseen = [mask_iou(segmenter.predict(pixels).mask, mask) for pixels, mask in map(photo, (8, 9))]
    assert result.scores.images == 2
    assert 0.75 < result.scores.iou == pytest.approx(np.mean(unseen), abs=0.01)
    assert f"IoU {result.scores.iou:.3f}" in str(result)
    assert result.picture.exists()
    assert f"camoseg annotate {tmp_path}/demo/train/images --out" in str(result).splitlines()[-1]
    assert camoseg.demo(tmp_path / "demo") == result


def test_colour_alone_cannot_solve_the_demo():
    from camoseg.imaging.scenes import scene

    for pixels, mask in map(scene, range(4)):
        bins = (pixels // 16).astype(int) @ (256, 16, 1)
        is_likelier = (
            np.bincount(bins[mask], minlength=4096) / mask.sum()
            > np.bincount(bins[~mask], minlength=4096) / (~mask).sum()
        )
        assert mask_iou(is_likelier[bins], mask) < 0.3  # even knowing this very scene's colours


def test_a_mistyped_setting_can_be_corrected_in_the_same_folder(tmp_path, tiny):
    images = collection(tmp_path, 1, masks=[0]) / "images"
    options = {"labels": tmp_path / "masks", "out": tmp_path / "run"}
    with pytest.raises(camoseg.CamosegError, match="multiple of 14"):
        camoseg.train(images, settings=tiny | {"student.size": 60}, **options)
    assert camoseg.train(images, settings=tiny, **options).size_hw == (56, 56)


def blank(seed):
    """With a green disc, which stands out as an object does."""
    pixels, mask = photo(seed)
    pixels[mask] = (40, 240, 40)
    return pixels


def test_many_empty_images_teach_blanks_and_do_not_drown_the_masks(tmp_path, tiny, capsys):
    collection(tmp_path, 20, masks=range(20))
    for seed in range(300, 500):
        save(tmp_path / "blank" / f"{seed}.png", blank(seed))
    segmenter = camoseg.train(
        tmp_path / "images",
        tmp_path / "masks",
        empty=tmp_path / "blank",
        out=tmp_path / "run",
        settings=tiny | {"empty.most": 120},
    )
    assert "a varied 120 of the 200 empty images" in capsys.readouterr().err
    assert segmenter.evidence.expected["false_alarm_rate"].mean < 0.1
    assert not any(segmenter.predict(blank(seed)).mask.any() for seed in range(600, 606))
    assert quality(segmenter) > 0.75


def test_clicks_are_revised_and_those_still_in_dispute_are_dropped(tmp_path, tiny, monkeypatch):
    def segment(self, view, features, prompt, *, candidates=False):
        """A click alone is answered with the wrong side in a few images, and one is hopeless."""
        answer, number = red_pixels(self, view, features, prompt), int(view.image.path.stem)
        if number == 0 or (number < 4 and prompt.box_xyxy is None):
            answer.logits[:] = -9
            answer.logits[:, :8] = 9
        return answer

    monkeypatch.setattr(Teacher, "segment_each", for_each(segment))
    monkeypatch.setattr(presence_check, "find_sightings", sight := Mock(wraps=find_sightings))
    collection(tmp_path, 18, masks=range(18))
    run = tmp_path / "run"
    camoseg.train(
        tmp_path / "images",
        tmp_path / "masks",
        out=run,
        labels_as="clicks",
        settings=tiny | {"revisions.clicks": 2},
    )
    table = rows(run / "labels" / "labels.csv")
    assert [row["used"] for row in table[:4]] == ["false", "true", "true", "true"]
    for number in range(1, 4):
        label = read_mask_file(run / "labels" / "masks" / f"{number:03}.png").mask > 0
        assert mask_iou(label, photo(number)[1]) > 0.9
    shown_to_the_check = {example.view.image.path.stem for example in sight.call_args.args[1]}
    assert "000" in shown_to_the_check


def test_clicks_add_steps_only_once_revised(tmp_path, tiny, sighted_teacher, monkeypatch):
    monkeypatch.setattr(Learner, "fit", fit := Mock())
    collection(tmp_path, 4, masks=range(4))
    settings = tiny | {"fit.min_steps": 2, "fit.epochs": 9}
    inputs = tmp_path / "images", tmp_path / "masks"
    camoseg.train(*inputs, out=tmp_path / "run", labels_as="clicks", settings=settings)
    first, revised = (call.args[3].steps for call in fit.call_args_list)
    assert first == 2 < revised


@pytest.mark.parametrize("slack", [0, 0.15])
def test_only_loose_boxes_are_revised(tmp_path, tiny, monkeypatch, slack):
    revise = Mock(wraps=recipe.revise_labels)
    monkeypatch.setattr(recipe, "revise_labels", revise)
    boxes = json.loads((collection(tmp_path, 4, boxes=range(4)) / "boxes.json").read_text())
    for box in boxes["annotations"]:
        left, top, width, height = box["bbox"]
        grown = 1 + 2 * slack
        box["bbox"] = [left - slack * width, top - slack * height, grown * width, grown * height]
    labels = save(tmp_path / "boxes.json", boxes)
    segmenter = camoseg.train(tmp_path / "images", labels, out=tmp_path / "run", settings=tiny)
    assert quality(segmenter) > 0.7
    assert revise.called == bool(slack)


@pytest.mark.usefixtures("sighted_teacher")
def test_the_model_is_saved_before_the_rest_of_the_pool_is_encoded(tmp_path, tiny, monkeypatch):
    from camoseg.runtime.encodings import Encodings

    encoded, encode = {False: set(), True: set()}, Encodings._encode

    def note(self, batch):
        encoded[(tmp_path / "run" / "model").exists()] |= {view.image.path for view, _ in batch}
        return encode(self, batch)

    monkeypatch.setattr(Encodings, "_encode", note)
    monkeypatch.setenv("CAMOSEG_CACHE", str(tmp_path / "cache"))
    collection(tmp_path, 24, masks=range(4))
    settings = tiny | {"self_training.min_asked": 6, "fit.max_steps": 12}
    camoseg.train(tmp_path / "images", tmp_path / "masks", out=tmp_path / "run", settings=settings)
    assert (len(encoded[False]), len(encoded[True])) == (10, 14)
