"""A small model beside its original: size, speed, agreement and any scores."""

import statistics
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from camoseg.evaluation.classes import class_accuracy
from camoseg.evaluation.evidence import TITLES, Measures, summarise
from camoseg.evaluation.intervals import Estimate
from camoseg.evaluation.metrics import to_levels
from camoseg.evaluation.objects import score_objects
from camoseg.evaluation.scores import Truth, outcome
from camoseg.inference.prediction import Prediction
from camoseg.inference.segmenter import Segmenter
from camoseg.labels.sample import Sample
from camoseg.progress import counted, track
from camoseg.storage.outputs import read_versioned, write_json
from camoseg.storage.paths import folder_bytes

COMPARISON_FILE = "comparison.json"  # written last, so it marks a finished job

_FORMAT = 1
_AGREEMENT = "iou", "miss_rate", "false_alarm_rate", "object_f1", "class_accuracy"


@dataclass(frozen=True)
class Side:
    """One of the two models."""

    megabytes: float
    seconds: float  # to predict a typical image, from its file
    scores: dict[str, Estimate]  # against the validation masks, if there were any


@dataclass(frozen=True)
class Comparison:
    original: Side
    small: Side
    hardware: str
    images: int  # that the small model did not learn from
    agreement: dict[str, Estimate]  # on those images, with the original's answers as the truth

    def __str__(self) -> str:
        sides = self.original, self.small
        ratio = self.original.seconds / self.small.seconds
        lines = [
            _row("", "original", "small"),
            _row("size", *(f"{side.megabytes:,.0f} MB" for side in sides)),
            _row("an image", *(f"{side.seconds:.3f} s" for side in sides)),
            f"On {self.hardware}, the small model has {ratio:.1f} times the original's speed.",
        ]
        images = counted(self.images, "image")
        if not self.images:
            lines.append("There were too few scenes to hold any out. To compare, give more IMAGES.")
        else:
            lines.append(f"Against the original's masks, on {images} new to the small model:")
            lines += [_row(TITLES[name], "", score) for name, score in self.agreement.items()]
        if names := [name for name in self.small.scores if name in self.original.scores]:
            lines.append(f"Against the true masks, on {images} that neither model learned from:")
            lines += [_row(TITLES[name], *(side.scores[name] for side in sides)) for name in names]
        else:
            lines.append("For scores against true masks, give --val-images and --val-labels.")
        return "\n".join(lines)

    def save(self, path: Path) -> None:
        write_json(path, {"format": _FORMAT, **asdict(self)})

    @classmethod
    def load(cls, path: Path) -> "Comparison":
        return TypeAdapter(cls).validate_python(read_versioned(path, _FORMAT))


def compare(
    original: Segmenter, small: Segmenter, held: Sequence[Sample], learned: Sequence[Sample]
) -> Comparison:
    """Without `held` images, a few `learned` ones give the speeds alone."""
    models, samples = (original, small), held or learned[:5]
    seconds: dict[Segmenter, list[float]] = defaultdict(list)
    scores: dict[Segmenter, Measures] = defaultdict(dict)
    agreement: Measures = {}
    for sample in track(samples, "Comparing", len(samples)):
        found = {}
        for model in models:
            start = time.perf_counter()
            found[model] = model.predict(sample.image.path)
            seconds[model].append(time.perf_counter() - start)
            if sample.is_true:
                _add(scores[model], found[model], Truth(sample.mask(), sample.objects()), sample)
        if held:
            theirs = Truth(found[original].mask.view(np.uint8), found[original].objects)
            _add(agreement, found[small], theirs, sample)

    def side(model: Segmenter) -> Side:
        megabytes = folder_bytes(model.folder) / 1e6
        return Side(megabytes, statistics.median(seconds[model]), summarise(scores[model]))

    agreed = {name: score for name, score in summarise(agreement).items() if name in _AGREEMENT}
    return Comparison(side(original), side(small), str(small.hardware), len(held), agreed)


def _add(measures: Measures, found: Prediction, truth: Truth, sample: Sample) -> None:
    result = outcome(to_levels(found.probs), truth.mask, found.mask)
    if isinstance(result, bool):
        values = {"false_alarm_rate": float(result)}
    else:
        objects = score_objects(found.objects, truth.objects, truth.mask)
        values = {name: getattr(result, name) for name in ("iou", "s_measure", "weighted_f")}
        values |= objects.means() | {"miss_rate": result.missed}
        if (accuracy := class_accuracy(objects.by_object, found.class_names)) is not None:
            values["class_accuracy"] = accuracy
    for name, value in values.items():
        measures.setdefault(name, []).append((float(value), sample.group))


def _row(title: str, *cells: object) -> str:
    return (f"  {title:<14}" + "".join(f"{cell!s:<26}" for cell in cells)).rstrip()
