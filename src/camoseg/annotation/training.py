"""Run `camoseg train` on the labels, in a process of its own, and follow its progress."""

import hashlib
import os
import re
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from camoseg.annotation.store import Store
from camoseg.errors import CamosegError
from camoseg.evaluation.evidence import EVIDENCE_FILE, Evidence
from camoseg.progress import OFTEN
from camoseg.runs.commands import command_line, repeated, spelled
from camoseg.runs.request import Request
from camoseg.runs.verdict import Verdict
from camoseg.storage.outputs import RECORD

RUNS_FOLDER = "runs"

_PROGRESS = re.compile(r"(?P<step>.+): (?P<done>\d+)/(?P<total>\d+), (?P<left>.+) left")
_NICENESS = 5  # so that clicks stay quick while it trains
_SHOWN_LINES = 12


@dataclass(frozen=True)
class TrainingState:
    phase: Literal["idle", "running", "stopped", "failed", "finished"]
    command: str  # the same job, for a terminal
    step: str = ""  # what it is doing
    share: float | None = None  # of that step, if known
    log: str = ""  # its latest messages
    run: str | None = None  # the folder of the newest finished run
    verdict: str = ""  # on that run. Its first line is the headline
    is_current: bool = False  # that run had exactly the present labels


class Trainer:
    """Each set of labels trains in a folder of its own, so a stopped run goes on where it was."""

    def __init__(
        self, store: Store, request: Request, options: Sequence[str], names: Sequence[str]
    ) -> None:
        """`request` has the images and the earlier labels, and `names` name every image."""
        self._store, self._request, self._options = store, request, options
        self._identity = hashlib.sha256(ascii([options, names]).encode()).hexdigest()
        self._process: subprocess.Popen[bytes] | None = None
        self._folder: Path | None = None  # of the run that was started last
        self._was_stopped = False
        self._lock = threading.Lock()

    def start(self) -> None:
        with self._lock:
            if self._is_running():
                raise CamosegError("Training is running already.")
            folder = self._next_folder()
            folder.parent.mkdir(exist_ok=True)
            with _log_of(folder).open("wb") as log:
                self._process = subprocess.Popen(
                    [sys.executable, "-m", "camoseg", *self._arguments(folder)],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=log,
                    env=os.environ | {OFTEN: "1", "PYTHONIOENCODING": "utf-8"},
                )
            self._folder, self._was_stopped = folder, False
            if sys.platform != "win32":
                with suppress(OSError):
                    os.setpriority(os.PRIO_PROCESS, self._process.pid, _NICENESS)

    def stop(self) -> None:
        with self._lock:
            if self._process and self._is_running():
                self._was_stopped = True
                self._process.terminate()
                self._process.wait()

    def newest_run(self) -> Path | None:
        """The run that finished last, in this sitting or an earlier one."""
        finished = (self._store.folder / RUNS_FOLDER).glob(f"*/{EVIDENCE_FILE}")
        usable = [file for file in finished if (file.parent / "model").is_dir()]
        return max(usable, key=lambda file: file.stat().st_mtime).parent if usable else None

    def state(self) -> TrainingState:
        is_running, upcoming = self._is_running(), self._next_folder()
        folder = self._folder if is_running and self._folder else upcoming
        lines: list[str] = []
        if self._folder:
            with suppress(FileNotFoundError):
                lines = _log_of(self._folder).read_text("utf-8", "replace").splitlines()
        messages = [line for line in lines if not _PROGRESS.fullmatch(line)]
        step, share = lines[-1] if lines else "Starting", None
        if progress := _PROGRESS.fullmatch(step):
            step = f"{progress['step']}: {progress['left']} left"
            share = int(progress["done"]) / int(progress["total"])
        run = self.newest_run()
        return TrainingState(
            "running" if is_running else self._outcome(),
            command_line(self._arguments(folder)),
            step,
            share,
            "\n".join(messages[-_SHOWN_LINES:]),
            str(run) if run else None,
            str(Verdict.of(Evidence.load(run / EVIDENCE_FILE))) if run else "",
            run == upcoming,
        )

    def _is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def _outcome(self) -> Literal["idle", "stopped", "failed", "finished"]:
        if self._process is None:
            return "idle"
        if self._process.returncode == 0:
            return "finished"
        return "stopped" if self._was_stopped else "failed"

    def _next_folder(self) -> Path:
        labels = [(record.file.name, record.revision) for _, record in self._store.history()]
        digest = hashlib.sha256(
            ascii([self._identity, self._inputs(), labels]).encode()
        ).hexdigest()
        return self._store.folder / RUNS_FOLDER / f"{len(labels)}-labels-{digest[:6]}"

    def _arguments(self, folder: Path) -> list[str]:
        own = ["--labels", str(self._store.folder)] if self._store.history() else []
        return ["train", *self._inputs(), *own, "--out", str(folder), *self._options]

    def _inputs(self) -> list[str]:
        request = self._request.with_classes(self._store.classes)
        words = *request.images, *repeated("--labels", request.labels), *request.training_options()
        return [spelled(word) for word in words]


def training_request(
    images: Sequence[Path], labels: Sequence[Path], store: Path, run: Path | None
) -> Request:
    """What to train on besides `store`. A run on the same images adds its labels and options."""
    request = Request.load(run) if run and (run / RECORD).exists() else None
    if not (request and request.can_repeat and _places(request.images) == _places(images)):
        return Request(images, labels)
    given = _places([*labels, store])
    earlier = [path for path in request.labels if path.resolve() not in given]
    return replace(request, images=images, labels=[*earlier, *labels])


def _places(paths: Sequence[Path]) -> set[Path]:
    return {path.resolve() for path in paths}


def _log_of(folder: Path) -> Path:
    return folder.with_suffix(".log")
