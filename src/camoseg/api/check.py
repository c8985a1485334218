"""Say what is in a data set, and what is wrong with it, without loading a model."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any, Unpack, get_args

import numpy as np

from camoseg.dataset.loading import NO_OBJECT, LabelOptions, load_dataset
from camoseg.dataset.surprises import warn_of_classes
from camoseg.labels.sample import Kind, Sample
from camoseg.labels.special_classes import class_of
from camoseg.progress import counted, track
from camoseg.storage.paths import Paths, as_paths
from camoseg.storage.problems import Problem, listed
from camoseg.threads import prefetch

_KINDS = {
    "mask": "with a mask",
    "box": "with boxes",
    "click": "with clicks",
    "empty": "known to be empty",
    "model": "with a mask that a model drew",
    "unlabelled": "unlabelled",
}
_DUPLICATES_SHOWN = 5


@dataclass(frozen=True)
class Report:
    images: int
    labels: dict[str, int]  # images by their weakest label
    splits: dict[str, int]
    assumed_empty: int
    rejected: int  # images rejected in a review; counted as unlabelled, and not trained on
    unmatched_labels: int
    classes: dict[str, int]  # the number of images with each class
    object_sizes: dict[str, float]  # as shares of the image's area
    mask_rules: dict[str, int]
    duplicates: list[list[str]]
    problems: list[Problem]
    class_names: list[str]  # the classes that training would learn, after any merging
    objects: dict[str, int]  # drawn objects, boxes and clicks by class; "" for those without
    mask_values: dict[str, int]  # masks, by whether their numbers are classes or objects

    @property
    def ok(self) -> bool:
        return all(problem.severity != "error" for problem in self.problems)

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        lines = [counted(self.images, "image")]
        lines += [f"  {n:>7,} {_KINDS[kind]}" for kind, n in self.labels.items() if n]
        if self.assumed_empty:
            lines.append(f"Taken as empty for want of a label: {self.assumed_empty:,}")
        if self.rejected:
            lines.append(f"Rejected in a review, and left out of training: {self.rejected:,}")
        if self.splits["train"] + self.rejected != self.images or self.splits["test"]:
            lines.append(f"Splits: {_tallied(self.splits)}. Test images are not opened or counted.")
        if any(map(class_of, self.classes)):
            lines.append(f"Classes, by images: {_tallied(self.classes)}")
        if any(self.objects):
            named = {name or "without a class": count for name, count in self.objects.items()}
            lines.append(f"Objects, by class: {_tallied(named)}")
        elif self.objects:
            lines.append(f"Objects: {self.objects['']:,}, without classes")
        if self.object_sizes:
            sizes = ", ".join(f"{name} {share:.2%}" for name, share in self.object_sizes.items())
            lines.append(f"Object sizes, of the image's area: {sizes}")
        lines += [f"{counted(n, 'mask')} read as: {rule}" for rule, n in self.mask_rules.items()]
        lines += [f"In {counted(n, 'mask')}, {meaning}" for meaning, n in self.mask_values.items()]
        if self.duplicates:
            lines.append(f"{counted(len(self.duplicates), 'group')} of near-duplicates, such as:")
            lines += [f"  {', '.join(group[:4])}" for group in self.duplicates[:_DUPLICATES_SHOWN]]
        lines += listed(self.problems)
        errors = sum(problem.severity == "error" for problem in self.problems)
        lines.append(
            f"{counted(errors, 'error')}, {counted(len(self.problems) - errors, 'warning')}."
        )
        return "\n".join(lines)


def check(images: Paths, labels: Paths | None = None, **options: Unpack[LabelOptions]) -> Report:
    """Read every image and label as `train` would. Bad input is reported, not raised."""
    dataset = load_dataset(images, labels, **options)
    if dataset.train and not dataset.has_an_object:
        dataset.problems.warn(as_paths(images)[0], NO_OBJECT)
    warn_of_classes(dataset.train, (as_paths(labels) + as_paths(images))[0], dataset.problems)
    labelled = [sample for sample in dataset.samples if sample.kind not in ("unlabelled", "empty")]
    objects = Counter[str]()
    for classes in track(prefetch(_object_classes, labelled), "Counting", len(labelled)):
        objects.update(classes)
    kinds = Counter[str](sample.kind for sample in dataset.samples)
    groups: dict[int, list[str]] = {}
    for sample in dataset.samples:
        groups.setdefault(sample.group, []).append(sample.file_name)
    sizes = (
        np.quantile(dataset.object_shares, (0, 0.5, 1)).tolist() if dataset.object_shares else []
    )
    return Report(
        images=len(dataset.samples),
        labels={kind: kinds[kind] for kind in get_args(Kind)},
        splits={
            "train": len(dataset.train),
            "validation": len(dataset.validation),
            "test": dataset.test_images,
        },
        assumed_empty=dataset.assumed_empty,
        rejected=len(dataset.rejected),
        unmatched_labels=dataset.unmatched_labels,
        classes=dict(dataset.classes.most_common()),
        object_sizes=dict(zip(("smallest", "median", "largest"), sizes, strict=False)),
        mask_rules=dict(dataset.mask_rules),
        duplicates=[group for group in groups.values() if len(group) > 1],
        problems=sorted(dataset.problems, key=lambda problem: problem.severity),
        class_names=list(dataset.class_names),
        objects=dict(objects.most_common()),
        mask_values=dict(dataset.mask_values),
    )


def _object_classes(sample: Sample) -> list[str]:
    boxes, clicks = sample.prompted_objects()
    drawn = sample.objects().classes if sample.drawing else ()
    prompted = [box.class_name for box, _ in boxes] + [click.class_name for click in clicks]
    return [name or "" for name in (*drawn, *prompted)]


def _tallied(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())
