"""Complete the results of release 0.1.0 from their masks, so that the network need not run again.

That release's objects were the connected regions of a mask, and had no class.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial

import numpy as np

from camoseg.dataset.listing import Found
from camoseg.imaging.geometry import regions
from camoseg.inference.prediction import Prediction
from camoseg.labels.masks import OBJECT, read_mask_file
from camoseg.labels.object_files import write_object_files
from camoseg.labels.objects import Objects
from camoseg.labels.probabilities import read_probabilities
from camoseg.labels.special_classes import NO_CLASS
from camoseg.predictions.files import OutputFiles, output_name
from camoseg.predictions.results import (
    describe_objects,
    is_measured,
    logged_objects,
    start_time,
    taken,
)
from camoseg.progress import track
from camoseg.storage.attempts import attempt
from camoseg.storage.prediction_log import PredictionLog, Result, Stored
from camoseg.storage.problems import BadFile
from camoseg.threads import prefetch


def upgrade_results(sources: Sequence[Found], files: OutputFiles, log: PredictionLog) -> None:
    """A result whose mask has been edited or deleted gains only its presence."""

    def is_due(source: Found, result: Result) -> bool:
        is_old = "objects" in result and not is_measured(result)
        return is_old and files.has_maps(source, result.get("frame"))

    def upgraded(source: Found, start: datetime | None, stored: Stored) -> tuple[int, Result]:
        row, result, _ = stored
        frame = result.get("frame")
        read = attempt(source.path, read_probabilities, files.probabilities(source, frame))
        if not isinstance(read, BadFile):  # those models' presence is their highest probability
            result["presence"] = int(read[0].max()) / 255
        found = attempt(source.path, _found_again, source, result, files)
        if isinstance(found, Prediction):
            write_object_files(files.out, output_name(source, frame), found.objects, (NO_CLASS,))
            result |= describe_objects(found, source.path) | taken(start, result.get("seconds"))
        return row, result

    due = [s for s in sources if any(is_due(s, result) for result in log.results(s.name))]
    for source in track(due, "Measuring earlier results", len(due)) if due else ():
        old = (stored for stored in log.stored(source.name) if is_due(source, stored.result))
        for row, result in prefetch(partial(upgraded, source, start_time(source.path)), old):
            log.update(row, result)
            log.save_if_due()


def _found_again(source: Found, result: Result, files: OutputFiles) -> Prediction | None:
    """The mask's regions with their logged order and scores. None if the two do not agree."""
    written = read_mask_file(files.mask(source, result.get("frame")))
    logged, mask = logged_objects(result), written.mask == OBJECT
    number_of_box = {old[:4]: number for number, old in enumerate(logged, 1)}
    numbers, windows = regions(mask)
    order = [number_of_box.get((x.start, y.start, x.stop, y.stop), 0) for y, x in windows]
    if not written.ours or sorted(order) != list(range(1, len(logged) + 1)):
        return None
    objects = Objects(np.array([0, *order], np.int32)[numbers], (NO_CLASS,) * len(order))
    found = Prediction.from_objects(mask.astype(np.float32), objects, (NO_CLASS,))
    return replace(found, scores=np.array([old.score for old in logged], np.float32))
