"""Training on thermal stacks, and on folders with damaged files."""

import json
import shutil

import numpy as np
import onnxruntime
import pytest
import torch
from made import collection, photo, rows, samples, save
from PIL import Image

import camoseg
from camoseg.dataset.loading import load_dataset
from camoseg.errors import CamosegError
from camoseg.imaging.geometry import mask_iou
from camoseg.imaging.scaling import Scaling
from camoseg.imaging.stacks import page_path
from camoseg.labels.index import read_index, rows_for
from camoseg.runs.folder import RunFolder


def thermal(seed, warmth=800):
    mask = photo(seed)[1]
    noise = np.random.default_rng(seed).integers(0, 100, mask.shape)
    return (51_000 + 40 * seed + noise + warmth * mask).astype(np.uint16), mask


def save_stack(path, pages):
    first, *rest = map(Image.fromarray, pages)
    return save(path, first, save_all=True, append_images=rest)


@pytest.fixture(scope="module")
def thermal_run(tmp_path_factory, tiny):
    root = tmp_path_factory.mktemp("thermal")
    frames, masks = zip(*map(thermal, range(4)), strict=True)
    save_stack(root / "images/dusk.tif", frames)
    save_stack(root / "masks/dusk.tif", masks)
    save(root / "images/zero.jpg", b"")
    settings = {k: v for k, v in tiny.items() if k not in ("student.encoder", "student.blocks")}
    options = {"settings": settings | {"fit.learning_rate": 0.3}, "network": network()}
    camoseg.train(root / "images", root / "masks", out=root / "run", **options)
    return root / "run"


def network():
    layer = torch.nn.Conv2d(3, 1, 1)
    for parameter in layer.parameters():
        torch.nn.init.zeros_(parameter)
    return layer


def test_a_thermal_model_finds_animals_and_leaves_blank_frames_empty(thermal_run, tmp_path):
    model = camoseg.load(thermal_run, network=network())
    frame, mask = thermal(30)
    found = model.predict(save(tmp_path / "a.png", frame))
    assert mask_iou(found.mask, mask) > 0.9
    assert np.array_equal(found.probs, model.predict(Image.fromarray(frame)).probs)
    assert not model.predict(Image.fromarray(thermal(31, warmth=0)[0])).mask.any()


def test_export_says_how_to_scale_frames_for_the_graph(thermal_run, tmp_path):
    exported = camoseg.export(thermal_run, out=tmp_path / "a.onnx", network=network())
    assert ".scaling.to_8_bits" in str(exported)
    frame, mask = thermal(30)
    grey = camoseg.load(thermal_run, network=network()).scaling.to_8_bits(frame)
    session = onnxruntime.InferenceSession(exported.file)
    (probs,) = session.run(None, {"images": np.dstack([grey] * 3)[None]})[0]
    assert mask_iou(probs > 0.5, mask) > 0.9


def test_the_pages_of_a_stack_are_predicted_as_frames(thermal_run, tmp_path):
    model, out = camoseg.load(thermal_run, network=network()), tmp_path / "found"
    images, truth = thermal_run.parent / "images/dusk.tif", thermal_run.parent / "masks"
    for _ in range(2):
        assert camoseg.predict(model, images, out=out, overlays=True).with_objects == 4
        assert [row["frame"] for row in rows(out / "images.csv")] == ["0", "1", "2", "3"]
        assert camoseg.evaluate(out, truth)["iou"] > 0.9
        assert [sample.kind for sample in samples(images, out).values()] == ["model"] * 4
        (out / "masks/dusk.tif/000003.png").unlink()
        (out / "overlays/dusk.tif/000002.jpg").unlink()


def test_another_stack_of_the_same_name_does_not_get_the_runs_masks(thermal_run, tmp_path):
    other = save_stack(tmp_path / "dusk.tif", [thermal(seed)[0] for seed in (8, 9)])
    own = thermal_run.parent / "images/dusk.tif"
    pages = {page_path(stack, 1): "dusk.tif/000001.png" for stack in (own, other)}
    found = rows_for(pages, read_index(thermal_run))
    assert {page: row.image for page, row in found.items()} == {
        page_path(own, 1): "dusk.tif/000001.png"
    }


def test_a_new_threshold_redraws_overlays_with_the_models_scaling(thermal_run, tmp_path):
    model = camoseg.load(thermal_run, network=network())
    image = save(tmp_path / "blank.png", thermal(31, warmth=0)[0])
    for out, threshold in (("again", 0.5), ("again", 0.6), ("fresh", 0.6)):
        camoseg.predict(model, image, out=tmp_path / out, overlays=True, threshold=threshold)
    again, fresh = (tmp_path / out / "overlays/blank.jpg" for out in ("again", "fresh"))
    assert again.read_bytes() == fresh.read_bytes()


def test_a_model_of_format_1_scales_by_bit_depth(thermal_run, tmp_path):
    file = shutil.copytree(thermal_run / "model", tmp_path / "model") / "model.json"
    description = json.loads(file.read_text())
    assert description.pop("scaling")["rule"] == "range"
    save(file, description | {"format": 1})
    frame = thermal(0)[0]
    prepared = camoseg.load(file.parent, network=network()).prepare(Image.fromarray(frame))
    assert np.array_equal(np.asarray(prepared.picture)[..., 0], (frame / 257).round())


def test_an_unfinished_run_keeps_the_scaling_that_it_began_with(tmp_path):
    fitted = Scaling(least_span=900)
    save(tmp_path / "old/work/precision.json", '"float32"')
    assert RunFolder(tmp_path / "old").pinned_scaling(fitted) == Scaling("bits")
    folder = RunFolder(tmp_path / "new")
    for _ in range(2):
        assert folder.pinned_scaling(fitted) == fitted
        save(tmp_path / "new/work/precision.json", '"float32"')


def test_damaged_files_are_named_and_left_out_unless_most_are_damaged(tmp_path, capsys):
    collection(tmp_path, 4, masks=range(4))
    save(tmp_path / "images/000.png", b"")
    save(tmp_path / "masks/001.png", (tmp_path / "masks/001.png").read_bytes()[:60])
    inputs = tmp_path / "images", tmp_path / "masks"
    assert len(camoseg.check(*inputs).problems) == 2
    dataset = load_dataset(*inputs, unlabelled_is_empty=True)
    dataset.stop_on_error()
    assert [sample.name for sample in dataset.train] == ["002", "003"]
    assert " ".join(capsys.readouterr().err.split()).count("its image is left out") == 2
    save(tmp_path / "images/002.png", b"")
    with pytest.raises(CamosegError, match="3 problems to fix"):
        load_dataset(*inputs).stop_on_error()
