"""From the paths that a user gives to checked samples."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypedDict

import numpy as np

from camoseg.dataset.classes import ClassChoice, Classes
from camoseg.dataset.duplicates import duplicate_groups, warn_of_conflicts
from camoseg.dataset.listing import Found
from camoseg.dataset.locating import Given, locate
from camoseg.dataset.selection import Purpose, select, unused_labels
from camoseg.dataset.surprises import Values, warn_of_unnamed
from camoseg.imaging.geometry import box_area
from camoseg.imaging.images import inspect_image
from camoseg.imaging.scaling import Scaling
from camoseg.imaging.stacks import source_file
from camoseg.labels.alignment import Aligned, align
from camoseg.labels.drafts import Drafts
from camoseg.labels.formats.entry import Entry, Reading
from camoseg.labels.merging import merge
from camoseg.labels.sample import Sample
from camoseg.labels.special_classes import NO_CLASS, class_of
from camoseg.progress import counted, track
from camoseg.storage.limits import MIN_CONFIDENCE
from camoseg.storage.paths import Paths, as_paths
from camoseg.storage.problems import Damage, Problem, Problems
from camoseg.threads import prefetch

NO_OBJECT = (
    "No training image has a labelled object. Give --labels with at least one mask, box or click; "
    "20 to 40 masks is a good start."
)


class LabelOptions(TypedDict, total=False):
    """What `check`, `train` and `label` all take, besides images and labels."""

    empty: Paths | None  # images known to hold no object
    val_images: Paths | None
    val_labels: Paths | None
    classes: Classes  # the classes that are foreground, and any to merge; all by default
    unlabelled_is_empty: bool
    min_confidence: float  # for a detector's output
    skip_empty: bool  # leave out the images whose labels show no object


@dataclass
class Dataset:
    train: list[Sample] = field(default_factory=list)
    validation: list[Sample] = field(default_factory=list)
    left_out: list[Sample] = field(default_factory=list)  # near-duplicates across the split
    rejected: list[Sample] = field(default_factory=list)  # in a review, and so not learned from
    problems: Problems = field(default_factory=Problems)
    notices: Problems = field(default_factory=Problems)  # for a job; `check` shows them as counts
    test_images: int = 0  # found, and never opened
    damaged: int = 0  # images that are left out because they or their masks cannot be decoded
    unmatched_labels: int = 0
    assumed_empty: int = 0
    classes: Counter[str] = field(default_factory=Counter)  # how many images have each class
    class_order: dict[str, int] = field(default_factory=dict)  # as the label files declare them
    mask_rules: Counter[str] = field(default_factory=Counter)
    mask_values: Counter[str] = field(default_factory=Counter)  # masks by `Values.meaning`
    object_shares: list[float] = field(default_factory=list)  # mask or box area over image area

    @property
    def samples(self) -> list[Sample]:
        return self.train + self.validation + self.left_out + self.rejected

    @property
    def class_names(self) -> tuple[str, ...]:
        """The classes that the training labels have, in their declared order or else sorted."""
        names = sorted({name for sample in self.train for name in sample.classes})
        last = len(self.class_order)
        return tuple(
            sorted(names, key=lambda n: (self.class_order.get(n, last), len(n) * n.isdigit()))
        )

    @property
    def has_an_object(self) -> bool:
        return any(sample.kind not in ("unlabelled", "empty") for sample in self.train)

    def stop_on_error(self) -> None:
        """Print the warnings and raise the errors. Damaged files only warn, unless most are."""
        problems = Problems(self.notices + self.problems)
        for number, problem in enumerate(problems if self.damaged <= len(self.samples) else []):
            if isinstance(problem, Damage):
                message = f"{problem.message} Until then, its image is left out."
                problems[number] = Problem("warning", problem.file, message)
        problems.stop_on_error()

    def fitted_scaling(self) -> Scaling:
        """The scaling for deep images that suits the training images with a labelled object."""
        ranges = (s.image.value_range for s in self.train if s.kind not in ("unlabelled", "empty"))
        return Scaling.fitted([used for used in ranges if used])

    def with_scaling(self, scaling: Scaling) -> "Dataset":
        def scaled(samples: list[Sample]) -> list[Sample]:
            return [replace(s, image=replace(s.image, scaling=scaling)) for s in samples]

        return replace(self, train=scaled(self.train), validation=scaled(self.validation))

    def without_doubted(self) -> "Dataset":
        """Drop the masks that a model drew and doubted, unless no labelled object would remain."""
        train = [
            replace(s, kind="unlabelled", drawing=None) if s.is_doubted else s for s in self.train
        ]
        return rest if (rest := replace(self, train=train)).has_an_object else self

    def fingerprints(self) -> dict[str, str]:
        """For each image, a digest that changes with its content, its labels or its split."""
        return {
            sample.name: hashlib.sha256(
                f"{sample.image.digest} {sample.kind} {sample.label_digest} {split}".encode()
            ).hexdigest()[:16]
            for split, samples in enumerate((self.train, self.validation))
            for sample in samples
        }


@dataclass
class Checked:
    """The result of reading one image and its labels."""

    problems: Problems = field(default_factory=Problems)
    sample: Sample | None = None
    classes: set[str] = field(default_factory=set)
    mask_shares: dict[Path, tuple[str, float]] = field(default_factory=dict)  # file: rule, share
    mask_values: dict[Path, Values] = field(default_factory=dict)
    object_shares: list[float] = field(default_factory=list)
    unrecorded_drafts: list[Path] = field(default_factory=list)  # their files or folders


def load_dataset(
    images: Paths,
    labels: Paths | None = None,
    *,
    empty: Paths | None = None,
    val_images: Paths | None = None,
    val_labels: Paths | None = None,
    classes: Classes = None,
    unlabelled_is_empty: bool = False,
    min_confidence: float = MIN_CONFIDENCE,
    skip_empty: bool = False,
    splits: Purpose = "train",
) -> Dataset:
    """Find, pair and check everything. Bad input does not raise; it is listed in `problems`.

    `splits` says which of a data set's splits are opened: see `select`. With "ignore", all are.
    """
    dataset, choice = Dataset(), ClassChoice.parse(classes)
    problems, keep = dataset.problems, choice.keep
    reading = Reading(problems, min_confidence, keep)
    given = Given(*map(as_paths, (images, labels, empty, val_images, val_labels)))
    items, blanks, sources = locate(given, reading, use_splits=splits != "ignore")
    dataset.unmatched_labels = reading.unmatched
    dataset.class_order = choice.order(filter(None, reading.class_order))
    used = select(items, splits, problems)
    if splits == "train":
        dataset.notices = unused_labels(items, used, sources)
    dataset.test_images = len(items) - len(used)
    for path in sources.keys() & blanks:  # a person outranks a detector
        sources[path] = [[e for e in source if not e.is_detected] for source in sources[path]]
    results = prefetch(
        lambda item: check_image(item, sources.get(item.path, []), keep, reading.drafts), used, 8
    )
    mask_shares: dict[Path, list[float]] = defaultdict(list)
    mask_values: dict[Path, list[Values]] = defaultdict(list)
    rejected: list[Sample] = []
    unrecorded = Counter[Path]()
    for result, item in zip(track(results, "Checking", len(used)), used, strict=True):
        problems += result.problems
        dataset.classes.update(sorted(result.classes))
        unrecorded.update(result.unrecorded_drafts)
        dataset.object_shares += result.object_shares
        for file, (rule, share) in result.mask_shares.items():
            dataset.mask_rules[rule] += 1
            folder = source_file(file).parent
            # Masks beside photos are judged together, since a folder of good parts has only blanks.
            is_beside = folder == source_file(item.path).parent
            mask_shares[given.images[0] if is_beside else folder].append(share)
        for file, values in result.mask_values.items():
            dataset.mask_values[values.meaning] += 1
            mask_values[source_file(file).parent].append(values)
        if any(isinstance(problem, Damage) for problem in result.problems):
            dataset.damaged += 1
        elif result.sample:
            sample = choice.apply(result.sample)
            # Neither a label that was left out with a warning nor a model's blank draft means
            # "nothing here".
            is_unknown = result.problems or any(d.is_blank for d in reading.drafts.of(item.path))
            if item.path in blanks:
                sample = _as_blank(sample, problems)
            elif sample.decision == "reject":
                rejected.append(sample)
                continue
            elif unlabelled_is_empty and sample.kind == "unlabelled" and not is_unknown:
                sample = replace(sample, kind="empty")
                dataset.assumed_empty += 1
            if skip_empty and sample.kind == "empty" and item.path not in blanks:
                continue
            (dataset.validation if item.split == "val" else dataset.train).append(sample)

    _flag_odd_folders(mask_shares, problems)
    warn_of_unnamed(mask_values, problems, are_chosen=keep is not None)
    if keep is None and set(dataset.class_names) > reading.vague_classes > set():
        unnaming = ClassChoice(dict.fromkeys(reading.vague_classes, NO_CLASS))
        dataset.train = [unnaming.apply(sample) for sample in dataset.train]
        dataset.validation = [unnaming.apply(sample) for sample in dataset.validation]
    for path in (given.labels + given.images)[:1]:
        choice.check(reading.classes | dataset.classes.keys(), path, problems)
    for file, count in unrecorded.items():
        problems.warn(
            file,
            f"has {counted(count, 'exported draft')}, and nothing says which you corrected, so "
            "none counts as a true mask. Give the folder that they were exported to as an "
            "earlier --labels, and draw on other images in a class of your own.",
        )
    warn_of_conflicts(dataset.samples, problems)
    _group_duplicates(dataset)
    dataset.rejected = [replace(sample, group=-number) for number, sample in enumerate(rejected, 1)]
    return dataset


def check_image(
    item: Found, sources: list[list[Entry]], keep: frozenset[str] | None, drafts: Drafts
) -> Checked:
    result = Checked()
    with result.problems.reading(item.path):
        image = inspect_image(item.path)
        pixels = image.size_hw[0] * image.size_hw[1]
        aligned: list[list[Aligned]] = [[] for _ in sources]
        for entries, done in zip(sources, aligned, strict=True):
            for entry in entries:
                with result.problems.reading(entry.file, f"the label for {item.path.name}"):
                    done.append(label := align(entry, image, keep, result.problems, drafts))
                    result.classes |= {class_of(name) or name for name in label.classes}
                    if label.is_unrecorded_draft:
                        home = entry.file.parent if entry.named_after_image else entry.file
                        result.unrecorded_drafts.append(home)
                    if label.rule and label.mask is not None:
                        share = np.count_nonzero(label.mask) / pixels
                        result.mask_shares[entry.file] = label.rule, float(share)
                    if label.values and (values := Values.of(label.values)):
                        result.mask_values[entry.file] = values
        result.sample, drawn = merge(image, item.name, aligned, result.problems)
        areas = [box_area(box.xyxy) for box in result.sample.boxes]
        areas.append(0 if drawn is None else int(np.count_nonzero(drawn)))
        result.object_shares = [area / pixels for area in areas if area]
    return result


def _as_blank(sample: Sample, problems: Problems) -> Sample:
    if sample.kind in ("mask", "box", "click"):
        message = (
            "is among the --empty images but has a labelled object. Remove whichever is wrong."
        )
        problems.error(sample.image.path, message)
    return Sample(sample.image, sample.name, "empty", decision=sample.decision)


def _flag_odd_folders(mask_shares: dict[Path, list[float]], problems: Problems) -> None:
    for folder, shares in mask_shares.items():
        if not any(shares):
            problems.warn(folder, "has only empty masks. Check the export and --classes.")
        elif np.median(shares) > 0.6:
            problems.warn(folder, "has masks that are mostly object. If inverted, flip them.")


def _group_duplicates(dataset: Dataset) -> None:
    """Number the groups of near-duplicates, and keep each on one side of the user's split."""
    samples, count = dataset.samples, len(dataset.train)
    groups = duplicate_groups([sample.image for sample in samples])
    samples = [replace(sample, group=group) for sample, group in zip(samples, groups, strict=True)]
    train, validation = samples[:count], samples[count:]
    trains = {sample.group: sample for sample in train if sample.kind != "unlabelled"}
    dataset.validation = [sample for sample in validation if sample.group not in trains]
    validates = {sample.group: sample for sample in dataset.validation}
    dataset.train = [sample for sample in train if sample.group not in validates]
    for side, other, role in ((validation, trains, "trains"), (train, validates, "validates")):
        for sample in side:
            if twin := other.get(sample.group):
                dataset.left_out.append(sample)
                dataset.problems.warn(
                    sample.image.path,
                    f"is a near-duplicate of {twin.image.path}, which {role}. It is left out, or "
                    "the scores would flatter the model. Validate on other scenes.",
                )
