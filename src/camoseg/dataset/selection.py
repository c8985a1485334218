"""Which of a data set's splits a job opens."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from camoseg.dataset.listing import Found
from camoseg.dataset.locating import Sources
from camoseg.labels.formats import mvtec
from camoseg.progress import counted
from camoseg.storage.problems import Problems

Purpose = Literal["train", "test", "ignore"]


def select(items: list[Found], purpose: Purpose, problems: Problems) -> list[Found]:
    """A test opens the test split, or else the validation split. Training opens all but the test.

    A set for anomaly detection has no object outside its test split, so training opens that too.
    """
    if purpose == "test":
        unseen = ([item for item in items if item.split == split] for split in ("test", "val"))
        return next(filter(None, unseen), items)
    tested = {item.path.parent for item in items if item.split == "test"}
    opened = {folder for folder in tested if mvtec.has_defects_only_in_test(folder.parent.parent)}
    for root in sorted({folder.parent.parent for folder in opened}):
        problems.warn(
            root,
            "has defects only in its test folder, so that is trained on too. Trust the run's "
            "verdict, and no later score on this folder.",
        )
    return [item for item in items if item.split != "test" or item.path.parent in opened]


def unused_labels(items: Sequence[Found], used: Sequence[Found], sources: Sources) -> Problems:
    """A warning if the test split keeps labelled images out of training."""
    skipped = {item.path for item in items} - {item.path for item in used}
    labelled: list[Path] = sorted(skipped & sources.keys())
    problems = Problems()
    for example in labelled[:1]:
        problems.warn(
            example.parent,
            f"is in the test split, which leaves {counted(len(labelled), 'labelled image')} out of "
            f"training, such as {example.name}. To train on them, add their folder after IMAGES.",
        )
    return problems
