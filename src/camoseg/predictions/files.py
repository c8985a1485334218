"""The files that `predict` writes for each source, and which of them are still to do."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, filterfalse
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from camoseg.dataset.listing import Found
from camoseg.imaging.overlays import outlined
from camoseg.imaging.stacks import stack_pages
from camoseg.imaging.video import is_video
from camoseg.inference.prediction import Prediction
from camoseg.labels.masks import is_edited, write_mask
from camoseg.labels.object_files import is_edited_object_file, object_files, write_object_files
from camoseg.predictions.results import is_measured
from camoseg.storage.outputs import replacing
from camoseg.storage.paths import with_ending
from camoseg.storage.prediction_log import FileVersion, PredictionLog, Result, file_stamp

TABLES = "images.csv", "objects.csv"


def output_name(source: Found, frame: int | None) -> str:
    """A folder of frames keeps its file's ending, since frames from a.mp4 often lie in `a`."""
    return source.name if frame is None else f"{with_ending(source.name, source.path)}/{frame:06}"


def drawn_on(picture: Image.Image, found: Prediction) -> NDArray[np.uint8]:
    classes = found.class_ids.tolist(), found.class_names
    return outlined(np.asarray(picture), found.instances, *classes)


@dataclass(frozen=True)
class OutputFiles:
    out: Path
    with_masks: bool
    with_overlays: bool
    class_names: tuple[str, ...]
    needs_measures: bool  # results that have only boxes and areas must be predicted again
    revision: int  # see `begin_revision`
    every: int = 1  # a video has a result for one frame in this many
    changed: list[Path] = field(default_factory=list)  # whose earlier results were set aside

    def mask(self, source: Found, frame: int | None) -> Path:
        return self.out / "masks" / f"{output_name(source, frame)}.png"

    def probabilities(self, source: Found, frame: int | None) -> Path:
        return self.out / "probabilities" / f"{output_name(source, frame)}.png"

    def maps(self, source: Found, frame: int | None) -> list[Path]:
        """The mask, the probabilities, the objects' numbers and, if there are several, classes."""
        instances, classes = object_files(self.out, output_name(source, frame))
        maps = [self.mask(source, frame), self.probabilities(source, frame), instances]
        return [*maps, classes] if len(self.class_names) > 1 else maps

    def has_maps(self, source: Found, frame: int | None) -> bool:
        return any(file.exists() for file in self.maps(source, frame))

    def write_objects(self, source: Found, frame: int | None, found: Prediction) -> bool:
        """Write the mask, numbers and classes. Returns False if the user has edited any of them.

        The three make one label, so after an edit only the files that are missing are written.
        """
        mask, _, *others = self.maps(source, frame)
        has_edited_objects = any(map(is_edited_object_file, others))
        is_ours = not (has_edited_objects or is_edited(mask))
        if is_ours or not (has_edited_objects or all(map(_has_content, others))):
            name = output_name(source, frame)
            write_object_files(self.out, name, found.objects, self.class_names)
        if is_ours or not _has_content(mask):
            write_mask(mask, found.mask)
        return is_ours

    def overlay(self, source: Found, frame: int | None = None) -> Path:
        """A video has one overlay, and a TIFF stack has one for each page."""
        if is_video(source.path):
            return self.out / "overlays" / f"{source.name}.mp4"
        return self.out / "overlays" / f"{output_name(source, frame)}.jpg"

    def write_overlay(self, source: Found, frame: int | None, pixels: NDArray[np.uint8]) -> None:
        with replacing(self.overlay(source, frame)) as file:
            Image.fromarray(pixels).save(file, "JPEG", quality=90)

    def is_behind(self, result: Result) -> bool:
        """Whether a result's objects are those of an earlier threshold, miss rate or least area."""
        return "objects" in result and result.get("revision", 0) != self.revision

    def count_behind(self, source: Found, log: PredictionLog) -> int:
        return sum(map(self.is_behind, log.results(source.name))) if self.revision else 0

    def delete_maps(self, source: Found, frame: int | None) -> None:
        """A file that the user has edited is kept."""
        mask, probabilities, *others = self.maps(source, frame)
        for file in (probabilities, *filterfalse(is_edited_object_file, others)):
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
                    self._set_aside(source, log)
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
        return 0 if is_video(source.path) and self.with_overlays else standing.index(False)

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
                yield is_enough and not self.is_behind(result) and all(map(_has_content, files))

    @cached_property
    def kept(self) -> Path:
        """A new folder for the earlier results of changed files, with the tables as they were."""
        folders = (self.out / f"kept-{number}" for number in count(1))
        folder = next(filterfalse(Path.exists, folders))
        folder.mkdir(exist_ok=True)
        for table in filter(Path.exists, (self.out / name for name in TABLES)):
            shutil.copyfile(table, folder / table.name)
        return folder

    def _set_aside(self, source: Found, log: PredictionLog) -> None:
        """A changed file may be another photo of the same name, as on a reused camera card."""
        kept = self.kept
        for frame in (result.get("frame") for result in log.results(source.name)):
            files = [*self.maps(source, frame), self.overlay(source, frame)]
            for file in filter(Path.exists, files):
                place = kept / file.relative_to(self.out)
                place.parent.mkdir(parents=True, exist_ok=True)
                file.rename(place)
        self.changed.append(source.path)
        log.truncate(source.name)

    def _discard(self, source: Found, log: PredictionLog) -> None:
        for result in log.results(source.name):
            self.overlay(source, result.get("frame")).unlink(missing_ok=True)
            self.delete_maps(source, result.get("frame"))
        log.truncate(source.name)


def _has_content(file: Path) -> bool:
    return file.exists() and file.stat().st_size > 0
