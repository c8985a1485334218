"""Time each job by command and from Python, beside its baseline in the same run.

Every call starts from an empty cache. A time from Python leaves out the import of torch. A model's
baseline is timed on a few of the images and multiplied, so it leaves out all loading. The
baselines run on the processor, so any GPU is hidden. For a compressed model, give it as --model.
"""

import argparse
import itertools
import json
import os
import shutil
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from measuring import CLOCK, baseline, best, camoseg, printed
from photos import make_photos
from reading import PILLOW, PYSODMETRICS

SIZES = {"small": (640, 480), "large": (4000, 3000)}
JOBS = (
    *("check", "suggest", "label", "train", "retrain", "compress", "predict", "tables"),
    *("evaluate", "benchmark", "export", "onnx"),
)
MASKS, CORRECTED = 40, 10

FROM_PYTHON = f"""
import json, sys, time, camoseg
job, arguments, options = json.loads(sys.argv[1])
if job not in ("check", "evaluate"):
    import torch
start = time.{CLOCK}()
getattr(camoseg, job)(*arguments, **options)
print(time.{CLOCK}() - start)
"""
ONNX_ALONE = """
import sys, torch, transformers
config = transformers.Dinov2Config.from_json_file(f"{sys.argv[1]}/config.json")
model = transformers.Dinov2Model(config).eval()
torch.onnx.export(model, (torch.zeros(1, 3, 448, 448),), sys.argv[2], verbose=False)
"""
EACH_IMAGE = f"""
import os, pathlib, statistics, sys, time
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import camoseg, numpy, onnxruntime, torch
from PIL import Image
if sys.argv[1].endswith(".onnx"):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(sys.argv[1], options)
    run = lambda path: session.run(None, dict(images=numpy.asarray(Image.open(path))[None]))
else:
    run = camoseg.load(sys.argv[1]).predict
times = []
for path in (sorted(pathlib.Path(sys.argv[2]).iterdir()) * 10)[:10]:
    start = time.{CLOCK}()
    run(path)
    times.append(time.{CLOCK}() - start)
print(statistics.median(times))
"""


