"""Score one model on several test sets."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from camoseg.dataset.classes import ClassChoice, Classes
from camoseg.dataset.loading import load_dataset
from camoseg.dataset.unseen import unseen
from camoseg.errors import CamosegError
from camoseg.evaluation.classes import only_chosen
from camoseg.evaluation.metrics import to_levels
from camoseg.evaluation.predicted import Predicted
from camoseg.evaluation.scores import Scored, Scores, Tally, Truth, score_prediction
from camoseg.evaluation.tables import Table
from camoseg.imaging.images import ImageFile, inspect_image
from camoseg.inference.batches import LogitsOrError, predict_logits
from camoseg.inference.model_folder import run_file
from camoseg.inference.segmenter import Segmenter, load
from camoseg.labels.index import INDEX, read_index
from camoseg.labels.sample import Sample
from camoseg.labels.special_classes import class_of
from camoseg.progress import counted, say, track
from camoseg.storage.attempts import attempt
from camoseg.storage.paths import PathLike, Paths, name_folders
from camoseg.storage.problems import BadFile
from camoseg.threads import prefetch


def benchmark(
    model: PathLike | Segmenter,
    test_sets: Paths | Mapping[str, PathLike],
    *,
    classes: Classes = None,
    skip_empty: bool = False,
    device: str = "auto",
) -> Table:
    """Each test set is a folder that holds images and their masks. Nothing is written.

    Of a data set with splits, only the test split is scored, or failing that the validation split.
    Images whose labels the model's run learned from are left out, as are their near-duplicates.
    """
    named = name_folders(test_sets)
    samples = {name: _true_samples(folder, classes, skip_empty) for name, folder in named.items()}
    segmenter = model if isinstance(model, Segmenter) else load(model, device=device)
    choice, learned = ClassChoice.parse(classes), _learned_labels(segmenter.folder)
    new = {name: unseen(samples[name], *learned, str(folder)) for name, folder in named.items()}
    return Table({name: _score(segmenter, new[name], choice, named[name], name) for name in named})


def _learned_labels(model: Path) -> tuple[list[ImageFile], set[str]]:
    """The images whose labels the model learned, and their digests, if it is still in its run."""
    indexed = read_index(model.parent) if run_file(model, INDEX) else []
    rows = [row for row in indexed if row.used and row.source != "model"]
    files = prefetch(lambda path: attempt(path, inspect_image, path), [Path(r.path) for r in rows])
    return [file for file in files if isinstance(file, ImageFile)], {r.image_digest for r in rows}


def _true_samples(folder: Path, classes: Classes, skip_empty: bool) -> list[Sample]:
    dataset = load_dataset(folder, classes=classes, skip_empty=skip_empty, splits="test")
    dataset.problems.stop_on_error()
    samples = [sample for sample in dataset.samples if sample.is_true]
    if not any(sample.kind == "mask" for sample in samples):
        raise CamosegError(f"{folder} has no masks. Give the folder that holds images and masks.")
    if others := len(dataset.samples) - len(samples):
        say(f"{folder}: {counted(others, 'image')} not scored, for want of a true mask.")
    return samples


def _with_all_classes(folder: Path) -> dict[Path, Sample]:
    """By image. Labels that cannot be read without --classes are left out."""
    return {sample.image.path: sample for sample in load_dataset(folder, splits="test").samples}


def _score(
    segmenter: Segmenter, samples: Sequence[Sample], choice: ClassChoice, folder: Path, name: str
) -> Scores:
    known = tuple(filter(None, map(class_of, segmenter.class_names)))
    wholes = _with_all_classes(folder) if choice.keep and choice.keep.isdisjoint(known) else {}

    def score(pair: tuple[Sample, LogitsOrError]) -> Scored:
        sample, logits = pair
        if isinstance(logits, BadFile):
            raise logits
        found, truth = segmenter.finish(*logits), Truth(sample.mask(), sample.objects())
        predicted = Predicted(
            to_levels(found.probs), found.mask, 1, found.objects, known, found.presence
        )
        if choice != ClassChoice():
            whole = wholes.get(sample.image.path)
            predicted = only_chosen(
                predicted, choice, truth.mask, whole.mask if whole else lambda: None
            )
        return score_prediction(predicted, truth)

    tally = Tally()
    pairs = zip(
        samples,
        predict_logits(segmenter, ((s.image.path, s.image.path) for s in samples)),
        strict=True,
    )
    for result in track(prefetch(score, pairs), name, len(samples)):
        tally.add_scored(result)
    return tally.scores()
