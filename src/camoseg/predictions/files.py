"""The files that `predict` writes for each source, and which of them are still to do."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from camoseg.dataset.listing import Found
from camoseg.imaging.stacks import stack_pages
from camoseg.imaging.video import is_video
from camoseg.inference.prediction import Prediction
from camoseg.labels.masks import is_edited
from camoseg.labels.object_files import object_files, write_object_files
from camoseg.predictions.results import is_measured
from camoseg.storage.paths import with_ending
from camoseg.storage.prediction_log import FileVersion, PredictionLog, file_stamp


def output_name(source: Found, frame: int | None) -> str:
    """A folder of frames keeps its file's ending, since frames from a.mp4 often lie in `a`."""
    return source.name if frame is None else f"{with_ending(source.name, source.path)}/{frame:06}"


@dataclass(frozen=True)
class OutputFiles:
    out: Path
    with_masks: bool
    with_overlays: bool
    class_names: tuple[str, ...]
    needs_measures: bool  # results that have only boxes and areas must be predicted again

    def mask(self, source: Found, frame: int | None) -> Path:
        return self.out / "masks" / f"{output_name(source, frame)}.png"

    def probabilities(self, source: Found, frame: int | None) -> Path:
        return self.out / "probabilities" / f"{output_name(source, frame)}.png"

    def maps(self, source: Found, frame: int | None) -> list[Path]:
        """The mask, the probabilities, the objects' numbers and, if there are several, classes."""
        instances, classes = object_files(self.out, output_name(source, frame))
        maps = [self.mask(source, frame), self.probabilities(source, frame), instances]
        return [*maps, classes] if len(self.class_names) > 1 else maps

    def write_objects(self, source: Found, frame: int | None, found: Prediction) -> None:
        write_object_files(self.out, output_name(source, frame), found.objects, self.class_names)

    def overlay(self, source: Found, frame: int | None = None) -> Path:
        """A video has one overlay, and a TIFF stack has one for each page."""
        if is_video(source.path):
            return self.out / "overlays" / f"{source.name}.mp4"
        return self.out / "overlays" / f"{output_name(source, frame)}.jpg"

    def delete_maps(self, source: Found, frame: int | None) -> None:
        """A mask that the user has edited is kept."""
        mask, *others = self.maps(source, frame)
        for file in others:
            file.unlink(missing_ok=True)
        if not is_edited(mask):
            mask.unlink(missing_ok=True)

    def first_to_do(self, source: Found, log: PredictionLog) -> int | None:
        """How many of a source's logged results stand, or None if there is nothing to do.

        Results and their files are deleted only once the source has been read and found changed.
        """
        if (entry := log.entry(source.name)) is None:
            return 0
        try:
            if file_stamp(source.path) != entry.version.stamp:
                version = FileVersion.of(source.path)
                if version.digest != entry.version.digest:
                    self._discard(source, log)
                    return 0
                log.set_entry(source.name, version, is_finished=entry.is_finished)
        except OSError:
            if entry.is_finished:
                return None
            return sum("frame" in result for result in log.results(source.name))
        has_overlay = entry.is_finished and _has_content(self.overlay(source))
        if is_video(source.path) and self.with_overlays and not has_overlay:
            return 0
        if stack_pages(source.path) and "frame" not in next(iter(log.results(source.name)), {}):
            self._discard(source, log)  # release 0.1.0 took a stack for its first page
            return 0
        standing = list(self._standing(source, log))
        if all(standing):
            return None if entry.is_finished else len(standing)
        return standing.index(False)

    def _standing(self, source: Found, log: PredictionLog) -> Iterator[bool]:
        """For each logged result, whether doing it again would gain nothing."""
        for result in log.results(source.name):
            if "error" in result:
                yield result.get("is_lost", False)
            else:
                frame = result.get("frame")
                files = self.maps(source, frame) if self.with_masks else []
                files += [self.overlay(source, frame)] if self.with_overlays else []
                is_enough = is_measured(result) or not self.needs_measures
                yield is_enough and all(map(_has_content, files))

    def _discard(self, source: Found, log: PredictionLog) -> None:
        for result in log.results(source.name):
            self.overlay(source, result.get("frame")).unlink(missing_ok=True)
            self.delete_maps(source, result.get("frame"))
        log.truncate(source.name)


def _has_content(file: Path) -> bool:
    return file.exists() and file.stat().st_size > 0
