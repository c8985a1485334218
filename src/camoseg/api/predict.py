"""Predict on many images and videos, into a folder."""

import os
from collections.abc import Sequence
from pathlib import Path

from camoseg import distributed
from camoseg.dataset.listing import Found, find_images
from camoseg.imaging.images import IMAGE_SUFFIXES
from camoseg.imaging.video import VIDEO_SUFFIXES
from camoseg.inference.segmenter import Segmenter, check_threshold, load
from camoseg.predictions.files import OutputFiles
from camoseg.predictions.predictor import Predictor
from camoseg.predictions.sources import Sources, name_sources
from camoseg.predictions.tables import Totals, write_tables
from camoseg.progress import counted, say
from camoseg.runtime.hardware import PrecisionChoice
from camoseg.runtime.hub import weights_digest
from camoseg.storage.folder_lock import lock_folder, record_inputs, recorded_inputs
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
    masks: bool = True,
    overlays: bool = False,
    device: str = "auto",
    precision: PrecisionChoice = "auto",
) -> Totals:
    """Write masks, probabilities, `images.csv` and `objects.csv`; without `masks`, only the tables.

    An image or frame that cannot be read, or does not fit in memory, is listed in the result's
    `failed`, and the rest are still done. Calling this again does only what is new, missing or
    changed. A source that is no longer given, or cannot be reached, keeps its results.
    """
    check_threshold(threshold)
    problems, out = Problems(), Path(out).expanduser()
    found = find_images(as_paths(images), problems, suffixes=IMAGE_SUFFIXES | VIDEO_SUFFIXES)
    problems.stop_on_error()
    segmenter = (
        model if isinstance(model, Segmenter) else load(model, device=device, precision=precision)
    )
    settings = {
        "model": weights_digest(segmenter.folder),
        "size": segmenter.size_hw[0],
        "tile": segmenter.tile,
        "precision": segmenter.hardware.precision,
        "threshold": threshold,
        "min_area": min_area,
    }
    with lock_folder(out, "predict", settings, inputs=None):
        sources = _begin(out, found)
        with open_log(log_file(out, distributed.rank())) as log:
            files = OutputFiles(out, masks, overlays)
            predictor = Predictor(segmenter, files, log, threshold, min_area)
            predictor.run(distributed.share(sources.listed))
        distributed.wait()
        return _end(out, sources)


@distributed.on_leader
def _begin(out: Path, found: Sequence[Found]) -> Sources:
    """Name the sources, and give each process the earlier results for its share of them."""
    merge_logs(out)
    known = {name: Path(path) for name, path in recorded_inputs(out).items()}
    with open_log(log_file(out)) as log:
        sources = name_sources(found, known, log)
        record_inputs(out, {source.name: str(source.path) for source in sources.all()})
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
def _end(out: Path, sources: Sources) -> Totals:
    merge_logs(out)
    with open_log(log_file(out)) as log:
        return write_tables(out, sources, log)
