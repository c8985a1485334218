"""A run's folder: its finished steps, its targets and its table of labels."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from camoseg.data.masks import refresh_mask
from camoseg.data.outputs import table, write_json
from camoseg.data.sample import Sample
from camoseg.errors import CamosegError
from camoseg.evaluation.evidence import EVIDENCE_FILE

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class LabelRow:
    sample: Sample
    doubt: float
    used: bool


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.model = path, path / "model"
        self.evidence = path / EVIDENCE_FILE  # written last, so it marks a finished run
        self._labels, self._work = path / "labels", path / "work"

    def once(self, name: str, step: Callable[[], T]) -> T:
        """Do a step unless an earlier attempt finished it. Its result must be plain JSON."""
        file = self._work / f"{name}.json"
        if not file.exists():
            write_json(file, step())
        result: T = json.loads(file.read_bytes())
        return result

    def checkpoint(self, name: str) -> Path:
        return self._work / f"{name}.safetensors"

    def target(self, stage: str, sample: Sample) -> Path:
        return self._work / stage / f"{sample.name}.png"

    def write_label(self, sample: Sample, mask: NDArray[np.bool_]) -> None:
        """A copy of the user's own mask goes unmarked, so that it is still true if given back."""
        path = self._labels / "masks" / f"{sample.name}.png"
        refresh_mask(path, mask, marked=not sample.is_true)

    def write_table(self, rows: Iterable[LabelRow]) -> None:
        with table(self._labels / "labels.csv", ("image", "source", "doubt", "used")) as add:
            for row in sorted(rows, key=lambda row: row.sample.name):
                source = "model" if row.sample.kind == "unlabelled" else row.sample.kind
                add(row.sample.file_name, source, round(row.doubt, 4), str(row.used).lower())

    @contextmanager
    def pinned_precision(self, now: T) -> Iterator[T]:
        """The precision that the run began with, even if it goes on elsewhere."""
        try:
            yield self.once("precision", lambda: now)
        except CamosegError:
            if len(list(self._work.iterdir())) == 1:  # it never began
                self.clear_work()
            raise

    def clear_work(self) -> None:
        shutil.rmtree(self._work, ignore_errors=True)
