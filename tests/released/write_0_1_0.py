"""How `0.1.0.tar.xz` was made. This script runs on commit e6990b3, and on no later code:

    git worktree add ../released e6990b3
    PYTHONPATH=../released/src:../released/tests python tests/released/write_0_1_0.py

The archive holds generated photos, tiny random networks, everything that the release wrote from
them, and the release's own results in `expected.json` and `expected.npz`. The word ROOT stands for
the archive's folder wherever the release stored an absolute path. Never write the archive again
to make a test pass: users have folders like these.
"""

import os
import shutil
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import av
import numpy as np
import torch
import transformers
from camoseg.data.images import inspect_image
from camoseg.data.masks import mask_digest, read_mask_file
from jobs import red_pixels
from made import collection, photo, samples, save

import camoseg
from camoseg.api import predictor
from camoseg.runtime.cache import Cache
from camoseg.runtime.hardware import Hardware
from camoseg.teacher.teacher import Prompt, Teacher, TeacherSettings
from camoseg.training import checkpoint, loop

ARCHIVE = Path(__file__).absolute().with_name("0.1.0.tar.xz")
LABELS = ["masks", "boxes.json"]
TEACHER = {"precision": "float32", "teacher.model": "sam", "teacher.size": 64}
FIT = {"student.size": 56, "fit.batch_size": 4, "fit.learning_rate": 0.01}
DINO = {"student.network": "dino", "student.encoder": "dino", "student.blocks": [1]}
STEPS = {"fit.min_steps": 40, "fit.max_steps": 40, "self_training.rounds": 1}
SETTINGS = {
    "run": TEACHER | DINO | FIT | STEPS,
    "unfinished-run": TEACHER | FIT | STEPS | {"fit.learning_rate": 0.1},
    "labelled": TEACHER,
}


def write_inputs():
    collection(Path(), 26, masks=range(20), boxes=[20, 21])
    for seed, name in enumerate(["a/1.png", "b/1.png", "b/1.jpg", "c.jpg"], 50):
        save(Path("survey", name), photo(seed)[0])
    with av.open("survey/d.mp4", "w") as container:
        stream = container.add_stream("h264", 10, {"crf": "10"}, width=64, height=48)
        for seed in range(4):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(photo(seed)[0], "rgb24")))
        container.mux(stream.encode())

    torch.manual_seed(0)
    small = {"hidden_size": 16, "num_attention_heads": 2}
    dino = transformers.Dinov2Config(**small, num_hidden_layers=1, image_size=56, patch_size=14)
    transformers.Dinov2Model(dino).half().save_pretrained("dino")
    vision = small | {"num_hidden_layers": 1, "output_channels": 16, "image_size": 64}
    vision |= {"mlp_dim": 16, "num_pos_feats": 8, "global_attn_indexes": [0]}
    sam = transformers.SamConfig(
        vision_config=vision | {"initializer_range": 0.1},
        prompt_encoder_config={"hidden_size": 16, "image_size": 64},
        mask_decoder_config=small | {"mlp_dim": 16, "iou_head_hidden_dim": 8},
        initializer_range=0.3,
    )
    transformers.SamModel(sam).half().save_pretrained("sam")


def interrupted(owner, name, when):
    """Patch a function to raise KeyboardInterrupt after the call for which `when` is true."""
    original = getattr(owner, name)

    def call(*arguments):
        original(*arguments)
        if when(*arguments):
            raise KeyboardInterrupt

    return patch.object(owner, name, call)


def write_runs():
    camoseg.train("images", LABELS, out="run", settings=SETTINGS["run"])
    camoseg.label("images", "boxes.json", out="labelled", settings=SETTINGS["labelled"])
    # A one-layer student keeps the checkpoint small.
    options = {"network": torch.nn.Conv2d(3, 1, 1), "settings": SETTINGS["unfinished-run"]}
    with (
        patch.object(loop, "CHECKPOINT_SECONDS", 0),
        interrupted(checkpoint, "save", lambda *arguments: arguments[-1] == (1, 20)),
        suppress(KeyboardInterrupt),
    ):
        camoseg.train("images", LABELS, out="unfinished-run", **options)
    assert Path("unfinished-run/work").is_dir()


