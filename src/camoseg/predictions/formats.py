"""A `predict` folder's objects in other tools' formats, written afresh from its log."""

import hashlib
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, get_args

from camoseg.dataset.listing import Found
from camoseg.errors import CamosegError
from camoseg.imaging.stacks import page_path
from camoseg.imaging.video import is_video
from camoseg.labels.formats.writing import Labelled, write_labels
from camoseg.predictions.files import output_name
from camoseg.predictions.megadetector import write_megadetector
from camoseg.predictions.results import HIGHEST_SCORE, is_measured, logged_objects, shape_of
from camoseg.progress import counted, say, track
from camoseg.storage.archives import is_unpacked
from camoseg.storage.outputs import EXPORT_MARK
from camoseg.storage.paths import root_of, with_ending
from camoseg.storage.prediction_log import PredictionLog

PredictFormat = Literal["coco", "yolo", "cvat", "megadetector"]


def refuse_if_changed(out: Path, kind: PredictFormat | None) -> None:
    if kind and _is_changed(out / kind):
        raise CamosegError(
            f"{out / kind} has been changed, and may hold your corrections. Move it elsewhere."
        )


def formats_to_write(out: Path, asked: PredictFormat | None) -> Iterator[PredictFormat]:
    """The format asked for, and those written before, which would otherwise go out of date."""
    for kind in get_args(PredictFormat):
        if _is_changed(out / kind):
            say(f"{out / kind} has been changed, so it is kept as it is.")
        elif kind == asked or (out / kind / EXPORT_MARK).exists():
            yield kind


def write_format(
    out: Path,
    kind: PredictFormat,
    sources: Sequence[Found],
    log: PredictionLog,
    class_names: Sequence[str],
) -> None:
    """Replace the folder `out/KIND`."""
    named = list(zip(sources, _relative_paths(sources), strict=True))
    scratch = out / ".format"  # one name, so that what a killed job left is cleared away next time
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        (new := scratch / kind).mkdir(parents=True)
        if kind == "megadetector":
            write_megadetector(new / "detections.json", named, log, class_names)
        else:
            write_labels(new, kind, _stills(named, log, kind), class_names)
        (new / EXPORT_MARK).write_text(_digest(new))
        if (out / kind).exists():
            shutil.move(out / kind, scratch / "old")
        shutil.move(new, out / kind)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _stills(
    named: Sequence[tuple[Found, str]], log: PredictionLog, kind: str
) -> Iterator[Labelled]:
    if videos := sum(is_video(source.path) for source, _ in named):
        say(f"--format {kind} has no place for video, and leaves out {counted(videos, 'file')}.")
    for source, file in track(named, f"Writing {kind}", len(named)):
        for result in (
            () if is_video(source.path) else filter(is_measured, log.results(source.name))
        ):
            frame, objects = result.get("frame"), logged_objects(result)
            height, width = result["size_hw"]
            yield Labelled(
                output_name(source, frame),
                file if frame is None else page_path(Path(file), frame).as_posix(),
                (height, width),
                [shape_of(found) for found in objects],
                result["doubt"],
                scores=[min(found.score, HIGHEST_SCORE) for found in objects],
            )


def _relative_paths(sources: Sequence[Found]) -> list[str]:
    """Each file's path from one folder: the folder that was given, or else a parent of all those.

    Other tools open the files by these paths, whereas a name in the tables need only be unique.
    """
    names = [with_ending(source.name, source.path) for source in sources]
    if any(is_unpacked(source.path) for source in sources):
        return names  # each version of a zip file has its own folder in the cache
    roots = {root_of(name, source.path) for source, name in zip(sources, names, strict=True)}
    with suppress(ValueError):  # files on several Windows drives have no common folder
        root = os.path.commonpath(roots)
        return [source.path.relative_to(root).as_posix() for source in sources]
    return names


def _is_changed(folder: Path) -> bool:
    mark = folder / EXPORT_MARK
    return any(_files(folder)) and not (mark.is_file() and mark.read_text() == _digest(folder))


def _files(folder: Path) -> Iterator[Path]:
    return (path for path in folder.rglob("[!.]*") if path.is_file())


def _digest(folder: Path) -> str:
    """The version of this record, and a digest of the folder's files."""
    digest = hashlib.sha256()
    for name in sorted(path.relative_to(folder).as_posix() for path in _files(folder)):
        with (folder / name).open("rb") as file:
            digest.update(os.fsencode(name) + hashlib.file_digest(file, "sha256").digest())
    return f"1:{digest.hexdigest()[:32]}"
