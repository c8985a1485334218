import numpy as np
import pytest
from made import photo, save

from camoseg.imaging.images import inspect_image
from camoseg.teacher.teacher import Prompt, Teacher, TeacherSettings


@pytest.mark.parametrize("name", ["sam", "sam2"])
def test_outside_points_and_an_earlier_mask_reach_the_decoder(name, models, cpu, cache, tmp_path):
    teacher = Teacher(TeacherSettings(model=str(models / name), size=64), cpu, cache)
    pixels, mask = photo()
    view = teacher.view(inspect_image(save(tmp_path / "a.png", pixels)))
    first, second = np.array([[30.0, 20.0]]), np.array([[5.0, 5.0]])
    prompts = [
        Prompt(None, np.vstack([first, second])),
        Prompt(None, first, outside_xy=second),
        Prompt(None, first, outside_xy=second, logits=np.where(mask, 9, -9).astype(np.float32)),
    ]
    answers = [teacher.segment(view, teacher.encodings[view], prompt) for prompt in prompts]
    assert len({answer.logits.tobytes() for answer in answers}) == 3
