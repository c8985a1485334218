"""The tables and index of a `predict` folder, written afresh from its log."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from camoseg.imaging.stacks import page_path
from camoseg.imaging.video import is_video
from camoseg.labels.index import Indexed, write_index
from camoseg.predictions.files import output_name
from camoseg.predictions.sources import Sources
from camoseg.progress import counted
from camoseg.storage.outputs import table
from camoseg.storage.paths import with_ending
from camoseg.storage.prediction_log import PredictionLog
from camoseg.storage.problems import BadFile

_IMAGE_COLUMNS = ("image", "frame", "seconds", "status", "score", "count", "doubt", "error")
_OBJECT_COLUMNS = ("image", "frame", "object", "x_min", "y_min", "x_max", "y_max", "area", "score")


@dataclass(frozen=True)
class Totals:
    """Each frame or page counts as an image. Only the sources that were given can fail."""

    with_objects: int
    empty: int
    failed: list[BadFile]

    def __str__(self) -> str:
        found = f"Objects in {counted(self.with_objects, 'image')}, none in {self.empty:,}"
        return f"{found}; {len(self.failed):,} failed." if self.failed else f"{found}."


def write_tables(out: Path, sources: Sources, log: PredictionLog) -> Totals:
    statuses, failed, index = Counter[str](), [], []
    listed = {source.name for source in sources.listed}
    with (
        table(out / "images.csv", _IMAGE_COLUMNS) as add_image,
        table(out / "objects.csv", _OBJECT_COLUMNS) as add_object,
    ):
        for source in sources.all():
            image = with_ending(source.name, source.path)
            for result in log.results(source.name):
                frame, seconds = result.get("frame"), result.get("seconds")
                if error := result.get("error"):
                    add_image(image, frame, seconds, "failed", "", "", "", error)
                    if source.name in listed:
                        where = "" if frame is None else f"frame {frame} "
                        failed.append(BadFile(source.path, where + error))
                    continue
                objects, doubt = result["objects"], result["doubt"]
                statuses[status := "object" if objects else "empty"] += 1
                score = objects[0][-1] if objects else 0
                add_image(image, frame, seconds, status, score, len(objects), doubt, "")
                for number, cells in enumerate(objects, 1):
                    add_object(image, frame, number, *cells)
                if frame is None:
                    index.append(Indexed(source.name, image, str(source.path), "model", doubt))
                elif not is_video(source.path):
                    name, page = output_name(source, frame), page_path(source.path, frame)
                    index.append(Indexed(name, with_ending(name, page), str(page), "model", doubt))
    write_index(out, index)
    return Totals(statuses["object"], statuses["empty"], failed)
