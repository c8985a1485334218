"""What the log keeps of a prediction: enough for the tables and every `--format`."""

from datetime import datetime, timedelta
from pathlib import Path

from camoseg.imaging.capture_time import capture_time
from camoseg.imaging.video import is_video, recording_time
from camoseg.inference.prediction import Prediction
from camoseg.labels.shapes import Runs, compressed_counts
from camoseg.storage.attempts import attempt
from camoseg.storage.prediction_log import LoggedObject, Result

HIGHEST_SCORE = 0.9999  # in a label file, a score of exactly 1 marks a person's label


def describe_objects(found: Prediction, source: Path) -> Result:
    """A video's outlines are left out: no format takes them, and they would swell the log."""
    objects = [
        LoggedObject._make(
            [
                *found.boxes_xyxy[index].tolist(),
                int(found.areas[index]),
                round(float(found.scores[index]), 4),
                found.class_names[class_id],
                round(float(found.lengths[index]), 2),
                round(float(found.widths[index]), 2),
                "" if is_video(source) else compressed_counts(found.cut_out(index).T),
            ]
        )
        for index, class_id in enumerate(found.class_ids)
    ]
    return Result(objects=objects, size_hw=found.mask.shape)


def logged_objects(result: Result) -> list[LoggedObject]:
    return [LoggedObject(*cells) for cells in result["objects"]]


def is_measured(result: Result) -> bool:
    """False for a failure, and for a result that release 0.1.0 logged without measures."""
    return "size_hw" in result


def shape_of(found: LoggedObject) -> Runs:
    size_hw = found.y_max - found.y_min, found.x_max - found.x_min
    pixels = Runs(found.class_name, found.runs, size_hw, "C").pixels()
    return Runs.of(found.class_name, pixels, found.x_min, found.y_min)


def start_time(source: Path) -> datetime | None:
    """When a photo was taken, or a video began."""
    time = attempt(source, recording_time if is_video(source) else capture_time, source)
    return time if isinstance(time, datetime) else None


def taken(start: datetime | None, seconds: float | None = None) -> Result:
    """A result's capture time, if that is known. A video's frame is `seconds` after the start."""
    if start is None:
        return Result()
    precision = "milliseconds" if start.microsecond or seconds is not None else "seconds"
    return Result(taken=(start + timedelta(seconds=seconds or 0)).isoformat(timespec=precision))
