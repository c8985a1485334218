"""Predict each image and frame, write its files, and note its result in a log."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from camoseg.dataset.listing import Found
from camoseg.evaluation.metrics import to_levels
from camoseg.imaging.images import read_image
from camoseg.imaging.stacks import stack_pages
from camoseg.imaging.video import is_video, read_frames, video_writer
from camoseg.inference.batches import LogitsOrError, predict_logits
from camoseg.inference.cut import Cut
from camoseg.inference.packing import pack
from camoseg.inference.segmenter import Prepared, Segmenter
from camoseg.labelling.doubt import prediction_doubt
from camoseg.labels.probabilities import write_probabilities
from camoseg.predictions.files import OutputFiles, drawn_on
from camoseg.predictions.results import describe_objects, start_time, taken
from camoseg.progress import counted, say, track
from camoseg.storage.attempts import attempt, working_on
from camoseg.storage.prediction_log import FileVersion, PredictionLog, Result
from camoseg.storage.problems import BadFile
from camoseg.threads import prefetch

_LOST_FRAME = "is damaged, and cannot be decoded. Copy the video again if you have the original."

_Logged = tuple[Result, bytes | None]  # with its packed logits


class _Task(NamedTuple):
    """One image or frame to predict."""

    source: Found
    version: FileVersion
    image: Path | Image.Image | BadFile
    position: Result  # a frame's `frame`, `seconds`, `taken` and `is_lost`; empty for a still image


class _Done(NamedTuple):
    task: _Task
    result: Result
    logits: bytes | None = None  # packed
    overlay: NDArray[np.uint8] | None = None  # of a video's frame; others are already saved


@dataclass(frozen=True)
class Predictor:
    segmenter: Segmenter
    files: OutputFiles
    log: PredictionLog
    cut: Cut
    skips_unchanged: bool  # frames of a video

    def run(self, sources: Sequence[Found]) -> None:
        """Do whatever is new, has changed, failed before or has lost its files."""
        first_to_do = self.files.first_to_do
        with_frames = dict.fromkeys(filter(self._has_frames, sources))
        images = [
            s for s in sources if s not in with_frames and first_to_do(s, self.log) is not None
        ]
        for done in track(self._predict(prefetch(_image_task, images)), "Predicting", len(images)):
            self._log_image(done)
        for source in with_frames:
            if (first := first_to_do(source, self.log)) is not None:
                self._run_frames(source, first)
        if changed := self.files.changed:
            say(
                f"Replaced the earlier results of {counted(len(changed), 'changed file')}, such as "
                f"{changed[0]}. They are now in {self.files.kept}."
            )

    def _has_frames(self, source: Found) -> bool:
        """Whether a source is a video or a TIFF stack. If it is out of reach, the log tells."""
        if is_video(source.path) or stack_pages(source.path):
            return True
        is_reachable = os.access(source.path, os.R_OK)
        return not is_reachable and any("frame" in its for its in self.log.results(source.name))

    def _log_image(self, done: _Done) -> None:
        source, error = done.task.source, done.result.get("error")
        if error and (entry := self.log.entry(source.name)) and entry.is_finished:
            say(f"{source.path} keeps its earlier results, but now {error}")
            return
        if error:
            self.files.delete_maps(source, None)
        self.log.truncate(source.name)
        self.log.add(source.name, done.result, done.logits)
        self.log.set_entry(source.name, done.task.version, is_finished=not error)
        self.log.save_if_due()

    def _run_frames(self, source: Found, first: int) -> None:
        entry, version = self.log.entry(source.name), _read_version(source.path)
        if isinstance(version, BadFile):
            if entry and entry.is_finished:
                return
            results: Iterable[_Logged] = [(Result(error=version.message), None)]
            version = entry.version if entry else FileVersion()
        elif is_video(source.path):
            results = self._predict_video(source, version, first)
        else:
            results = self._predict_stack(source, version, first)
        self.log.truncate(source.name, first)
        self.log.set_entry(source.name, version, is_finished=False)
        is_complete = True
        for result, logits in results:
            self.log.add(source.name, result, logits)
            self.log.save_if_due()
            is_complete = "frame" in result  # an error of the whole file comes last
        self.log.set_entry(source.name, version, is_finished=is_complete)

    def _predict_stack(self, source: Found, version: FileVersion, first: int) -> Iterator[_Logged]:
        pages = list(enumerate(stack_pages(source.path)))
        tasks = (_Task(source, version, page, Result(frame=n)) for n, page in pages[first:])
        for done in track(self._predict(tasks), source.path.name, len(pages), first):
            yield done.result, done.logits

    def _predict_video(self, source: Found, version: FileVersion, first: int) -> Iterator[_Logged]:
        every = self.files.every
        tasks = _frame_tasks(source, version, first * every, every)
        done = self._predict(tasks, skips_unchanged=self.skips_unchanged)
        try:
            with working_on(source.path), ExitStack() as stack:
                if self.files.with_overlays:
                    writer = video_writer(self.files.overlay(source), source.path, every)
                    add_frame = stack.enter_context(writer)
                shown = None
                for task, result, logits, overlay in track(done, source.path.name, None, first):
                    if not task.position:
                        raise BadFile(source.path, result["error"])
                    if "error" in result:
                        self.files.delete_maps(source, result["frame"])
                    # In place of a failed frame, the one before it keeps the overlay in time.
                    if (shown := shown if overlay is None else overlay) is not None:
                        add_frame(shown)
                    yield result, logits
        except BadFile as error:
            yield Result(error=error.message), None

    def _predict(self, tasks: Iterable[_Task], *, skips_unchanged: bool = False) -> Iterator[_Done]:
        """Reading, the network and writing overlap, and results keep the order of the tasks."""
        waiting: deque[_Task] = deque()

        def images() -> Iterator[tuple[Path, Path | Image.Image | BadFile]]:
            for task in tasks:
                waiting.append(task)
                yield task.source.path, task.image

        def finish(work: tuple[_Task, LogitsOrError]) -> _Done:
            task, predicted = work
            if isinstance(predicted, BadFile):
                done: _Done | BadFile = predicted
            else:
                done = attempt(task.source.path, self._write, task, *predicted)
            if isinstance(done, BadFile):
                return _Done(task, task.position | Result(error=done.message))
            return done

        all_logits = predict_logits(self.segmenter, images(), skips_unchanged=skips_unchanged)
        return prefetch(finish, ((waiting.popleft(), logits) for logits in all_logits))

    def _write(self, task: _Task, image: Prepared, logits: Tensor) -> _Done:
        found = self.segmenter.finish(image, logits, self.cut)
        source, frame = task.source, task.position.get("frame")
        doubt = round(prediction_doubt(logits[:, :1].sigmoid().numpy(), found.presence), 4)
        result = task.position | describe_objects(found, source.path)
        result |= Result(doubt=doubt, presence=found.presence, revision=self.files.revision)
        if isinstance(task.image, Path):
            result |= taken(start_time(task.image))
        done = _Done(task, result, pack(logits, float(found.probs.max())))
        if self.files.with_masks or self.files.has_maps(source, frame):
            probabilities = self.files.probabilities(source, frame)
            write_probabilities(probabilities, to_levels(found.probs), image.orientation)
            self.files.write_objects(source, frame, found)
        if not self.files.with_overlays:
            return done
        is_full_size = image.picture.size[::-1] == image.size_hw
        overlay = drawn_on(image.picture if is_full_size else read_image(source.path), found)
        if is_video(source.path):
            return done._replace(overlay=overlay)
        self.files.write_overlay(source, frame, overlay)
        return done


def _read_version(path: Path) -> FileVersion | BadFile:
    try:
        return FileVersion.of(path)
    except OSError as error:
        return BadFile(path, f"cannot be read ({error.strerror}). Check its disk and permissions.")


def _image_task(source: Found) -> _Task:
    if isinstance(version := _read_version(source.path), BadFile):
        return _Task(source, FileVersion(), version, Result())
    return _Task(source, version, source.path, Result())


def _frame_tasks(source: Found, version: FileVersion, first: int, every: int) -> Iterator[_Task]:
    """If the file breaks off, the last task holds the error and has no position."""
    start = start_time(source.path)
    try:
        for number, frame in zip(
            count(first, every), read_frames(source.path, first, every), strict=False
        ):
            position = Result(frame=number, seconds=round(frame.seconds, 3))
            position |= taken(start, position["seconds"])
            if frame.picture is None:
                position["is_lost"] = True
            yield _Task(
                source, version, frame.picture or BadFile(source.path, _LOST_FRAME), position
            )
    except BadFile as error:
        yield _Task(source, version, error, Result())
