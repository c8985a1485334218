"""Timing whole commands, for the benchmarks. Needs Linux or macOS."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

DATA = Path(os.environ.get("CAMOSEG_DATA") or Path(__file__).resolve().parents[2] / "shared/data")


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
    return Usage(time.perf_counter() - start, usage.ru_maxrss * unit / 1e9)


def camoseg(*arguments: object, quiet: bool = False) -> Usage:
    return python("-m", "camoseg", *arguments, quiet=quiet)


def best(repeats: int, *arguments: object) -> float:
    return min(python(*arguments, quiet=True).seconds for _ in range(repeats))
