"""Masks that a model drew, on their way back from an editor."""

import json

import numpy as np
import pytest
from made import coco, messages, objects_of, photo, rectangle, samples, save

import camoseg
from camoseg.dataset.loading import load_dataset
from camoseg.labels.drafts import draft_class
from camoseg.labels.formats.writing import Labelled, write_labels
from camoseg.labels.index import Indexed, write_index
from camoseg.labels.masks import write_mask

DRAFT, OTHER, BLANK = rectangle(10, 10, 40, 40), rectangle(30, 5, 60, 25), rectangle(0, 0, 0, 0)


@pytest.fixture
def root(tmp_path):
    for seed, name in enumerate("ab"):
        save(tmp_path / "images" / f"{name}.png", photo(seed)[0])
    export(tmp_path, DRAFT)
    return tmp_path


def export(root, mask, doubt=0.1, folder="drafts", name="a"):
    image = Labelled(name, f"{name}.png", mask.shape, objects_of(mask, draft_class(folder)), doubt)
    write_labels(root / folder, "coco", [image])


def kind(root, *labels, **options):
    return samples(root / "images", [root / name for name in labels], **options)["a"].kind


@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        (DRAFT, "model"),
        (rectangle(11, 9, 41, 42), "model"),
        (DRAFT | rectangle(40, 24, 43, 27), "mask"),
        (BLANK, "unlabelled"),
    ],
    ids=["same", "redrawn", "corrected", "deleted"],
)
def test_a_draft_is_known_in_an_editors_png(root, returned, expected):
    save(root / "edited" / "a.png", returned)
    assert kind(root, "drafts", "edited") == expected


def test_a_crack_drawn_elsewhere_is_a_correction(root):
    export(root, rectangle(5, 10, 60, 12), folder="cracks")
    for top, expected in [(11, "model"), (30, "mask")]:
        save(root / "edited" / "a.png", rectangle(5, top, 60, top + 2))
        assert kind(root, "cracks", "edited") == expected


def test_another_exports_record_does_not_make_a_draft_true(root):
    export(root, OTHER, folder="later")
    document = json.loads((root / "drafts/annotations.json").read_text())
    returned = save(root / "returned.json", document | {"info": {}})
    assert kind(root, "later", returned) == "model"
    assert (
        "which you" in messages(root / "images", [root / "later", returned], severity="warning")[0]
    )


def test_a_namesakes_blank_is_not_a_deleted_draft(tmp_path):
    for seed, site in enumerate(["north", "south"]):
        save(tmp_path / "images" / site / "a.png", photo(seed)[0])
        save(tmp_path / "edited" / site / "a.png", BLANK)
    export(tmp_path, DRAFT, name="north/a")
    found = samples(tmp_path / "images", [tmp_path / "drafts", tmp_path / "edited"])
    assert (found["north/a"].kind, found["south/a"].kind) == ("unlabelled", "empty")


def test_a_deleted_draft_is_known_when_its_folders_have_been_flattened(root):
    export(root, DRAFT, folder="nested", name="north/a")
    save(root / "edited" / "a.png", BLANK)
    assert kind(root, "nested", "edited") == "unlabelled"


def corrected(root):
    """The editor's file for `drafts`, with OTHER in the place of its mask."""
    export(root / "editor", OTHER)
    document = json.loads((root / "editor/drafts/annotations.json").read_text())
    return save(root / "corrected.json", document | {"info": {}})


def test_a_correction_outlives_a_later_export_that_has_learned_it(root):
    export(root, rectangle(31, 5, 60, 26), folder="later")
    assert kind(root, "drafts", corrected(root), "later") == "mask"


def test_a_correction_stays_true_through_label(root):
    labels = [root / "drafts", corrected(root)]
    camoseg.label(root / "images", labels, out=root / "all", format="coco")
    assert kind(root, "all") == "mask"


@pytest.mark.parametrize(
    ("own", "expected"), [(OTHER, "mask"), (rectangle(11, 9, 41, 42), "mask"), (BLANK, "empty")]
)
def test_a_draft_never_replaces_a_persons_label(root, own, expected):
    save(root / "masks" / "a.png", own)
    sample = samples(root / "images", [root / "masks", root / "drafts"])["a"]
    assert sample.kind == expected
    assert np.array_equal(sample.mask(), own)


def test_a_draft_deleted_in_yolo_is_not_known_to_be_empty(root):
    save(root / "yolo" / "a.txt", "")
    save(root / "yolo" / "b.txt", "0 0.5 0.5 0.2 0.2")
    assert (kind(root, "yolo"), kind(root, "drafts", "yolo")) == ("empty", "unlabelled")


def test_a_box_in_a_drafts_place_replaces_it(root):
    boxes = save(root / "boxes.json", coco({"a.png": [{"bbox": [10, 10, 30, 30]}]}))
    sample = samples(root / "images", [root / "drafts", boxes])["a"]
    assert (sample.kind, sample.mask().any()) == ("box", False)


def write_output(out, image, doubt, source="model"):
    save(out / "camoseg.json", {})
    write_mask(out / "masks" / "a.png", DRAFT)
    write_index(out, [Indexed("a", "a.png", str(image), source, doubt)])


@pytest.mark.parametrize("labels", ["doubted", "found", "found/masks"])
@pytest.mark.parametrize(("doubt", "expected"), [(0.2, "model"), (0.8, "unlabelled")])
def test_a_doubted_mask_is_left_to_be_drawn_again(root, labels, doubt, expected):
    export(root, DRAFT, doubt, "doubted")
    write_output(root / "found", root / "images/a.png", doubt)
    save(root / "masks" / "b.png", OTHER)

    def trained(*more):
        return load_dataset(root / "images", [root / labels, *more]).without_doubted().train[0].kind

    assert (trained(root / "masks"), trained()) == (expected, "model")


def test_a_doubted_mask_stays_if_it_came_from_a_box(root):
    write_output(root / "found", root / "images/a.png", 0.8, "box")
    save(root / "masks" / "b.png", OTHER)
    dataset = load_dataset(root / "images", [root / "found", root / "masks"])
    assert dataset.without_doubted().train[0].kind == "model"


def test_a_known_blank_stays_one_whatever_a_model_drew(root):
    write_output(root / "found", root / "images/a.png", 0.8)
    save(root / "masks" / "b.png", OTHER)
    labels, blank = [root / "found", root / "masks"], root / "images/a.png"
    dataset = load_dataset(root / "images", labels, empty=blank)
    assert dataset.without_doubted().train[0].kind == "empty"


def test_an_unedited_draft_does_not_undo_a_decision(root):
    write_output(root / "found", root / "images/a.png", 0.2)
    item = {"image": "a.png", "name": "a", "decision": "empty"}
    document = {"camoseg_decisions": 1, "run": str(root / "found"), "images": [item]}
    assert kind(root, save(root / "decisions.json", document), "drafts") == "empty"


def test_a_decision_stays_with_its_photo_and_not_its_name(root):
    write_output(root / "found", save(root / "new" / "a.png", photo(7)[0]), 0.2)
    item = {"image": "a.png", "name": "a", "decision": "empty"}
    document = {"camoseg_decisions": 1, "run": str(root / "found"), "images": [item]}
    decisions = save(root / "decisions.json", document)
    assert load_dataset(root / "images", decisions).train[0].kind == "unlabelled"
    assert "which is not" in messages(root / "images", decisions, severity="warning")[0]
    both = samples([root / "images", root / "new"], decisions)
    assert (both["images/a"].kind, both["new/a"].kind) == ("unlabelled", "empty")
