"""Small training jobs that other processes can run too."""

import json
import os
import signal
import sys
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

import camoseg
from camoseg import distributed
from camoseg.api import label as label_job
from camoseg.predictions import files
from camoseg.runs import folder as run_folder
from camoseg.runtime.cache import Cache
from camoseg.runtime.hardware import Hardware
from camoseg.runtime.randomness import seeded
from camoseg.storage import prediction_log
from camoseg.teacher.teacher import Answer, Teacher
from camoseg.training import loop

_SHORT = {
    "auto": {"fit": {"min_steps": 30, "max_steps": 30}, "self_training.max_doubt": 1},
    "st-sam": {
        "fit": {"warm_epochs": 1, "first_epochs": 6, "epochs": 9, "expand_every": 1},
        "filtering.threshold": 1,
    },
    "fcl-cod": {"fit.epochs": 2, "adaptation.steps": 4},
}


def red_pixels(self, view, features, prompt, *, candidates=False):
    """Random weights cannot segment, so answer with the red regions that the prompt points at.

    A point selects the region under it. A box selects the regions in it, cut to nearly the box.
    """
    logits = (view.pixels()[..., 0].astype(np.float32) - 170) / 8
    regions = ndimage.label(logits > 0)[0]
    rows, columns = np.indices(logits.shape) + 0.5
    pointed, allowed = np.zeros(logits.shape, bool), True
    if prompt.box_xyxy is not None:
        left, top, right, bottom = view.place(np.array(prompt.box_xyxy)).ravel()
        outside = np.maximum.reduce([left - columns, columns - right, top - rows, rows - bottom])
        pointed, allowed = outside < 0, outside < 2
    for x, y in view.place(prompt.points_xy) if prompt.points_xy is not None else ():
        pointed |= np.maximum(abs(columns - x), abs(rows - y)) <= 0.5
    is_chosen = np.isin(regions, regions[pointed]) & allowed
    return Answer(np.where(is_chosen, logits, -abs(logits))[None], np.array([0.95], np.float32))


def for_each(segment):
    """A stand-in for `Teacher.segment_each`, which answers every prompt, from one for `segment`."""

    def segment_each(self, view, features, prompts, **options):
        return (segment(self, view, features, prompt, **options) for prompt in prompts)

    return segment_each


def train(root, tiny, recipe, out):
    """On a `collection` with masks and boxes."""
    Teacher.segment_each = for_each(red_pixels)
    shared = {key: value for key, value in tiny.items() if not key.endswith("_steps")}
    settings = {"student.network": "dino"} | shared | _SHORT[recipe]
    labels = [root / "masks", root / "boxes.json"]
    return camoseg.train(root / "images", labels, out=root / out, recipe=recipe, settings=settings)


def label(root, tiny, out):
    Teacher.segment_each = for_each(red_pixels)
    settings = {key: value for key, value in tiny.items() if key.startswith("teacher")}
    camoseg.label(root / "images", root / "boxes.json", out=root / out, settings=settings)


def predict(root, model, out):
    return camoseg.predict(model, root / "images", out=root / out)


def compress_settings(tiny):
    settings = {key: value for key, value in tiny.items() if not key.startswith("teacher")}
    return settings | {"student.tuned_blocks": 1, "lessons.views": 60, "fit.max_steps": 10}


def compress(root, model, tiny, out):
    camoseg.compress(model, root / "images", out=root / out, settings=compress_settings(tiny))


def until_killed(work, root, cache, moment, events):
    """Die without warning at the `moment`th file event, be it a read or the middle of a save."""
    os.environ["CAMOSEG_CACHE"] = str(cache)
    loop.CHECKPOINT_SECONDS = prediction_log._SAVE_SECONDS = 0

    def watch(event, arguments):
        if event in ("open", "os.rename", "os.remove") and str(root) in str(arguments[0]):
            events.value += 1
            if events.value == moment:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)
    work()


def work_together(root, tiny):
    """Every recipe, `predict` and `label`, noting each thing that this process writes."""
    done = {}

    def note(kind, owner, name, place=0):
        original, done[kind] = getattr(owner, name), []

        def noted(*arguments, **options):
            done[kind].append(str(arguments[place]))
            return original(*arguments, **options)

        setattr(owner, name, noted)

    note("encoded", Cache, "put", place=1)
    note("labelled", run_folder, "refresh_label", slice(2))
    note("predicted", files, "write_mask")
    note("drawn", label_job, "refresh_label", slice(2))
    for recipe in _SHORT:
        train(root, tiny, recipe, f"joint-{recipe}")
    predict(root, root / "joint-auto", "joint-found")
    label(root, tiny, "joint-drawn")
    (root / f"done-{distributed.rank()}.json").write_text(json.dumps(done))


class _Noise:
    def __len__(self):
        return 8

    def item(self, index, random):
        return {"x": torch.tensor(random.normal(size=3)).float()}


def regress(checkpoint):
    """The weights after a few steps without batch norm, on which any number of processes agree."""
    with seeded(0):
        used, unused = module = torch.nn.ModuleList(torch.nn.Linear(3, 1) for _ in range(2))
    optimiser = torch.optim.SGD(module.parameters(), weight_decay=0.1)
    trainer = loop.Loop(module, optimiser, checkpoint, Hardware.detect("cpu", "float32"), 0)
    schedule = loop.Schedule(6, 4, lambda _: 0.1)
    trainer.run(0, _Noise(), lambda batch, _: (used(batch["x"]) - 1).square().mean(), schedule, "")
    return torch.cat([used.weight, unused.weight]).flatten().tolist()


def work_for_a_host(root, rank):
    """As a program that has its own accelerate state, and uses camoseg on one process alone."""
    from accelerate import Accelerator
    from accelerate.state import AcceleratorState

    if rank == 1:
        predict(root, root / "joint-auto", "found")
    AcceleratorState._reset_state(reset_partial_state=True)
    Accelerator(cpu=True, mixed_precision="bf16")
    with camoseg.join_launcher():
        (root / f"weights-{rank}.json").write_text(json.dumps(regress(root / "joint.checkpoint")))


if __name__ == "__main__":
    with camoseg.join_launcher() as rank:
        work_together(Path(sys.argv[1]), json.loads(sys.argv[2]))
    work_for_a_host(Path(sys.argv[1]), rank)
