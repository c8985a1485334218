"""The work of `predict` on each image and frame, with its results noted in a log."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from camoseg.dataset.listing import Found
from camoseg.evaluation.metrics import to_levels
from camoseg.imaging.images import read_image
from camoseg.imaging.overlays import outlined
from camoseg.imaging.video import is_video, read_frames, video_writer
from camoseg.inference.batches import LogitsOrError, predict_logits
from camoseg.inference.prediction import Prediction, enlarge
from camoseg.inference.segmenter import Segmenter
from camoseg.labelling.doubt import own_doubt
from camoseg.labels.masks import is_edited, refresh_mask
from camoseg.labels.probabilities import write_probabilities
from camoseg.progress import track
from camoseg.storage.outputs import replacing
from camoseg.storage.paths import with_ending
from camoseg.storage.prediction_log import PredictionLog
from camoseg.storage.problems import BadFile
from camoseg.threads import prefetch


class Result(TypedDict, total=False):
    frame: int
    seconds: float
    objects: list[list[Any]]  # the four sides of a box, the area and the score
    doubt: float
    error: str


@dataclass(frozen=True)
class Predictor:
    segmenter: Segmenter
    out: Path
    threshold: float
    min_area: int
    masks: bool
    overlays: bool

    def run(self, found: Sequence[Found], log: PredictionLog) -> None:
        """Do whatever the log lacks, or has lost its files."""
        images = [i for i in found if not is_video(i.path) and self._first(i, log) is not None]
        all_logits = predict_logits(self.segmenter, (item.path for item in images))
        results = prefetch(self._finish_image, zip(images, all_logits, strict=True))
        for item, result in zip(images, track(results, "Predicting", len(images)), strict=True):
            self._note(item, [result], log)
        for item in found:
            if is_video(item.path) and (first := self._first(item, log)) is not None:
                self._note(item, self._video(item, first), log)

    def _first(self, item: Found, log: PredictionLog) -> int | None:
        """The frame to start from, or None if the file is done."""
        done, is_finished, is_stale = log.resume(item.name, item.path)
        is_long = is_video(item.path)
        names = (_frame_name(item, number) for number in range(done)) if is_long else [item.name]
        files = map(self._maps, names)
        if is_stale:
            self._overlay(item).unlink(missing_ok=True)
            for probabilities, mask in files:
                for file in [probabilities] if is_edited(mask) else [probabilities, mask]:
                    file.unlink(missing_ok=True)
            return 0
        is_kept = not self.masks or all(_is_there(file) for pair in files for file in pair)
        is_kept &= not self.overlays or (is_finished and _is_there(self._overlay(item)))
        if is_kept and (is_finished or (is_long and not _has_failed(item, log))):
            return None if is_finished else done
        log.forget(item.name)
        return 0

    def _note(self, item: Found, results: Iterable[Result], log: PredictionLog) -> None:
        """A file that failed stays unfinished, to be tried again."""
        result = Result()
        for result in results:
            log.add(item.name, result)
        if "error" not in result:
            log.finish(item.name)

    def _finish_image(self, pair: tuple[Found, LogitsOrError]) -> Result:
        item, predicted = pair
        if isinstance(predicted, BadFile):
            return Result(error=predicted.message)
        result, overlay = self._finish(item.name, predicted, item.path)
        if overlay is not None:
            with replacing(self._overlay(item)) as file:
                Image.fromarray(overlay).save(file, "JPEG", quality=90)
        return result

    def _video(self, item: Found, first: int) -> Iterator[Result]:
        def finish(
            work: tuple[int, float, LogitsOrError],
        ) -> tuple[Result, NDArray[np.uint8] | None]:
            number, seconds, predicted = work
            result, overlay = self._finish(_frame_name(item, number), predicted, item.path)
            return Result(frame=number, seconds=round(seconds, 3), **result), overlay

        times: deque[float] = deque()

        def pictures() -> Iterator[Image.Image]:
            for frame in read_frames(item.path, first):
                times.append(frame.seconds)
                yield frame.picture

        all_logits = enumerate(predict_logits(self.segmenter, pictures()), first)
        finished = prefetch(
            finish, ((n, times.popleft(), predicted) for n, predicted in all_logits)
        )
        try:
            with ExitStack() as stack:
                if self.overlays:
                    add = stack.enter_context(video_writer(self._overlay(item), item.path))
                for result, overlay in track(finished, item.path.name, None, first):
                    if overlay is not None:
                        add(overlay)
                    yield result
        except BadFile as error:
            yield Result(error=error.message)

    def _finish(
        self, name: str, predicted: LogitsOrError, path: Path
    ) -> tuple[Result, NDArray[np.uint8] | None]:
        if isinstance(predicted, BadFile):
            raise predicted
        image, logits = predicted
        found = Prediction.from_probs(enlarge(logits, image.size_hw), self.threshold, self.min_area)
        if self.masks:
            probabilities, mask = self._maps(name)
            write_probabilities(probabilities, to_levels(found.probs), image.orientation)
            refresh_mask(mask, found.mask)
        overlay = None
        if self.overlays:
            is_whole = image.picture.size[::-1] == image.size_hw
            overlay = outlined(
                np.asarray(image.picture if is_whole else read_image(path)), found.mask
            )
        columns = found.boxes_xyxy.tolist(), found.areas.tolist(), found.scores.tolist()
        objects = [[*box, area, round(score, 4)] for box, area, score in zip(*columns, strict=True)]
        doubt = own_doubt(logits.sigmoid().numpy(), expects_blanks=True)
        return Result(objects=objects, doubt=round(doubt, 4)), overlay

    def _maps(self, name: str) -> list[Path]:
        return [self.out / kind / f"{name}.png" for kind in ("probabilities", "masks")]

    def _overlay(self, item: Found) -> Path:
        return self.out / "overlays" / f"{item.name}{'.mp4' if is_video(item.path) else '.jpg'}"


def _frame_name(item: Found, number: int) -> str:
    """With the video's ending, since frames taken from a.mp4 often lie in a folder called a."""
    return f"{with_ending(item.name, item.path)}/{number:06}"


def _is_there(file: Path) -> bool:
    return file.exists() and file.stat().st_size > 0


def _has_failed(item: Found, log: PredictionLog) -> bool:
    return any("error" in result for result in log.results(item.name))