def write_predictions():
    camoseg.predict("run", "survey", out="found", precision="float32")
    camoseg.predict("run", "images", out="scored", precision="float32")
    with (
        interrupted(predictor, "refresh_mask", lambda path, _: path.stem == "000002"),
        suppress(KeyboardInterrupt),
    ):
        camoseg.predict("run", "survey", out="unfinished-found", precision="float32")


def write_reviews():
    """Draft exports, and the file that the report's Save button downloads."""
    for format in ("coco", "yolo", "cvat"):
        camoseg.export_labels("run", out=f"drafts-{format}", format=format)
    decided = []
    for name, decision in {"022": "accept", "023": "reject", "024": "empty"}.items():
        digest = mask_digest(read_mask_file(Path(f"run/labels/masks/{name}.png")).mask > 0)
        decided.append({"image": f"{name}.png", "name": name, "mask": digest, "decision": decision})
    document = {"camoseg_decisions": 1, "run": f"{Path.cwd()}/run/", "images": decided}
    save(Path("decisions.json"), document)


def write_adapter():
    """Return what the adapted teacher answers to a box."""
    changes = {"fit.epochs": 1, "adaptation": {"steps": 4, "warm_steps": 1, "learning_rate": 0.05}}
    settings = TEACHER | DINO | FIT | changes
    with patch.object(Teacher, "segment", red_pixels):
        camoseg.train("images", "boxes.json", out="fcl", recipe="fcl-cod", settings=settings)
    shutil.move("fcl/adapter.safetensors", ".")
    shutil.rmtree("fcl")

    def answer(adapter):
        settings = TeacherSettings(model="sam", size=64, adapter=adapter)
        with Cache() as cache:
            teacher = Teacher(settings, Hardware.detect("cpu", "float32"), cache)
            view = teacher.view(inspect_image(Path("images/010.png")))
            return teacher.segment(view, teacher.encodings[view], Prompt((9, 9, 50, 40))).logits

    adapted = answer("adapter.safetensors")
    assert np.abs(adapted - answer(None)).max() > 0.1 * np.abs(adapted).max()
    return adapted


def read_back(labels):
    found = samples("images", labels)
    return {name: [its.kind, mask_digest(its.mask() == 1)] for name, its in found.items()}


def write_archive():
    def anonymous(member):
        member.uid = member.gid = member.mtime = 0
        member.uname = member.gname = ""
        return member

    root = str(Path.cwd()).encode()
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for path in sorted(path for path in Path().rglob("*") if path.is_file()):
            if path.suffix == ".json":
                path.write_bytes(path.read_bytes().replace(root, b"ROOT"))
            assert root not in path.read_bytes(), path
            archive.add(path, filter=anonymous)


def main():
    write_inputs()
    with patch.object(Teacher, "segment", red_pixels):
        write_runs()
    write_predictions()
    write_reviews()
    segmenter = camoseg.load("run", precision="float32")
    np.savez("expected.npz", probs=segmenter.predict(photo(200)[0]).probs, logits=write_adapter())
    sources = ["run", "labelled", "scored", "decisions.json"]
    sources += [f"drafts-{format}" for format in ("coco", "yolo", "cvat")]
    expected = {
        "settings": SETTINGS,
        "evidence": str(segmenter.evidence),
        "scores": camoseg.evaluate("scored", "truth").as_dict(),
        "labels": {source: read_back(source) for source in sources},
    }
    save(Path("expected.json"), expected)
    write_archive()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work, tempfile.TemporaryDirectory() as cache:
        os.environ["CAMOSEG_CACHE"] = cache
        os.chdir(work)
        main()
