"""Score a folder of predictions against true labels in any format."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import cast

from camoseg.dataset.classes import ClassChoice, Classes
from camoseg.dataset.listing import find_images
from camoseg.dataset.pages import PageMatcher, with_pages
from camoseg.evaluation.classes import only_chosen
from camoseg.evaluation.metrics import ImageScores
from camoseg.evaluation.predicted import Predicted, PredictionFolder
from camoseg.evaluation.scores import Scored, Scores, Tally, Truth, score_prediction
from camoseg.imaging.images import ImageFile, describe_image
from camoseg.imaging.orientation import upright_size
from camoseg.labels.alignment import align
from camoseg.labels.drafts import Drafts
from camoseg.labels.drawing import MaskFile
from camoseg.labels.formats.entry import Entry, Reading
from camoseg.labels.formats.recognition import read_labels
from camoseg.labels.masks import OBJECT, Mask
from camoseg.labels.merging import merge
from camoseg.labels.objects import Objects
from camoseg.progress import counted, track
from camoseg.storage.limits import MIN_CONFIDENCE
from camoseg.storage.paths import PathLike, as_paths
from camoseg.storage.problems import BadFile, Problems
from camoseg.threads import prefetch

_NOT_TRUE = "was drawn by a model, so the scores measure agreement with it and not accuracy."

Maps = tuple[Predicted, Truth]  # a prediction and its truth, at one size


@dataclass(frozen=True)
class Case:
    """A scored image. `load` reads its maps again, for the report."""

    entry: Entry
    iou: float | None  # None for an empty image
    is_error: bool  # a miss, or in an empty image a false alarm
    load: Callable[[], Maps]


@dataclass(frozen=True)
class FolderScores:
    tally: Tally
    cases: dict[tuple[Path, str], Case]  # by their truth's file and image


def evaluate(
    predictions: PathLike,
    truth: PathLike,
    *,
    classes: Classes = None,
    unlabelled_is_empty: bool = False,
) -> Scores:
    """Score predicted maps or masks against every true mask.

    `predictions` is a folder of images or one that `predict` wrote; `truth` is in any label format.
    IoU, Dice, misses and false alarms are of the masks that `predict` wrote, so they follow its
    `threshold` and `min_area`. A truth without a prediction is an error. Predictions are resized
    to their truths. With `classes`, what the model rightly found of other classes is left out.
    Masks that a model drew are scored only if the truth has no others.
    """
    (folder,), (truth_path,) = as_paths(predictions), as_paths(truth)
    return score_folder(folder, truth_path, classes, unlabelled_is_empty).tally.scores()


def score_folder(
    folder: Path, truth_path: Path, classes: Classes, unlabelled_is_empty: bool
) -> FolderScores:
    problems, choice = Problems(), ClassChoice.parse(classes)
    reading = Reading(problems, MIN_CONFIDENCE)
    entries = read_labels(truth_path, reading)
    predictions = PredictionFolder(folder)
    paths = [found.path for found in with_pages(find_images([predictions.maps], problems))]
    matched, unmatched = PageMatcher(paths).match(entries, problems)
    reading.drafts.assign(paths)
    missing = [
        e
        for e in unmatched
        if e.shapes or e.is_mask_file or e.blank_is_empty or unlabelled_is_empty
    ]
    if missing and paths:
        names = ", ".join(entry.image for entry in missing[:3])
        message = f"has no prediction for {counted(len(missing), 'true mask')}, such as {names}."
        problems.error(folder, f"{message} Predict those images too, or give fewer labels.")
    problems.stop_on_error()
    problems.clear()

    def read(path: Path, own: Problems) -> tuple[Maps | str, frozenset[str]]:
        predicted, its_entries = predictions.read(path), matched.get(path, [])
        return _read_pair(
            path, predicted, its_entries, choice, unlabelled_is_empty, reading.drafts, own
        )

    def reread(path: Path) -> Maps:
        return cast(Maps, read(path, Problems())[0])

    def score(path: Path) -> tuple[Scored | str | None, frozenset[str], Problems]:
        own = Problems()
        with own.reading(path):
            maps, present = read(path, own)
            if isinstance(maps, str):
                return maps, present, own
            return score_prediction(*maps), present, own
        return None, frozenset(), own

    true, agreed, unscored = FolderScores(Tally(), {}), FolderScores(Tally(), {}), Counter[str]()
    paths = paths if unlabelled_is_empty else list(matched)
    results = track(prefetch(score, paths), "Scoring", len(paths))
    for path, (result, present, own) in zip(paths, results, strict=True):
        problems += own
        reading.classes |= present
        if isinstance(result, str):
            unscored[result] += 1
        elif result is not None:
            side = agreed if any(problem.message == _NOT_TRUE for problem in own) else true
            side.tally.add_scored(result)
            name = path.relative_to(predictions.maps).as_posix()
            entry = matched.get(path, [Entry(truth_path, name, named_after_image=True)])[0]
            if isinstance(its := result.outcome, ImageScores):
                case = Case(entry, its.iou, its.missed, partial(reread, path))
            else:
                case = Case(entry, None, its, partial(reread, path))
            side.cases[entry.file, entry.image] = case
    chosen = true if true.cases else agreed
    if true.cases and agreed.cases:
        unscored["a model drew their masks"] = len(agreed.cases)
    choice.check(reading.classes, truth_path, problems)
    for reason, count in unscored.items():
        problems.warn(truth_path, f"{counted(count, 'image')} not scored: {reason}.")
    if not (chosen.cases or problems.errors):
        problems.error(truth_path, "has no masks or polygons, which scoring needs.")
    drawn = [] if true.cases else [p for p in problems if p.message == _NOT_TRUE]
    problems[:] = drawn[:1] + [problem for problem in problems if problem.message != _NOT_TRUE]
    problems.stop_on_error()
    return chosen


def _read_pair(
    path: Path,
    predicted: Predicted,
    entries: list[Entry],
    choice: ClassChoice,
    unlabelled_is_empty: bool,
    drafts: Drafts,
    problems: Problems,
) -> tuple[Maps | str, frozenset[str]]:
    """The maps, or the reason why they cannot be scored; and the classes in the truth."""
    levels, orientation = predicted.levels, predicted.orientation
    size_hw = _truth_size(entries) or (levels.shape[0], levels.shape[1])
    is_turned = (size_hw[0] - size_hw[1]) * (levels.shape[0] - levels.shape[1]) < 0
    if is_turned and orientation >= 5:
        size_hw = upright_size(size_hw, orientation)
    elif is_turned and size_hw[::-1] == levels.shape:
        raise BadFile(path, f"is a quarter turn from {entries[0].file}. Turn one to fit the other.")

    image = ImageFile(path, size_hw, orientation)
    aligned = [align(entry, image, choice.keep, problems, drafts) for entry in entries]
    present = frozenset().union(*(label.classes for label in aligned))
    sample, _ = merge(image, path.stem, [aligned], problems)
    if sample.boxes or sample.clicks:
        return "an object has only a box or a click, and scoring needs its mask", present
    if sample.kind == "unlabelled" and not unlabelled_is_empty:
        return "listed without labels; if they are empty, add --unlabelled-is-empty", present
    if sample.kind == "model":
        problems.warn(entries[0].file, _NOT_TRUE)
    masks = [label.mask for label in aligned if label.mask is not None]
    is_whole = sample.drawing and not sample.ignored  # so the mask need not be decoded again
    mask = masks[0] if is_whole else sample.mask()
    is_plain = (
        isinstance(sample.drawing, MaskFile) and sample.drawing.is_plain and not sample.classes
    )
    objects = Objects.of_regions(mask == OBJECT) if is_plain else choice.apply(sample).objects()
    truth = Truth(mask, objects)
    predicted = predicted.resized(size_hw)
    if choice != ClassChoice():
        whole = partial(_with_all_classes, entries, image)
        predicted = only_chosen(predicted, choice, truth.mask, whole)
    return (predicted, truth), present


def _with_all_classes(entries: list[Entry], image: ImageFile) -> Mask | None:
    """None if the labels cannot be read without --classes."""
    ignored = Problems()
    with ignored.reading(image.path):
        aligned = [align(entry, image, None, ignored) for entry in entries]
        return merge(image, image.path.stem, [aligned], ignored)[0].mask()
    return None


def _truth_size(entries: list[Entry]) -> tuple[int, int] | None:
    for entry in entries:
        if entry.is_mask_file:
            return describe_image(entry.file).size_hw
        if entry.size_hw:
            return entry.size_hw
    return None
