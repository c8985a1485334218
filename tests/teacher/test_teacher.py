import numpy as np
import pytest
import torch
import transformers
from made import coco, photo, save
from PIL import Image

import camoseg
from camoseg.imaging.geometry import mask_iou
from camoseg.imaging.images import inspect_image
from camoseg.labels.masks import read_mask_file
from camoseg.networks.layers import normalise, resize
from camoseg.runtime import hub
from camoseg.runtime.hardware import Hardware
from camoseg.teacher.teacher import Prompt, Teacher, TeacherSettings

PROMPT = Prompt((10, 8, 50, 40), np.array([[30.0, 20.0], [35.0, 25.0]]))


@pytest.fixture
def image(tmp_path):
    return inspect_image(save(tmp_path / "a.png", photo()[0]))


def answer(teacher, image, **options):
    view = teacher.view(image)
    return teacher.segment(view, teacher.encodings[view], PROMPT, **options)


@pytest.mark.parametrize(
    ("name", "kind", "scale"), [("sam", "SamModel", (2, 2)), ("sam2", "Sam2Model", (2, 8 / 3))]
)
def test_answers_as_the_stock_model_does(models, cache, cpu, image, name, kind, scale):
    teacher = Teacher(TeacherSettings(model=str(models / name), size=128), cpu, cache)
    pixels = normalise(torch.from_numpy(teacher.view(image).pixels()).permute(2, 0, 1)[None])
    with torch.no_grad():
        logits = (
            getattr(transformers, kind)
            .from_pretrained(models / name)(
                pixel_values=torch.nn.functional.pad(pixels, (0, 0, 0, 128 - pixels.shape[2])),
                input_boxes=torch.tensor(np.multiply(PROMPT.box_xyxy, scale * 2) - 0.5).float()[
                    None, None
                ],
                input_points=torch.tensor(PROMPT.points_xy * scale - 0.5).float()[None, None],
            )
            .pred_masks[0]
        )
    expected = resize(logits, (128, 128))[0, :, :96] if name == "sam" else logits[0]
    found = answer(teacher, image, candidates=True).logits
    assert np.abs(found - expected.numpy()).max() < 0.01 * expected.abs().max()


@pytest.mark.parametrize("precision", ["auto", "bfloat16"])
@pytest.mark.parametrize(("name", "shape"), [("sam", (1, 48, 64)), ("sam2", (1, 16, 16))])
def test_runs_at_another_size(models, cache, image, name, shape, precision):
    teacher = Teacher(
        TeacherSettings(model=str(models / name), size=64),
        Hardware.detect("auto", precision),
        cache,
    )
    logits = answer(teacher, image).logits
    assert logits.shape == shape
    assert np.isfinite(logits).all()


@pytest.mark.parametrize("name", ["sam", "sam2"])
def test_prompts_in_batches_get_their_own_answers(models, cache, cpu, image, name, monkeypatch):
    teacher = Teacher(TeacherSettings(model=str(models / name), size=64), cpu, cache)
    view, earlier = teacher.view(image), np.eye(16, dtype=np.float32)
    prompts = [Prompt((x, 8, 50, 40)) for x in (2, 20, 40)] + [PROMPT]
    prompts += [Prompt(None, PROMPT.points_xy + shift) for shift in (0, 9)]
    prompts += [Prompt(PROMPT.box_xyxy, logits=earlier * sign) for sign in (9, -9)]
    features = teacher.encodings[view]
    singly = [teacher.segment(view, features, prompt) for prompt in prompts]
    monkeypatch.setattr(Hardware, "batch_size", 2)
    for found, expected in zip(teacher.segment_each(view, features, prompts), singly, strict=True):
        assert np.abs(found.logits - expected.logits).max() < 1e-3 * np.abs(expected.logits).max()
        assert found.scores == pytest.approx(expected.scores, abs=1e-5)


def test_another_kind_of_model_is_refused(models, cache, cpu):
    with pytest.raises(camoseg.CamosegError, match="must be SAM or SAM 2"):
        Teacher(TeacherSettings(model=str(models / "dino")), cpu, cache)


def test_the_real_teacher_labels_a_tiny_object_in_a_huge_image(tmp_path):
    try:
        hub.fetch(TeacherSettings().model)
    except camoseg.CamosegError as error:
        pytest.skip(str(error))
    pixels = np.array(Image.new("RGB", (7000, 4096), (60, 90, 50)))
    y, x = np.ogrid[:4096, :7000]
    truth = (y - 3010) ** 2 + (x - 5510) ** 2 < 100
    pixels[truth] = (220, 200, 120)
    image = save(tmp_path / "huge.jpg", pixels, quality=95)
    boxes = save(
        tmp_path / "a.json", coco({"huge.jpg": [{"bbox": [5499, 2999, 23, 23]}]}, (4096, 7000))
    )
    (path,) = camoseg.label(image, boxes, out=tmp_path / "out")
    assert mask_iou(read_mask_file(path).mask > 0, truth) > 0.75
