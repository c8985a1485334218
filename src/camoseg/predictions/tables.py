"""The tables and index of a `predict` folder, written afresh from its log."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from camoseg.evaluation.operating_point import OperatingPoint
from camoseg.imaging.stacks import page_path
from camoseg.imaging.video import is_video
from camoseg.labels.index import Indexed, write_index
from camoseg.predictions.files import output_name
from camoseg.predictions.results import logged_objects
from camoseg.predictions.sources import Sources
from camoseg.progress import counted
from camoseg.storage.outputs import table
from camoseg.storage.paths import with_ending
from camoseg.storage.prediction_log import LoggedObject, PredictionLog, Result
from camoseg.storage.problems import BadFile

_IMAGE_COLUMNS = "image frame seconds status score count doubt error taken presence"
_OBJECT_COLUMNS = "image frame object x_min y_min x_max y_max area score class length width"
_MILLIMETRE_COLUMNS = "area_mm2 length_mm width_mm"


@dataclass(frozen=True)
class Totals:
    """Each frame or page counts as an image. Only the sources that were given can fail."""

    with_objects: int
    empty: int
    failed: list[BadFile]
    operating_point: OperatingPoint | None = None  # with a miss rate: its threshold, and the cost
    decisions: dict[str, int] = field(default_factory=dict)  # and how many "pass" and "fail"

    def __str__(self) -> str:
        found = f"Objects in {counted(self.with_objects, 'image')}, none in {self.empty:,}"
        found += f"; {len(self.failed):,} failed." if self.failed else "."
        if self.operating_point is None:
            return found
        decided = "{pass:,} pass and {fail:,} fail".format_map(self.decisions)
        return f"{self.operating_point}\n{found} In the column `decision`, {decided}."


def write_tables(
    out: Path,
    sources: Sources,
    log: PredictionLog,
    pixel_size: float | None,
    point: OperatingPoint | None,
) -> Totals:
    """`pixel_size` is in millimetres."""
    object_columns = _OBJECT_COLUMNS.split() + (_MILLIMETRE_COLUMNS.split() if pixel_size else [])
    statuses, failed, index = Counter[str](), [], []
    decisions = {"pass": 0, "fail": 0} if point else {}
    listed = {source.name for source in sources.listed}
    with (
        table(out / "images.csv", _IMAGE_COLUMNS.split() + ["decision"] * bool(point)) as add_image,
        table(out / "objects.csv", object_columns) as add_object,
    ):
        for source in sources.all():
            image = with_ending(source.name, source.path)
            for result in log.results(source.name):
                frame, seconds = result.get("frame"), result.get("seconds")
                last = [result.get("taken"), result.get("presence")]
                if point:
                    last.append(decision := _decision(result, point))
                    decisions[decision] += 1
                if error := result.get("error"):
                    add_image(image, frame, seconds, "failed", "", "", "", error, *last)
                    if source.name in listed:
                        where = "" if frame is None else f"frame {frame} "
                        failed.append(BadFile(source.path, where + error))
                    continue
                objects, doubt = logged_objects(result), result["doubt"]
                statuses[status := "object" if objects else "empty"] += 1
                score = objects[0].score if objects else 0
                add_image(image, frame, seconds, status, score, len(objects), doubt, "", *last)
                for number, found in enumerate(objects, 1):
                    add_object(image, frame, number, *_cells(found, pixel_size))
                if frame is None:
                    index.append(Indexed(source.name, image, str(source.path), "model", doubt))
                elif not is_video(source.path):
                    name, page = output_name(source, frame), page_path(source.path, frame)
                    index.append(Indexed(name, with_ending(name, page), str(page), "model", doubt))
    write_index(out, index)
    return Totals(statuses["object"], statuses["empty"], failed, point, decisions)


def _decision(result: Result, point: OperatingPoint) -> str:
    """An image that could not be read does not pass."""
    return "pass" if result.get("presence", 1) < point.least_presence else "fail"


def _cells(found: LoggedObject, pixel_size: float | None) -> list[object]:
    cells: list[object] = [*found[:6], found.class_name, found.length, found.width]
    if pixel_size:
        sizes = (found.area, pixel_size**2), (found.length, pixel_size), (found.width, pixel_size)
        cells += [size and float(f"{size * unit:.6g}") for size, unit in sizes]
    return cells
