"""Run each recipe and job on a GPU, compare the results with the CPU's, and print the speeds.

The networks have their real sizes and random weights, so nothing is downloaded. A job's time
includes loading its networks, from an empty cache. The papers' recipes have SAM-B for SAM-H.
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from random_models import save_models, save_scenes

import camoseg
from camoseg.imaging.images import inspect_image
from camoseg.imaging.views import View
from camoseg.runtime.cache import Cache
from camoseg.runtime.frozen import Frozen
from camoseg.runtime.hardware import Hardware
from camoseg.students.building import StudentSettings, build_student
from camoseg.teacher.teacher import Prompt, Teacher, TeacherSettings

IMAGES, MASKS, BOXES = 128, 24, 24
FEW = MASKS + BOXES + 8  # for the jobs that run SAM-B or a large student on every image
PROMPTS = 256
MOST_ERROR = 0.05  # of features and logits, relative to their norm
MOST_GAP = 0.01  # in probability, as the mean over an image
LEAST_IOU = 0.7  # against the truth, for a student that has only true masks to learn from

_SHORT = {"fit.min_steps": 60, "fit.max_steps": 60}
_FROM_SCRATCH = {"student.pretrained": False}
SETTINGS: dict[str, dict[str, Any]] = {
    "auto": _SHORT | {"self_training": {"rounds": 1, "max_doubt": 1}},
    "fine": _SHORT | {"student.decoder": "fine", "self_training.rounds": 0},
    "st-sam": _FROM_SCRATCH
    | {"fit": {"warm_epochs": 1, "first_epochs": 4, "epochs": 6, "expand_every": 1}}
    | {"filtering.threshold": 1},
    "fcl-cod": _FROM_SCRATCH | {"adaptation.steps": 8, "fit.epochs": 3},
    "compress": _SHORT | {"lessons.views": 2 * IMAGES},
}


class Check:
    """Each public method is one check, which prints its rows. Some use the model of `fine`."""

    def __init__(self, folder: Path, device: str) -> None:
        self.folder, self.device, self.failures = folder, device, 0
        self.gpu, self.cpu = Hardware.detect(device), Hardware.detect("cpu", "float32")
        self.images = sorted((folder / "images").iterdir())
        self.student = {"student.encoder": str(folder / "dinov2-base")}
        self.teacher = {"teacher.model": str(folder / "sam2-small")}
        self.old_teacher = {"teacher.model": str(folder / "sam-base")}
        self.seconds = 0.0

    def encoder(self) -> None:
        settings = StudentSettings(encoder=self.student["student.encoder"])
        fast, exact = (Frozen(build_student(settings).frozen, h) for h in (self.gpu, self.cpu))
        view = View(inspect_image(self.images[0]), (settings.size, settings.size))
        batch, repeats = [view.pixels()] * self.gpu.batch_size, IMAGES // self.gpu.batch_size
        found = fast(batch)["patches"].cpu()
        with self.timing():
            for _ in range(repeats):
                fast(batch)["patches"].cpu()
        self.report_error("DINOv2-B alone", IMAGES, found[0], exact(batch[:1])["patches"][0])

    def prompts(self) -> None:
        prompts = [Prompt((n, 90, 300 + n, 400)) for n in range(PROMPTS)]
        for name, model in (("SAM 2", self.teacher), ("SAM-B", self.old_teacher)):
            settings = TeacherSettings(model=model["teacher.model"], swap_unsure=False)
            with Cache() as cache:
                fast, exact = (Teacher(settings, h, cache) for h in (self.gpu, self.cpu))
                view = fast.view(inspect_image(self.images[0]))
                features = fast.encodings[view]
                found = fast.segment(view, features, prompts[0]).logits
                with self.timing():
                    count = sum(1 for _ in fast.segment_each(view, features, prompts))
                expected = exact.segment(view, exact.encodings[view], prompts[0]).logits
            self.report_error(f"{name}'s prompts", count, *map(torch.tensor, (found, expected)))

    def fine(self) -> None:
        self._train("fine", self.images[:MASKS], ["masks"], self.student)
        model = camoseg.load(self.folder / "fine", device=self.device)
        with self.timing():
            camoseg.predict(model, self.images, out=self.folder / "found")
        iou = camoseg.evaluate(self.folder / "found", self.folder / "truth").iou
        self.report("predict", IMAGES, f"IoU {iou:.3f} with the truth", iou >= LEAST_IOU)

    def auto(self) -> None:
        self._train("auto", self.images, ["masks", "boxes.json"], self.student | self.teacher)

    def compress(self) -> None:
        settings = SETTINGS["compress"] | {"student.encoder": str(self.folder / "dinov2-small")}
        with self.timing():
            run, out = self.folder / "fine", self.folder / "small"
            camoseg.compress(run, self.images, out=out, settings=settings, device=self.device)
        self.report_model("compress", IMAGES, out)

    def label(self) -> None:
        options = {"out": self.folder / "drawn", "settings": self.teacher, "device": self.device}
        with self.timing():
            drawn = camoseg.label(self.images, self.folder / "boxes.json", **options)
        self.report("label", BOXES, f"{len(drawn)} masks", len(drawn) == BOXES)

    def suggest(self) -> None:
        with self.timing():
            chosen = camoseg.suggest(self.images, settings=self.student, device=self.device)
        self.report("suggest", IMAGES, f"{len(chosen)} images", len(chosen) == len(set(chosen)))

    def annotate(self) -> None:
        options = {"settings": self.student | self.teacher, "device": self.device}
        count = 8
        with (
            self.timing(),
            camoseg.Annotator(self.images, out=self.folder / "labels", **options) as annotator,
        ):
            for _ in range(count):
                sheet = annotator.next()
                sheet.add_click((320, 240), sheet.add_box((150, 100, 500, 400)))
                sheet.save()
        self.report("annotate", count, "", annotator.failure is None)

    def export(self) -> None:
        """The file is run on the CPU, so this shows only that a GPU's model exports."""
        if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
            print("| export | | | needs the onnx extra | skipped |")
            return
        with self.timing():
            camoseg.export(self.folder / "small", out=self.folder / "small.onnx")
        self.report("export", 0, "", is_right=True)

    def st_sam(self) -> None:
        self._train("st-sam", self.images[:FEW], ["masks"], self.old_teacher)

    def fcl_cod(self) -> None:
        self._train("fcl-cod", self.images[:FEW], ["masks", "boxes.json"], self.old_teacher)

    def _train(self, name: str, images: list[Path], labels: list[str], models: dict) -> None:
        recipe, out = "auto" if name == "fine" else name, self.folder / name
        train = partial(camoseg.train, images, [self.folder / label for label in labels], out=out)
        with self.timing():
            train(recipe=recipe, settings=SETTINGS[name] | models, device=self.device)
        self.report_model(f"train, {name}", len(images), out)

    @contextmanager
    def timing(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds = time.perf_counter() - start

    def report_error(self, job: str, count: int, found: torch.Tensor, exact: torch.Tensor) -> None:
        error = float((found.float() - exact.float()).norm() / exact.float().norm())
        self.report(job, count, f"{error:.1%} from the CPU's", error <= MOST_ERROR)

    def report_model(self, job: str, count: int, model: Path) -> None:
        fast = camoseg.load(model, device=self.device)
        exact = camoseg.load(model, device="cpu", precision="float32")
        found, expected = (one.predict(self.images[-1]).probs for one in (fast, exact))
        gap = np.abs(found - expected).mean()
        self.report(job, count, f"probabilities {gap:.4f} from the CPU's", gap <= MOST_GAP)

    def report(self, job: str, count: int, result: str, is_right: bool) -> None:
        self.failures += not is_right
        speed = f"{count / self.seconds:.1f}" if count else ""
        cells = job, f"{self.seconds:.1f}", speed, result, "ok" if is_right else "FAILED"
        print(f"| {' | '.join(cells)} |", flush=True)


CHECKS: dict[str, Callable[[Check], None]] = {
    name: getattr(Check, name.replace("-", "_"))
    for name in (
        *("encoder", "prompts", "fine", "auto", "compress", "label", "suggest", "annotate"),
        *("st-sam", "fcl-cod", "export"),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=list(CHECKS))
    given, start = parser.parse_args(), time.perf_counter()
    try:
        hardware = Hardware.detect(given.device)
    except camoseg.CamosegError as error:
        sys.exit(str(error))
    name = torch.cuda.get_device_name(hardware.device) if hardware.device.type == "cuda" else ""
    print(f"{hardware} {name}; torch {torch.__version__}, transformers {transformers.__version__}")
    print("| Job | Seconds | Images a second | Result | |\n|---|---|---|---|---|", flush=True)
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["CAMOSEG_CACHE"] = str(folder / "cache")
        save_models(folder)
        save_scenes(folder, IMAGES, MASKS, BOXES)
        check = Check(folder, given.device)
        for name in given.checks:
            shutil.rmtree(folder / "cache", ignore_errors=True)
            try:
                CHECKS[name](check)
            except Exception as error:  # the other checks may still tell something
                traceback.print_exc()
                check.report(name, 0, type(error).__name__, is_right=False)
    print(f"{check.failures} failed, in {time.perf_counter() - start:.0f} s.")
    sys.exit(bool(check.failures))


if __name__ == "__main__":
    main()
