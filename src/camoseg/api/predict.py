"""Predict on many images and videos, into a folder."""

import math
import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import get_args

from camoseg import distributed
from camoseg.dataset.listing import Found, find_images
from camoseg.errors import CamosegError, require_choice
from camoseg.evaluation.operating_point import OperatingPoint
from camoseg.imaging.images import IMAGE_SUFFIXES
from camoseg.imaging.video import VIDEO_SUFFIXES
from camoseg.inference.cut import Cut
from camoseg.inference.segmenter import Segmenter, load
from camoseg.predictions.files import OutputFiles
from camoseg.predictions.formats import (
    PredictFormat,
    formats_to_write,
    refuse_if_changed,
    write_format,
)
from camoseg.predictions.predictor import Predictor
from camoseg.predictions.recutting import Recutter
from camoseg.predictions.revisions import begin_revision, record_tables
from camoseg.predictions.sources import Sources, name_sources
from camoseg.predictions.tables import Totals, write_tables
from camoseg.predictions.upgrade import upgrade_results
from camoseg.progress import counted, say
from camoseg.runtime.hardware import PrecisionChoice
from camoseg.runtime.hub import weights_digest
from camoseg.storage.folder_lock import lock_folder, recorded_inputs, update_record
from camoseg.storage.paths import PathLike, Paths, as_paths
from camoseg.storage.prediction_log import log_file, merge_logs, open_log
from camoseg.storage.problems import Problems


def predict(
    model: PathLike | Segmenter,
    images: Paths,
    *,
    out: PathLike,
    threshold: float = 0.5,
    min_area: int = 0,
    miss_rate: float | None = None,
    masks: bool = True,
    overlays: bool = False,
    every: int = 1,
    skip_unchanged: bool = True,
    pixel_size: float | None = None,
    format: PredictFormat | None = None,
    device: str = "auto",
    precision: PrecisionChoice = "auto",
) -> Totals:
    """Write each image's maps, `images.csv` and `objects.csv`; without `masks`, only the tables.

    With `miss_rate`, each image passes or fails by its presence, at a threshold that misses at most
    that share of objects' images on average. The result says what that costs in false alarms.

    Of a video, one frame in `every` is predicted. With `skip_unchanged`, a frame that differs only
    by faint noise from the last one that the network saw gets that frame's result.

    `pixel_size`, the side of a pixel in millimetres, adds sizes in millimetres to `objects.csv`.
    `format` also writes the objects to the folder `out/FORMAT`, for another tool.

    An image or frame that cannot be read, or does not fit in memory, is listed in the result's
    `failed`, and the rest are still done. Calling this again does only what is new, missing or
    changed. A source that is no longer given, or cannot be reached, keeps its results. A new
    `threshold`, `min_area` or `miss_rate` is applied to the stored results, without the network.
    """
    cut = Cut(threshold, min_area)
    if pixel_size is not None and not 0 < pixel_size < math.inf:
        raise CamosegError(f"--pixel-size is {pixel_size}. Give a pixel's side in millimetres.")
    if not isinstance(every, int) or every < 1:
        raise CamosegError(f"--every is {every}. Give a whole number of frames, from 1.")
    if format is not None:
        require_choice("format", format, get_args(PredictFormat))
    problems, out = Problems(), Path(out).expanduser()
    found = find_images(as_paths(images), problems, suffixes=IMAGE_SUFFIXES | VIDEO_SUFFIXES)
    problems.stop_on_error()
    segmenter = (
        model if isinstance(model, Segmenter) else load(model, device=device, precision=precision)
    )
    point = None if miss_rate is None else segmenter.operating_point(miss_rate)
    cut = replace(cut, least_presence=point.least_presence) if point else cut
    settings = {
        "model": weights_digest(segmenter.folder),
        "size": segmenter.size_hw[0],
        "tile": segmenter.tile,
        "precision": segmenter.hardware.precision,
        "every": every,
        "skip_unchanged": skip_unchanged,
        **asdict(cut),
    }
    with lock_folder(out, "predict", settings, inputs=None, changeable=asdict(cut)):
        distributed.on_leader(refuse_if_changed)(out, format)
        needs_measures = bool(pixel_size or format)
        revision = distributed.on_leader(begin_revision)(out, cut)
        files = OutputFiles(
            out, masks, overlays, segmenter.class_names, needs_measures, revision, every
        )
        sources = _begin(segmenter, files, cut, found)
        with open_log(log_file(out, distributed.rank())) as log:
            predictor = Predictor(segmenter, files, log, cut, skip_unchanged)
            predictor.run(distributed.share(sources.listed))
        distributed.wait()
        return _end(files, sources, pixel_size, format, point)


@distributed.on_leader
def _begin(segmenter: Segmenter, files: OutputFiles, cut: Cut, found: Sequence[Found]) -> Sources:
    """Name the sources, update their earlier results, and give each process its share of those."""
    merge_logs(out := files.out)
    known = {name: Path(path) for name, path in recorded_inputs(out).items()}
    with open_log(log_file(out)) as log:
        sources = name_sources(found, known, log)
        update_record(out, inputs={source.name: str(source.path) for source in sources.all()})
        Recutter(segmenter, files, log, cut).run(sources.all())
        upgrade_results(sources.all(), files, log)
        for rank in range(1, distributed.size()):
            with open_log(log_file(out, rank)) as own:
                own.copy_from(log, (s.name for s in sources.listed[rank :: distributed.size()]))
    had_names = (source for source in sources.listed if source.name in known)
    if absent := sources.earlier + [s for s in had_names if not os.path.exists(s.path)]:
        say(
            f"Out of reach or no longer among the inputs: {counted(len(absent), 'file')}, such as "
            f"{absent[0].path}. Earlier results are kept."
        )
    return sources


@distributed.on_leader
def _end(
    files: OutputFiles,
    sources: Sources,
    pixel_size: float | None,
    format: PredictFormat | None,
    point: OperatingPoint | None,
) -> Totals:
    merge_logs(out := files.out)
    with open_log(log_file(out)) as log:
        totals = write_tables(out, sources, log, pixel_size, point)
        record_tables(out)
        if behind := [source for source in sources.all() if files.count_behind(source, log)]:
            say(
                f"The earlier settings still hold for {counted(len(behind), 'file')}, such as "
                f"{behind[0].path}. The network must see those again, and cannot read them."
            )
        for kind in formats_to_write(out, format):
            write_format(out, kind, sources.all(), log, files.class_names)
    return totals