class Trial:
    """The jobs on one set of photos. Each leaves in `folder` what the next ones need."""

    def __init__(
        self, folder: Path, count: int, title: str, precision: str, model: Path | None
    ) -> None:
        self.folder, self.count, self.title, self.precision = folder, count, title, precision
        self.config = folder / "settings.json"
        self.config.write_text(json.dumps({"precision": precision}))
        self.images, self.model = folder / "images", model or folder / "train"
        self.each = cache(lambda name: baseline(name, self.images))
        self.first_run = 0.0
        self.seconds: dict[str, list[float]] = {}  # by job

    @property
    def run(self) -> Path:
        if not self.model.exists():
            self.train()
        return self.model

    def check(self) -> None:
        times = self.timed("check", self.images, labels=self.folder / "boxes.json")
        self.report("check", times, "Pillow", best(1, "-c", PILLOW, self.images))

    def suggest(self) -> None:
        self.against("suggest", self.timed("suggest", self.images), "dinov2_small")

    def label(self) -> None:
        options = {"labels": self.folder / "boxes.json", "config": self.config}
        times = self.timed("label", self.images, out=self.folder / "label", **options)
        self.against("label", times, "sam_b_labelling", "teacher_labelling")

    def train(self) -> None:
        options = {"labels": self.few_masks(), "config": self.config}
        times = self.timed("train", self.images, out=self.folder / "train", **options)
        self.first_run = times[0]
        self.against("train", times, "sam_b_encoding")

    def retrain(self) -> None:
        """With true masks in the place of ten pseudo-labels."""
        if not self.first_run:
            self.train()
        for path in sorted((self.folder / "masks").iterdir())[MASKS:][:CORRECTED]:
            shutil.copy(path, self.few_masks())
        options = ["--labels", self.few_masks(), "--config", self.config]
        again = camoseg("train", self.images, "--out", self.folder / "again", *options, quiet=True)
        self.report("retrain", [again.seconds], "the first run", self.first_run)

    def compress(self) -> None:
        options = {"out": self.folder / "compress", "config": self.config}
        times = self.timed("compress", self.run, self.images, **options)
        self.against("compress", times, "sam_b_encoding")

    def predict(self) -> None:
        options = {"out": self.folder / "predict", "precision": self.precision}
        times = self.timed("predict", self.run, self.images, **options)
        self.against("predict", times, "dinov2_small", "fcl_cod_detector")
        if self.count == 1:
            self.report("predict", times[:1], "import torch", best(3, "-c", "import torch"))

    def tables(self) -> None:
        """`predict --no-masks`."""
        options = {"out": self.folder / "tables", "precision": self.precision, "masks": False}
        times = self.timed("predict", self.run, self.images, **options)
        self.against("tables", times, "dinov2_small")

    def evaluate(self) -> None:
        if not (found := self.folder / "predict").exists():
            self.predict()
        folders = found / "probabilities", self.folder / "masks"
        stock = best(1, "-W", "ignore", "-c", PYSODMETRICS, *folders)
        self.report("evaluate", self.timed("evaluate", *folders), "PySODMetrics", stock)

    def benchmark(self) -> None:
        for part in ("images", "masks"):
            shutil.copytree(self.folder / part, self.folder / "test" / part)
        # Outside its run, a model is scored on the photos that it learned from too.
        model = shutil.copytree(self.run / "model", self.folder / "bare")
        times = self.timed("benchmark", model, self.folder / "test")
        self.against("benchmark", times, "dinov2_small", "fcl_cod_detector")

    def export(self) -> None:
        stock = best(1, "-c", ONNX_ALONE, self.run / "model/encoder", self.folder / "stock.onnx")
        times = self.timed("export", self.run, out=self.folder / "model.onnx")
        self.report("export", times, "exporting the encoder alone, unchecked", stock)

    def onnx(self) -> None:
        """For one image, once loaded."""
        if not (file := self.folder / "model.onnx").exists():
            camoseg("export", self.run, "--out", file, quiet=True)
        ours, theirs = (printed("-c", EACH_IMAGE, model, self.images) for model in (self.run, file))
        self.report("onnx", [theirs], "predict", ours)

    def few_masks(self) -> Path:
        if not (few := self.folder / "few").exists():
            few.mkdir()
            for path in sorted((self.folder / "masks").iterdir())[:MASKS]:
                shutil.copy(path, few)
        return few

    def timed(self, job: str, *arguments: Path, **options: Any) -> list[float]:
        """By command, and from Python."""
        flags = [f"--no-{k}" if v is False else f"--{k}={v}" for k, v in options.items()]
        call = json.dumps([job, arguments, options], default=str)
        ways: list[Callable[[], float]] = [
            lambda: camoseg(job, *arguments, *flags, quiet=True).seconds,
            lambda: printed("-c", FROM_PYTHON, call),
        ]
        times, self.first_run = [], 0.0  # its cache is about to go
        for way in ways:
            for stale in (Path(os.environ["CAMOSEG_CACHE"]), options.get("out")):
                if stale and stale.exists():
                    shutil.rmtree(stale) if stale.is_dir() else stale.unlink()
            times.append(way())
        return times

    def against(self, job: str, times: list[float], *names: str) -> None:
        for name in names:
            self.report(job, times, name.replace("_", " "), self.each(name) * self.count)

    def report(self, job: str, times: list[float], name: str, seconds: float) -> None:
        self.seconds[job] = times
        cells = [f"{time:.2f} s, {seconds / time:.2f}x" for time in times] + [""]
        row = job, self.title, *cells[:2], f"{name}, {seconds:.2f} s"
        print(f"| {' | '.join(row)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--counts", nargs="+", type=int, default=[1, 100, 1000])
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--model", type=Path, help="a run to predict with, to save training one")
    given = parser.parse_args()
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    print("| Job | Images | Command | Python | Baseline |\n|---|---|---|---|---|")
    small: dict[int, Trial] = {}
    for size, count in itertools.product(given.sizes, given.counts):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            os.environ["CAMOSEG_CACHE"] = str(folder / "cache")
            make_photos(folder, count, SIZES[size])
            trial = Trial(folder, count, f"{count:,} {size}", given.precision, given.model)
            for job in given.jobs:
                getattr(trial, job)()
                if size == "large" and count in small and job in ("predict", "tables"):
                    by_command = small[count].seconds[job][0]
                    trial.report(job, trial.seconds[job][:1], "small photos", by_command)
            if size == "small":
                small[count] = trial


if __name__ == "__main__":
    main()
