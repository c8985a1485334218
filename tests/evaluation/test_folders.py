import numpy as np
import pytest
from label_cases import CASES, DRAWN
from made import coco, photo, rectangle, save

import camoseg
from camoseg.labels.masks import write_mask
from camoseg.labels.probabilities import write_probabilities

MASK, BLANK = photo()[1], np.zeros((48, 64), bool)


def folder(path, **masks):
    for name, mask in masks.items():
        save(path / f"{name}.png", mask)
    return path


def test_the_published_figures(real_data):
    scores = camoseg.evaluate(real_data / "camo/ainet-predictions", real_data / "camo/test/masks")
    expected = [
        0.839684,
        0.792575,
        0.056062,
        0.911642,
        0.909259,
        0.912641,
        0.817614,
        0.817086,
        0.827298,
    ]
    assert list(scores.as_dict().values())[:9] == pytest.approx(expected, abs=1e-6)
    assert scores.images == 248


def test_empty_images_are_counted_apart(tmp_path):
    truth = folder(tmp_path / "truth", a=MASK, b=MASK, c=BLANK, d=BLANK)
    perfect = camoseg.evaluate(truth, truth)
    assert (perfect.s_measure, perfect.weighted_f, perfect.iou, perfect.mae) == pytest.approx(
        (1, 1, 1, 0)
    )
    assert (perfect.images, perfect.empty_images, perfect.false_alarm_rate) == (2, 2, 0)
    half = camoseg.evaluate(folder(tmp_path / "found", a=MASK, b=BLANK, c=MASK, d=BLANK), truth)
    assert (half.iou, half.miss_rate, half.false_alarm_rate) == (0.5, 0.5, 0.5)


def test_a_missing_prediction_is_an_error(tmp_path):
    with pytest.raises(
        camoseg.CamosegError, match=r"no prediction for 1 true mask, such as b\.png"
    ):
        camoseg.evaluate(
            folder(tmp_path / "found", a=MASK), folder(tmp_path / "truth", a=MASK, b=MASK)
        )


def test_sizes_are_matched_to_the_truth(tmp_path):
    doubled = MASK.repeat(2, axis=0).repeat(2, axis=1)
    assert (
        camoseg.evaluate(
            folder(tmp_path / "found", a=doubled), folder(tmp_path / "truth", a=MASK)
        ).iou
        > 0.99
    )


def test_truth_of_the_unrotated_pixels(tmp_path):
    truth, upright = folder(tmp_path / "truth", a=MASK), np.rot90(MASK, -1)
    write_probabilities(tmp_path / "ours" / "probabilities" / "a.png", upright * np.uint8(255), 6)
    assert camoseg.evaluate(tmp_path / "ours", truth).iou == 1
    with pytest.raises(camoseg.CamosegError, match="quarter turn"):
        camoseg.evaluate(folder(tmp_path / "theirs", a=upright), truth)


@pytest.mark.parametrize(("case", "drawn"), [("coco", "frog"), ("yolo", "0")])
def test_truth_in_other_formats_but_never_boxes(tmp_path, case, drawn):
    found, truth = (
        folder(tmp_path / "found", frog=DRAWN),
        save(tmp_path / CASES[case][0], CASES[case][1]),
    )
    assert camoseg.evaluate(found, truth, classes=drawn).iou == 1
    with pytest.raises(camoseg.CamosegError, match="no masks or polygons"):
        camoseg.evaluate(found, truth)


def test_masks_named_with_both_endings_and_listed_empty_images(tmp_path):
    found = folder(tmp_path / "found", a=MASK)
    assert camoseg.evaluate(found, save(tmp_path / "truth" / "a.jpg.png", MASK)).iou == 1
    listed = save(tmp_path / "a.json", coco({"a.jpg": [], "b.jpg": []}))
    with pytest.raises(camoseg.CamosegError, match="no prediction"):
        camoseg.evaluate(found, listed, unlabelled_is_empty=True)


def test_a_models_masks_are_truth_only_where_there_is_no_other(tmp_path, capsys):
    for name in "ab":
        save(tmp_path / f"found/{name}.png", rectangle(4, 4, 20, 20))
        write_mask(tmp_path / f"truth/{name}.png", rectangle(4, 4, 20, 20))
    assert camoseg.evaluate(tmp_path / "found", tmp_path / "truth").images == 2
    assert "agreement" in capsys.readouterr().err
    save(tmp_path / "truth/b.png", rectangle(4, 4, 20, 12))
    scores = camoseg.evaluate(tmp_path / "found", tmp_path / "truth")
    assert (scores.images, scores.iou) == (1, 0.5)
    assert "1 image not scored" in capsys.readouterr().err
