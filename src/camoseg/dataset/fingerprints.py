"""Digests by which an output folder notices that an image's objects or classes have changed."""

import hashlib
import json
from pathlib import Path

from camoseg.dataset.loading import Dataset
from camoseg.labels.drawing import MaskFile
from camoseg.labels.sample import Sample
from camoseg.storage.folder_lock import recorded_inputs
from camoseg.storage.outputs import RECORD
from camoseg.threads import prefetch

_CLASS_LIST = "the list of classes"


def object_fingerprints(dataset: Dataset, out: Path) -> dict[str, str]:
    """Inputs to add to `Dataset.fingerprints`, which covers only where objects are.

    A folder that release 0.1.0 began recorded none of these, so it gets none.
    """
    if (out / RECORD).is_file() and _CLASS_LIST not in recorded_inputs(out):
        return {}
    samples = dataset.train + dataset.validation
    digests = zip(samples, prefetch(_digest, samples), strict=True)
    inputs = {f"an object or class in {s.file_name}": digest for s, digest in digests if digest}
    return inputs | {_CLASS_LIST: json.dumps(dataset.class_names)}


def _digest(sample: Sample) -> str | None:
    """None if the flat mask and the places of the boxes and clicks say everything."""
    is_plain = not sample.drawing or (
        isinstance(sample.drawing, MaskFile) and sample.drawing.is_plain
    )
    if is_plain and not sample.classes:
        return None
    prompted = [box.class_name for box in sample.boxes] + [c.class_name for c in sample.clicks]
    content = hashlib.sha256(json.dumps(prompted).encode())
    if sample.drawing:
        objects = sample.objects()
        content.update(json.dumps(objects.classes).encode())
        content.update(objects.numbers[objects.mask].astype("<i4").tobytes())
    return content.hexdigest()[:16]
