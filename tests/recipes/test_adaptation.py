import numpy as np
import pytest
import torch
from made import coco, collection, photo, samples, save

import camoseg
from camoseg.imaging.geometry import extent
from camoseg.recipes.fcl_cod.adaptation import Adaptation
from camoseg.recipes.fcl_cod.settings import PRESETS
from camoseg.runtime.hardware import Hardware
from camoseg.settings import changed
from camoseg.teacher.teacher import Prompt, Teacher, TeacherSettings
from camoseg.training.loop import default_collate


@pytest.fixture(params=["sam", "sam2"])
def adapt(request, models, tmp_path, cpu):
    """Stage 1 on one picture with two boxes."""
    save(tmp_path / "images" / "a.png", photo()[0])
    boxes = [{"bbox": [5, 5, 30, 25]}, {"bbox": [30, 10, 30, 30]}]
    labelled = samples(tmp_path / "images", save(tmp_path / "b.json", coco({"a.png": boxes})))
    teacher = {"model": str(models / request.param), "size": 128}

    def make(hardware=cpu, **changes):
        settings = changed(PRESETS["small"], {"teacher": teacher, "adaptation.steps": 3} | changes)
        return Adaptation(list(labelled.values()), settings, hardware)

    return make


def batch_of(adaptation):
    return default_collate([adaptation.data.item(0, np.random.default_rng(0))])


def gradients(adaptation):
    adaptation.sam.adapters.zero_grad()
    with adaptation.hardware.training_autocast():
        adaptation.loss(batch_of(adaptation)).backward()
    return [weight.grad for weight in adaptation.sam.adapters.parameters()]


def logits(adaptation):
    batch = batch_of(adaptation)
    return adaptation.sam.predict(batch["weak"], batch["boxes_xyxy"][0])[0].logits


def test_adapters_start_as_nothing_then_learn_while_sam_stays(adapt, tmp_path):
    adaptation = adapt()
    sam, before = adaptation.sam, logits(adaptation)
    own = {k: v.clone() for k, v in sam.model.state_dict().items() if ".adapters." not in k}
    with sam.original():
        assert torch.allclose(logits(adaptation), before, atol=1e-7)
    assert len(before) == 2

    adaptation.run(tmp_path / "checkpoint").save(tmp_path / "adapter")
    assert not torch.equal(logits(adaptation), before)
    with sam.original():
        assert torch.allclose(logits(adaptation), before, atol=1e-7)
    assert all(torch.equal(value, sam.model.state_dict()[name]) for name, value in own.items())


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "auto"])
def test_every_adapter_weight_has_a_gradient_after_the_first_update(adapt, tmp_path, precision):
    adaptation = adapt(Hardware.detect("cpu", precision), **{"adaptation.steps": 1})
    adaptation.run(tmp_path / "checkpoint").save(tmp_path / "adapter")
    assert all(g.isfinite().all() and g.any() for g in gradients(adaptation))
    learning = [weight for weight in adaptation.sam.model.parameters() if weight.grad is not None]
    assert len(learning) == len(list(adaptation.sam.adapters.parameters()))


def test_checkpointing_changes_no_gradient(adapt):
    recomputed = gradients(adapt(**{"adaptation.gradient_checkpointing": True}))
    assert all(map(torch.allclose, gradients(adapt()), recomputed))


def test_the_teacher_loads_what_was_learned(adapt, tmp_path, cpu, cache):
    adaptation = adapt(adaptation={"learning_rate": 0.1, "warm_steps": 1})
    adaptation.run(tmp_path / "checkpoint").save(tmp_path / "run" / "adapter.safetensors")
    view, (box, *_) = adaptation.data.views[0]
    pixels = torch.from_numpy(view.pixels()).permute(2, 0, 1)[None]
    learned = adaptation.sam.encoder(pixels)["image"][0]

    def embedding(adapter):
        settings = adaptation.settings.teacher.model_copy(update={"adapter": adapter})
        teacher = Teacher(settings, cpu, cache)
        assert teacher.segment(view, teacher.encodings[view], Prompt(box)).logits.ndim == 3
        return (teacher.encodings[view]["image"] - learned).abs().max() / learned.abs().max()

    assert embedding(None) > 0.01 > 0.001 > embedding(str(tmp_path / "run"))


def test_a_wrong_adapter_is_refused(adapt, tmp_path, models, cpu, cache):
    adaptation = adapt()
    adaptation.sam.adapter().save(tmp_path / "adapter")
    model = adaptation.settings.teacher.model
    other = str(models / ("sam" if model.endswith("2") else "sam2"))
    for name, file, message in (
        (other, tmp_path / "adapter", f"Set teacher.model={model}"),
        (model, save(tmp_path / "cut", (tmp_path / "adapter").read_bytes()[:200]), "damaged"),
        (model, models / "dino" / "model.safetensors", "not an adapter"),
        (model, tmp_path / "images", "does not exist"),
    ):
        with pytest.raises(camoseg.CamosegError, match=message):
            Teacher(TeacherSettings(model=name, size=128, adapter=str(file)), cpu, cache)


def test_boxes_follow_the_flips(tmp_path, models, cpu):
    labelled = samples(collection(tmp_path, 1, boxes=[0]) / "images", tmp_path / "boxes.json")
    settings = changed(PRESETS["small"], {"teacher": {"model": str(models / "sam"), "size": 64}})
    data, seen = Adaptation(list(labelled.values()), settings, cpu).data, set()
    for seed in range(16):
        item = data.item(0, np.random.default_rng(seed))
        seen.add(box := extent(item["weak"][0].numpy() > 200))
        assert item["boxes_xyxy"].tolist() == [list(box)]
    assert len(seen) == 4
