"""Apply a new threshold, miss rate or least area to stored results, without the network."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from camoseg.dataset.listing import Found
from camoseg.imaging.images import read_image
from camoseg.imaging.stacks import page_path
from camoseg.imaging.video import is_video, read_frames, video_writer
from camoseg.inference.cut import Cut
from camoseg.inference.packing import LOWEST_THRESHOLD, unpack
from camoseg.inference.segmenter import Segmenter
from camoseg.labels.probabilities import read_probabilities
from camoseg.predictions.files import OutputFiles, drawn_on
from camoseg.predictions.results import describe_objects, start_time, taken
from camoseg.progress import counted, say, track
from camoseg.storage.attempts import attempt
from camoseg.storage.prediction_log import PredictionLog, Result, Stored
from camoseg.storage.problems import BadFile
from camoseg.threads import prefetch


class _Task(NamedTuple):
    source: Found
    stored: Stored
    is_intact: bool  # the source can be read, and is the file that was predicted
    frame: Image.Image | None = None  # of a video whose overlay is being drawn again


class _Done(NamedTuple):
    row: int
    result: Result
    is_edited: bool = False
    overlay: NDArray[np.uint8] | None = None  # of a video's frame


@dataclass(frozen=True)
class Recutter:
    """Brings results up to the folder's revision, with whatever files they have.

    A result is logged only after its files are written, so a stopped job knows what is left. A
    result that cannot be cut again stays behind, for the network.
    """

    segmenter: Segmenter
    files: OutputFiles
    log: PredictionLog
    cut: Cut

    def run(self, sources: Sequence[Found]) -> None:
        behind = {s: n for s in sources if (n := self.files.count_behind(s, self.log))}
        edited = 0
        for done in track(self._all(list(behind)), "Applying the settings", sum(behind.values())):
            self.log.update(done.row, done.result)
            self.log.save_if_due()
            edited += done.is_edited
        if edited:
            say(f"Kept {counted(edited, 'mask')} that you edited. The tables give the model's own.")

    def _all(self, sources: Sequence[Found]) -> Iterator[_Done]:
        for source in (s for s in sources if is_video(s.path) and self.files.overlay(s).exists()):
            frames = attempt(source.path, self._film, source) if self._is_intact(source) else None
            if isinstance(frames, list):
                yield from frames
            else:
                self.files.overlay(source).unlink(missing_ok=True)
        yield from prefetch(self._attempt, (task for s in sources for task in self._tasks(s)))

    def _is_intact(self, source: Found) -> bool:
        entry = self.log.entry(source.name)
        return entry is not None and entry.version.describes(source.path)

    def _tasks(self, source: Found) -> Iterator[_Task]:
        is_intact = self._is_intact(source)
        for stored in self.log.stored(source.name):
            if self.files.is_behind(stored.result):
                yield _Task(source, stored, is_intact)

    def _film(self, source: Found) -> list[_Done]:
        """An overlay is one file, so a video's frames are logged only once all are drawn."""

        every = self.files.every

        def tasks() -> Iterator[_Task]:
            frames = zip(count(0, every), read_frames(source.path, 0, every), strict=False)
            for stored in self.log.stored(source.name):
                if (wanted := stored.result.get("frame")) is not None:
                    picture = next((f.picture for n, f in frames if n == wanted), None)
                    frame = picture if isinstance(picture, Image.Image) else None
                    yield _Task(source, stored, True, frame)

        finished, shown = [], None
        with video_writer(self.files.overlay(source), source.path, every) as add_frame:
            for done in prefetch(self._attempt, tasks()):
                if (shown := shown if done.overlay is None else done.overlay) is not None:
                    add_frame(shown)
                finished.append(done._replace(overlay=None))
            if any(self.files.is_behind(done.result) for done in finished):
                raise BadFile(source.path, "has frames that need the network.")
        return finished

    def _attempt(self, task: _Task) -> _Done:
        row, result, _ = task.stored
        done = None if "error" in result else attempt(task.source.path, self._recut, task)
        return done if isinstance(done, _Done) else _Done(row, result)

    def _recut(self, task: _Task) -> _Done | None:
        source, (row, result, _) = task.source, task.stored
        frame = result.get("frame")
        if (logits := self._logits(task)) is None:
            if task.is_intact:  # the network is about to make the overlay out of date
                self.files.overlay(source, frame).unlink(missing_ok=True)
            return None
        height, width = result.get("size_hw", logits.shape[2:])
        presence = result.get("presence", self.segmenter.calibration.presence(logits))
        found = self.segmenter.apply_cut(logits, (height, width), presence, self.cut)
        if "size_hw" not in result:  # release 0.1.0 did not log the time either
            result = result | taken(start_time(source.path), result.get("seconds"))
        result = result | describe_objects(found, source.path)
        result |= Result(presence=presence, revision=self.files.revision)
        has_maps = self.files.has_maps(source, frame)
        is_edited = has_maps and not self.files.write_objects(source, frame, found)
        if task.frame is not None:
            return _Done(row, result, is_edited, drawn_on(task.frame, found))
        if not is_video(source.path) and self.files.overlay(source, frame).exists():
            if task.is_intact:
                file = source.path if frame is None else page_path(source.path, frame)
                picture = read_image(file, scaling=self.segmenter.scaling)
                self.files.write_overlay(source, frame, drawn_on(picture, found))
            else:
                self.files.overlay(source, frame).unlink()
        return _Done(row, result, is_edited)

    def _logits(self, task: _Task) -> Tensor | None:
        """Release 0.1.0 stored none. Its models had one map, which its 8-bit files hold."""
        if self.cut.threshold < LOWEST_THRESHOLD:
            return None
        if task.stored.logits:
            return unpack(task.stored.logits)
        file = self.files.probabilities(task.source, task.stored.result.get("frame"))
        if not file.exists():
            return None
        levels = read_probabilities(file)[0].astype(np.float32)
        return torch.from_numpy(levels / 255).logit(eps=1e-4)[None, None]
