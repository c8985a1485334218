import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from jobs import for_each, red_pixels
from made import coco, rectangle, samples, save

from camoseg.imaging.geometry import box_fit
from camoseg.labelling.doubt import on_the_scale_of, own_doubt
from camoseg.labelling.prompts import hybrid_prompt, safe_centre
from camoseg.labelling.weak import complete
from camoseg.labelling.zoom import crop_around
from camoseg.teacher.teacher import Prompt, Teacher, TeacherSettings


def test_an_empty_mask_gives_no_prompt():
    assert hybrid_prompt(np.zeros((9, 9), bool), (9, 9)) is None


def test_one_box_and_a_point_for_each_region_but_not_for_specks():
    mask = rectangle(4, 4, 14, 24) | rectangle(30, 10, 40, 20) | rectangle(60, 44, 61, 45)
    prompt = hybrid_prompt(mask, (96, 192))
    assert prompt.box_xyxy == (12, 8, 120, 48)
    assert prompt.points_xy.tolist() == [[27, 28], [105, 30]]


def test_a_hollow_region_is_searched_along_its_long_axis():
    frame = rectangle(0, 0, 41, 11) & ~rectangle(3, 3, 38, 8)
    x, y = safe_centre(frame)
    assert (abs(x - 20.5), y) == (18, 5.5)  # the nearest pixel of all would be 3 above or below


@given(arrays(bool, (7, 9)).filter(np.any))
def test_a_safe_centre_is_always_inside(region):
    x, y = safe_centre(region)
    assert region[int(y), int(x)]


@given(st.integers(0, 6900), st.integers(0, 3990), st.integers(1, 1500), st.integers(1, 1500))
def test_a_crop_holds_its_box(left, top, width, height):
    box = left, top, min(left + width, 7000), min(top + height, 4000)
    crop = crop_around(box, (4000, 7000)) or (0, 0, 7000, 4000)
    assert 0 <= crop[0] <= box[0] < box[2] <= crop[2] <= 7000
    assert 0 <= crop[1] <= box[1] < box[3] <= crop[3] <= 4000


def test_own_doubt_grows_with_vagueness():
    mask = rectangle(0, 0, 32, 48).astype(np.float32)
    doubts = [own_doubt(probs) for probs in (mask, 0.2 + 0.6 * mask, 0.4 * mask)]
    assert doubts == pytest.approx([0, 1 - 0.8 / 1.2, 1], abs=1e-5)
    assert own_doubt(0.4 * mask, expects_blanks=True) == pytest.approx(0.8)


def test_own_doubts_keep_their_order_on_the_teachers_scale():
    known, own = np.linspace(0, 1, 21).tolist(), [0.03, 0.01, 0.02, 0.04]
    assert on_the_scale_of(known, own) == pytest.approx([5 / 8, 1 / 8, 3 / 8, 7 / 8])
    assert on_the_scale_of(known[:3], own) == own


def test_a_spill_is_cut_back_and_doubted(tmp_path, models, cache, cpu, monkeypatch):
    def spill(self, view, features, prompt, **options):
        return red_pixels(self, view, features, Prompt((0, 0, 64, 48)), **options)

    monkeypatch.setattr(Teacher, "segment_each", for_each(spill))
    red = rectangle(10, 10, 50, 30)
    image = save(tmp_path / "a.png", np.dstack([red * np.uint8(255)] * 3))
    teacher = Teacher(TeacherSettings(model=str(models / "sam2"), size=64), cpu, cache)
    tight, spilled = (
        complete(
            samples(image, save(tmp_path / "a.json", coco({"a.png": [{"bbox": box}]})))["a"],
            teacher,
        )
        for box in ([10, 10, 40, 20], [10, 10, 20, 20])
    )
    assert np.array_equal(tight.mask, red)
    assert np.array_equal(spilled.mask, rectangle(10, 10, 31, 30))
    assert tight.doubt < 0.1 < 0.5 < spilled.doubt


def test_box_fit_joins_parts_and_counts_strays():
    parts = rectangle(10, 10, 14, 14) | rectangle(26, 26, 30, 30)
    assert box_fit(parts, [(10, 10, 30, 30)]) == 1
    assert box_fit(parts | rectangle(40, 0, 50, 10), [(10, 10, 30, 30)]) == 0.8
    assert box_fit(parts & False, [(10, 10, 30, 30)]) == 0
