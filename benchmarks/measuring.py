"""Timing whole commands, for the benchmarks. Needs Linux or macOS."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

DATA = Path(os.environ.get("CAMOSEG_DATA") or Path(__file__).resolve().parents[2] / "shared/data")

# On a busy machine, set CAMOSEG_CLOCK=process_time and OMP_NUM_THREADS=1 to count processor time.
CLOCK = os.environ.get("CAMOSEG_CLOCK") or "perf_counter"


class Usage(NamedTuple):
    seconds: float
    gigabytes: float  # peak resident memory


def python(*arguments: object, quiet: bool = False) -> Usage:
    output = subprocess.DEVNULL if quiet else None
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=output)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {arguments}")
    unit = 1 if sys.platform == "darwin" else 1024
    worked, waited = usage.ru_utime + usage.ru_stime, time.perf_counter() - start
    return Usage(worked if CLOCK == "process_time" else waited, usage.ru_maxrss * unit / 1e9)


def camoseg(*arguments: object, quiet: bool = False) -> Usage:
    return python("-m", "camoseg", *arguments, quiet=quiet)


def best(repeats: int, *arguments: object) -> float:
    return min(python(*arguments, quiet=True).seconds for _ in range(repeats))


def printed(*arguments: object) -> float:
    """The number that a program prints last."""
    output = subprocess.check_output([sys.executable, *map(str, arguments)], text=True)
    return float(output.split()[-1])


def baseline(name: str, images: Path) -> float:
    """In another process, so that this one stays small: a child inherits its peak memory."""
    return printed(Path(__file__).with_name("baselines.py"), name, images)


def train_and_validate(out: Path, labels: str, recipe: str, preset: str, changes: list[str]) -> str:
    """Train on CAMO's small.txt, and give a line with each model's scores on val.txt."""
    data = DATA / "camo/train"
    arguments = ["train", data / "small.txt", "--labels", data / labels, "--out", out]
    arguments += ["--val-images", data / "val.txt", "--val-labels", data / "masks"]
    arguments += ["--recipe", recipe, "--preset", preset, *(f"--set={c}" for c in changes)]
    camoseg(*arguments, quiet=True)
    scores = json.loads((out / "evidence.json").read_bytes())["scores"]
    return f"{out.name}: " + "; ".join(
        f"{model} S {its['s_measure'][0]:.3f}, weighted F {its['weighted_f'][0]:.3f}"
        for model, its in scores.items()
    )
