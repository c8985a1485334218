"""A run's folder: its finished steps, its targets and its table of labels."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from camoseg import distributed
from camoseg.errors import CamosegError
from camoseg.evaluation.evidence import EVIDENCE_FILE
from camoseg.imaging.scaling import Scaling
from camoseg.imaging.tiles import Crop
from camoseg.inference.model_folder import Model, save_model
from camoseg.labels.index import Indexed, write_index
from camoseg.labels.masks import Mask
from camoseg.labels.object_files import refresh_label
from camoseg.labels.objects import Objects
from camoseg.labels.sample import Sample
from camoseg.storage.outputs import replacing, table, write_json
from camoseg.teacher.adapters import ADAPTER_FILE, Adapter

T = TypeVar("T")

# A run that is refused after only these quick steps is cleared, so that a retry starts afresh.
_FIRST_STEPS = {"precision", "scaling", "tile", "findings"}


class RunFolder:
    def __init__(self, path: Path, class_names: Sequence[str] = ()) -> None:
        self._class_names = class_names
        self.path, self.adapter = path, path / ADAPTER_FILE
        self.evidence = path / EVIDENCE_FILE  # written last, so it marks a finished run
        self._labels, self._work = path / "labels", path / "work"

    def once(self, name: str, step: Callable[[], T]) -> T:
        """Do a step unless an earlier attempt finished it. Its result must be plain JSON."""
        file = self._work / f"{name}.json"
        if not self.has_done(name):
            distributed.on_leader(write_json)(file, step())
        try:
            result: T = json.loads(file.read_bytes())
        except ValueError:
            raise CamosegError(f"{file} is damaged. Delete {self._work} and go again.") from None
        return result

    def has_done(self, name: str) -> bool:
        return distributed.on_leader((self._work / f"{name}.json").exists)()

    def checkpoint(self, name: str) -> Path:
        return self._work / f"{name}.safetensors"

    @distributed.on_leader
    def branch_checkpoint(self, name: str, branch: str) -> None:
        """Start the checkpoint `branch` as a copy of `name`, unless an earlier attempt did."""
        if self.checkpoint(name).exists() and not self.checkpoint(branch).exists():
            with replacing(self.checkpoint(branch)) as partial:
                shutil.copyfile(self.checkpoint(name), partial)

    @distributed.on_leader
    def drop_checkpoints(self, pattern: str) -> None:
        for file in self._work.glob(pattern):
            file.unlink()

    def target(self, stage: str, sample: Sample, crop: Crop | None = None) -> Path:
        tile = f"{crop[0]}-{crop[1]}" if crop else "whole"
        return self._work / stage / tile / f"{sample.name}.png"

    def write_label(
        self,
        sample: Sample,
        mask: Mask,
        doubt: float = 0,
        objects: Objects | None = None,
    ) -> None:
        """A copy of the user's own mask goes unmarked, so that it is still true if given back."""
        marked = not sample.is_true
        refresh_label(
            self._labels, sample.name, mask, objects, self._class_names, marked=marked, doubt=doubt
        )

    @distributed.on_leader
    def save_model(self, model: Model, name: str = "model") -> None:
        save_model(self.path / name, model)

    @distributed.on_leader
    def save_adapter(self, adapter: Adapter) -> None:
        adapter.save(self.adapter)

    @distributed.on_leader
    def write_table(
        self, samples: Iterable[Sample], doubts: Mapping[str, float], used: Set[Sample]
    ) -> None:
        ordered = sorted(samples, key=lambda sample: sample.name)
        indexed = [Indexed.of(s, doubts[s.name], used=s in used) for s in ordered]
        write_index(self.path, indexed)
        with table(self._labels / "labels.csv", ("image", "source", "doubt", "used")) as add:
            for row in indexed:
                add(row.image, row.source, round(row.doubt, 4), str(row.used).lower())

    def pinned_scaling(self, fitted: Scaling) -> Scaling:
        """The scaling of deep images that the run began with. Call before `pinned_precision`."""

        def choose() -> dict[str, Any]:
            # Release 0.1.0 pinned only the precision, and scaled images by their bit depth.
            is_old = (self._work / "precision.json").exists()
            return asdict(Scaling("bits") if is_old else fitted)

        return Scaling(**self.once("scaling", choose))

    @contextmanager
    def pinned_precision(self, now: T) -> Iterator[T]:
        """The precision that the run began with, which holds on any later machine too."""
        try:
            yield self.once("precision", lambda: now)
        except CamosegError:
            if {file.stem for file in self._work.glob("*")} <= _FIRST_STEPS:
                self.clear_work()
            raise

    def clear_work(self) -> None:
        if not distributed.rank():
            shutil.rmtree(self._work, ignore_errors=True)
