from pathlib import Path

import numpy as np
import pytest
from made import rectangle

from camoseg.imaging.geometry import box_window, mask_iou
from camoseg.imaging.images import ImageFile
from camoseg.imaging.views import View
from camoseg.labelling.revision import revised
from camoseg.teacher.teacher import Answer, Prompt

IMAGE = ImageFile(Path("a.png"), (480, 640), 1)
OBJECTS = rectangle(20, 10, 30, 20) | rectangle(50, 30, 60, 40)  # a tenth of the image's size
VIEWS = [View(IMAGE, (96, 128)), View(IMAGE, (100, 100), (150, 50, 400, 300))]


def filling(view):
    """A teacher that fills any box, and answers a click with a speck."""

    def ask(prompt):
        box = prompt.box_xyxy or (*prompt.points_xy[0], *prompt.points_xy[0] + 10)
        logits = np.full((1, *view.size_hw), -1, np.float32)
        logits[0][box_window(view.place(np.array(box)).ravel(), view.size_hw)] = 1
        return Answer(logits, np.ones(1, np.float32))

    return ask


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize(
    "prompt", [Prompt((170, 70, 340, 240)), Prompt(None, np.array([[230.0, 150]]))]
)
def test_a_loose_box_or_a_click_comes_to_mean_its_own_object(view, prompt):
    ask = filling(view)
    answer, agreement = revised(ask(prompt), prompt, view, OBJECTS.astype(np.float32), ask)
    meant = ask(Prompt((200, 100, 300, 200))).logits
    if prompt.box_xyxy:
        assert np.array_equal(answer.logits, meant)
    else:  # a click also takes in the faint rim that resizing leaves
        assert mask_iou(answer.logits > 0, meant > 0) > 0.8
    assert agreement > 0.95


@pytest.mark.parametrize("prompt", [Prompt((0, 0, 90, 90)), Prompt(None, np.array([[9.0, 9]]))])
def test_the_first_answer_stands_where_the_student_sees_nothing(prompt):
    ask = filling(VIEWS[0])
    first = ask(prompt)
    assert revised(first, prompt, VIEWS[0], OBJECTS.astype(np.float32), ask) == (first, None)


def test_a_click_takes_in_what_the_student_sees_faintly():
    ask, click = filling(VIEWS[0]), Prompt(None, np.array([[230.0, 150]]))
    probs = np.maximum(OBJECTS, 0.2 * rectangle(20, 10, 40, 20)).astype(np.float32)
    answer, _ = revised(ask(click), click, VIEWS[0], probs, ask)
    assert (answer.logits > 0).sum() == pytest.approx(20 * 40, rel=0.15)
