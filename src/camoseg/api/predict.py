"""Predict on many images and videos, into a folder."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from camoseg import distributed
from camoseg.api.predictor import Predictor
from camoseg.dataset.listing import Found, find_images
from camoseg.imaging.images import IMAGE_SUFFIXES
from camoseg.imaging.video import VIDEO_SUFFIXES
from camoseg.inference.segmenter import Segmenter, check_threshold, load
from camoseg.labels.index import Indexed, write_index
from camoseg.progress import counted
from camoseg.runtime.hardware import PrecisionChoice
from camoseg.runtime.hub import weights_digest
from camoseg.storage.folder_lock import lock_folder
from camoseg.storage.outputs import table
from camoseg.storage.paths import PathLike, Paths, as_paths, with_ending
from camoseg.storage.prediction_log import open_log
from camoseg.storage.problems import BadFile, Problems

_IMAGE_COLUMNS = ("image", "frame", "seconds", "status", "score", "count", "doubt", "error")
_OBJECT_COLUMNS = ("image", "frame", "object", "x_min", "y_min", "x_max", "y_max", "area", "score")


@dataclass(frozen=True)
class Totals:
    """Each frame of a video counts as an image."""

    with_objects: int
    empty: int
    failed: list[BadFile]

    def __str__(self) -> str:
        found = f"Objects in {counted(self.with_objects, 'image')}, none in {self.empty:,}"
        return f"{found}; {len(self.failed):,} failed." if self.failed else f"{found}."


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

    A file that cannot be read is listed in the result's `failed`, and the rest are still done.
    Calling this again does only what is missing or has changed.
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
    with lock_folder(out, "predict", settings, {item.name: str(item.path) for item in found}):
        with open_log(_log_file(out, distributed.rank())) as log:
            predictor = Predictor(segmenter, out, threshold, min_area, masks, overlays)
            predictor.run(distributed.share(found), log)
        distributed.wait()
        return _tabulate(found, out)


def _log_file(out: Path, rank: int) -> Path:
    return out / f".progress-{rank + 1}-of-{distributed.size()}.sqlite"


@distributed.on_leader
def _tabulate(found: Sequence[Found], out: Path) -> Totals:
    statuses, failed, index = Counter[str](), [], []
    with ExitStack() as stack:
        add_image = stack.enter_context(table(out / "images.csv", _IMAGE_COLUMNS))
        add_object = stack.enter_context(table(out / "objects.csv", _OBJECT_COLUMNS))
        logs = [stack.enter_context(open_log(_log_file(out, n))) for n in range(distributed.size())]
        for number, item in enumerate(found):
            name = with_ending(item.name, item.path)
            for result in logs[number % len(logs)].results(item.name):
                if "error" in result:
                    failed.append(BadFile(item.path, result["error"]))
                    add_image(name, "", "", "failed", "", "", "", result["error"])
                    continue
                objects, doubt, frame = result["objects"], result["doubt"], result.get("frame")
                statuses[status := "object" if objects else "empty"] += 1
                score = objects[0][-1] if objects else 0
                add_image(
                    name, frame, result.get("seconds"), status, score, len(objects), doubt, ""
                )
                for place, cells in enumerate(objects, 1):
                    add_object(name, frame, place, *cells)
                if frame is None:
                    index.append(Indexed(item.name, name, str(item.path), "model", doubt))
    write_index(out, index)
    return Totals(statuses["object"], statuses["empty"], failed)
