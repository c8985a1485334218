"""Score one model on several test sets."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from camoseg.dataset.loading import Classes, load_dataset
from camoseg.errors import CamosegError
from camoseg.evaluation.metrics import to_levels
from camoseg.evaluation.scores import Outcome, Scores, Tally, outcome
from camoseg.evaluation.tables import Table
from camoseg.inference.batches import LogitsOrError, predict_logits
from camoseg.inference.prediction import enlarge
from camoseg.inference.segmenter import Segmenter, load
from camoseg.labels.sample import Sample
from camoseg.progress import counted, say, track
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
    """
    named = name_folders(test_sets)
    samples = {name: _true_samples(folder, classes, skip_empty) for name, folder in named.items()}
    segmenter = model if isinstance(model, Segmenter) else load(model, device=device)
    return Table({name: _score(segmenter, its, name) for name, its in samples.items()})


def _true_samples(folder: Path, classes: Classes, skip_empty: bool) -> list[Sample]:
    dataset = load_dataset(folder, classes=classes, skip_empty=skip_empty, splits="test")
    dataset.problems.stop_on_error()
    samples = [sample for sample in dataset.samples if sample.is_true]
    if not any(sample.kind == "mask" for sample in samples):
        raise CamosegError(f"{folder} has no masks. Give the folder that holds images and masks.")
    if others := len(dataset.samples) - len(samples):
        say(f"{folder}: {counted(others, 'image')} not scored, for want of a true mask.")
    return samples


def _score(segmenter: Segmenter, samples: Sequence[Sample], name: str) -> Scores:
    def score(pair: tuple[Sample, LogitsOrError]) -> Outcome:
        sample, predicted = pair
        if isinstance(predicted, BadFile):
            raise predicted
        return outcome(to_levels(enlarge(predicted[1], sample.image.size_hw)), sample.mask())

    tally = Tally()
    pairs = zip(
        samples,
        predict_logits(segmenter, ((s.image.path, s.image.path) for s in samples)),
        strict=True,
    )
    for result in track(prefetch(score, pairs), name, len(samples)):
        tally.add(result)
    return tally.scores()
