"""Small training jobs that other processes can run too."""

import json
import os
import signal
import sys
from pathlib import Path

import numpy as np

import camoseg
from camoseg import team
from camoseg.runtime.cache import Cache
from camoseg.teacher.teacher import Answer, Teacher
from camoseg.training import loop, run_folder

_SHORT = {
    "auto": {"fit": {"min_steps": 30, "max_steps": 30}, "self_training.max_doubt": 1},
    "st-sam": {
        "fit": {"warm_epochs": 1, "first_epochs": 6, "epochs": 9, "expand_every": 1},
        "filtering.threshold": 1,
    },
    "fcl-cod": {"fit.epochs": 2, "adaptation.steps": 4},
}


def red_pixels(self, view, features, prompt, *, candidates=False):
    """Random weights cannot segment, so answer with the red pixels that the teacher is shown."""
    logits = (view.pixels()[..., 0].astype(np.float32) - 170) / 8
    return Answer(logits[None], np.array([0.95], np.float32))


def train(root, tiny, recipe, out):
    """On a `collection` with masks and boxes."""
    Teacher.segment = red_pixels
    shared = {key: value for key, value in tiny.items() if not key.endswith("_steps")}
    settings = {"student.network": "dino"} | shared | _SHORT[recipe]
    labels = [root / "masks", root / "boxes.json"]
    return camoseg.train(root / "images", labels, out=root / out, recipe=recipe, settings=settings)


def train_until_killed(root, tiny, recipe, out, moment, events):
    """Die without warning at the `moment`th file event, be it a read or the middle of a save."""
    os.environ["CAMOSEG_CACHE"] = str(root / f"cache-{out}")
    loop.CHECKPOINT_SECONDS = 0

    def watch(event, arguments):
        if event in ("open", "os.rename", "os.remove") and str(root) in str(arguments[0]):
            events.value += 1
            if events.value == moment:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)
    train(root, tiny, recipe, out)


def work_as_a_team(root, tiny):
    """Every recipe and `predict`, noting each thing that this process encodes or labels."""
    done = {"encoded": [], "labelled": []}
    put, write = Cache.put, run_folder.refresh_mask
    Cache.put = lambda cache, key, value: done["encoded"].append(key) or put(cache, key, value)
    run_folder.refresh_mask = lambda path, *a, **k: (
        done["labelled"].append(str(path)) or write(path, *a, **k)
    )
    for recipe in _SHORT:
        train(root, tiny, recipe, f"team-{recipe}")
    totals = camoseg.predict(root / "team-auto", root / "images", out=root / "team-found")
    done["predicted"] = totals.with_objects + totals.empty
    (root / f"done-{team.rank()}.json").write_text(json.dumps(done))


if __name__ == "__main__":
    work_as_a_team(Path(sys.argv[1]), json.loads(sys.argv[2]))
