"""Scores of objects and classes."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
from colour_model import CRACKS, PIT, SIZE_HW, ByColour, colour_model, tile
from made import coco, rectangle, samples, save

import camoseg
from camoseg.evaluation.evidence import Evidence, summarise
from camoseg.evaluation.objects import score_objects
from camoseg.labels.masks import IGNORE
from camoseg.labels.objects import Objects
from camoseg.labels.shapes import compressed_counts
from camoseg.runs.validation import measure

CATEGORIES = [{"id": 1, "name": "crack"}, {"id": 2, "name": "pit"}]


@pytest.fixture(autouse=True)
def _tiles(tmp_path, monkeypatch):
    """`both` has two cracks and a pit, and `pit` a pit. The green patch on `odd` is a crack."""
    monkeypatch.chdir(tmp_path)
    truth = {
        "both": [(1, CRACKS[0]), (1, CRACKS[1]), (2, PIT)],
        "pit": [(2, PIT)],
        "odd": [(1, PIT)],
    }
    for name in truth:
        save(Path(f"set/images/{name}.png"), tile(cracks=name == "both"))
    annotations = {
        f"{name}.png": [
            {"category_id": n, "segmentation": {"size": SIZE_HW, "counts": compressed_counts(mask)}}
            for n, mask in objects
        ]
        for name, objects in truth.items()
    }
    save(Path("set/truth.json"), coco(annotations, SIZE_HW) | {"categories": CATEGORIES})


def scored(class_names, **options):
    """`evaluate`'s scores, which must be `benchmark`'s too."""
    segmenter = colour_model(Path("model"), class_names)
    camoseg.predict(segmenter, "set/images", out="out")
    scores = camoseg.evaluate("out", "set/truth.json", **options)
    assert camoseg.benchmark(segmenter, "set", **options).scores["set"] == scores
    return scores


def test_a_model_with_classes():
    scores = scored(("crack", "pit"))
    assert (scores.object_f1, scores.count_error, scores.exact_count_rate) == (1, 0, 1)
    assert scores.class_accuracy == 4 / 5
    assert json.loads(json.dumps(scores.as_dict()))["classes"] == {
        "crack": {"iou": 400 / 544, "precision": 1, "recall": 400 / 544},
        "pit": {"iou": 2 / 3, "precision": 2 / 3, "recall": 1},
    }
    assert camoseg.evaluate("out/masks", "set/truth.json").classes == scores.classes
    table = camoseg.compare(["out"], "set/truth.json", report="page.html")
    assert "| class accuracy | IoU of crack | IoU of pit |" in table.markdown()
    assert "classes.pit.recall" in table.csv()
    assert Path("page.html").read_text("utf-8").count('style="--mask: #00dcff"') == 5


def test_plain_masks_are_counted_by_their_regions():
    scored(("crack", "pit"))
    Path("out/masks").rename("plain")
    scores = camoseg.evaluate("plain", "set/truth.json")
    assert scores.count_error == pytest.approx(1 / 9)
    assert scores.object_f1 == pytest.approx((2 / 5 + 1 + 1) / 3)
    assert (scores.exact_count_rate, scores.class_accuracy) == (pytest.approx(2 / 3), None)
    assert scores.classes["pit"] == {"iou": None, "precision": None, "recall": 1}


def test_another_programs_maps_of_objects_and_classes():
    numbers = (7 * CRACKS[0] + 300 * CRACKS[1] + 2 * PIT).astype(np.uint16)
    for name in ("both", "pit", "odd"):
        save(Path(f"theirs/masks/{name}.png"), numbers > 0)
        save(Path(f"theirs/instances/{name}.png"), numbers)
        save(Path(f"theirs/classes/{name}.png"), (numbers > 0).astype(np.uint8) + (numbers > 2))
    save(Path("theirs/classes/class_names.txt"), "background\npit\ncrack\n")
    scores = camoseg.evaluate("theirs", "set/truth.json")
    assert (scores.count_error, scores.class_accuracy) == (pytest.approx(4 / 3), 4 / 5)


def test_the_evidence_has_objects_and_classes():
    segmenter = colour_model(Path("model"))

    def on_each(held_out, use, _):
        return [use(s, *segmenter.logits([segmenter.prepare(s.image.path)])) for s in held_out]

    learner = SimpleNamespace(rules=segmenter.rules, tile=None, on_each=on_each)
    scores = summarise(measures := measure(learner, list(samples("set").values())))
    recalls = Evidence("", {}, "").with_details(measures).class_recalls
    assert recalls == {"crack": (0.5, 2), "pit": (1, 2)}
    means = [scores[name].mean for name in ("object_f1", "count_error", "class_accuracy")]
    assert means == pytest.approx([1, 0, 3 / 4])  # the two identical tiles count once
    boxes = [{"bbox": [4, 4, 40, 10]}, {"bbox": [30, 40, 12, 12], "category_id": 2}]
    save(Path("boxes.json"), coco({"both.png": boxes}, SIZE_HW) | {"categories": CATEGORIES})
    boxed = measure(learner, [samples("set/images", "boxes.json")["both"]])
    assert {name: its[0][0] for name, its in boxed.items() if name != "peak"} == {
        "miss_rate": 0,
        "box_iou": 1,
        "count_error": 0.5,
        "exact_count_rate": 0,
        "class_accuracy": 1,
    }
    Evidence("", {"first": scores, "last": summarise(boxed)}, "").save(Path("evidence.json"))
    assert "class right   0.750" in str(Evidence.load(Path("evidence.json")))


def test_another_class_rightly_named_is_no_false_alarm():
    scores = scored(("crack", "pit"), classes="crack")
    assert (scores.false_alarm_rate, scores.miss_rate, list(scores.classes)) == (0, 0.5, ["crack"])
    assert scored(("crack", "pit"), classes="pit").false_alarm_rate == 1


@pytest.mark.parametrize("name", ["object", "defect"])
def test_a_model_without_the_class_is_not_blamed_for_finding_another(name):
    scores = scored((name,), classes="crack")
    assert (scores.false_alarm_rate, scores.iou, scores.count_error) == (0, 1, 0)
    assert scores.classes == {"crack": {"iou": 1, "precision": 1, "recall": 1}}


def test_a_model_of_one_class_is_blamed_for_finding_another():
    assert scored(("crack",), classes="crack").false_alarm_rate == 1


@pytest.mark.parametrize("classes", ["flaw=crack+pit", "flaw=*"])
def test_merged_classes(classes):
    scores = scored(("crack", "pit"), classes=classes)
    assert (scores.classes["flaw"]["iou"], scores.class_accuracy, scores.object_f1) == (1, None, 1)


def test_an_object_in_an_ignored_area_is_not_counted():
    truth = PIT + rectangle(0, 0, 40, 20, SIZE_HW) * np.uint8(IGNORE)
    found = Objects.of_regions(PIT | CRACKS[0] | CRACKS[1])
    assert score_objects(found, Objects.of_regions(PIT), truth).means()["object_f1"] == 1


def test_onnx_gives_classes_and_cores():
    segmenter = colour_model(Path("model"))
    camoseg.export("model", out="a.onnx", network=ByColour())
    session = onnxruntime.InferenceSession("a.onnx")
    assert [output.name for output in session.get_outputs()] == [
        "probabilities",
        "classes",
        "cores",
    ]
    notes = session.get_modelmeta().custom_metadata_map
    assert json.loads(notes["class_names"]) == ["crack", "pit"]
    assert json.loads(notes["object_rules"])["core_level"] == 0.5
    pixels = tile().repeat(2, axis=1)
    probs, classes, cores = (maps[0] for maps in session.run(None, {"images": pixels[None]}))
    found = segmenter.predict(pixels)
    assert probs == pytest.approx(found.probs, abs=0.02)
    for index, class_id in enumerate(found.class_ids):
        assert classes[:, found.instances == index + 1].mean(axis=1).argmax() == class_id
    assert cores[8, 48] < 0.5 < cores[8, 20]
