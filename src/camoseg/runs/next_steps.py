"""The one or two commands that should follow a run."""

import re
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from camoseg.imaging.stacks import source_file
from camoseg.labels.formats.annotated import CLASSES_FILE
from camoseg.labels.index import read_index
from camoseg.runs.commands import Word, repeated
from camoseg.runs.request import Request
from camoseg.runs.verdict import Verdict
from camoseg.storage.folder_lock import read_record
from camoseg.storage.outputs import RECORD


class Step(NamedTuple):
    purpose: str
    arguments: Sequence[Word]


def next_steps(run: Path, verdict: Verdict) -> list[Step]:
    """Predict with a model that is good enough, and otherwise label more and train again."""
    run = run.resolve()
    if not has_commands(run):
        return []
    request = Request.load(run) or _guessed_request(run)
    own = next((path for path in request.labels if (path / CLASSES_FILE).exists()), None)
    # The page's Train button keeps its runs among the labels, where nothing else belongs.
    base = own if own and run.is_relative_to(own.resolve()) else run
    predict = _predict(run, request, verdict, free_folder(base, f"{base.name}-found"))
    if not request.can_repeat or not (verdict.calls_for_labels or verdict.grade == "usable"):
        return [predict]

    given = [*request.images, *repeated("--labels", [p for p in request.labels if p != own])]
    own = own or free_folder(run, f"{run.name}-labels", reusable=CLASSES_FILE)
    annotate = Step(
        "Correct the masks that the model doubts most, in your browser"
        if request.has_spare
        else "Every image has a label, so put new images beside them, and label those",
        ["annotate", *given, "--run", run, "--out", own],
    )
    if verdict.grade == "usable":
        return [predict, annotate._replace(purpose=f"To improve it: {_lower(annotate.purpose)}")]
    name = re.sub(r"(?<=.)-\d$", "", run.name)
    out = free_folder(run, name, first=2) if base == run else free_folder(base, "run")
    again = ["train", *given, "--labels", own, *request.training_options(), "--out", out]
    return [annotate, Step("Then train on the old and the new labels", again)]


def has_commands(run: Path) -> bool:
    """No command can open a network of the user's own."""
    return (run / RECORD).exists() and "own_network" not in read_record(run)["settings"]


def free_folder(beside: Path, name: str, reusable: str | None = None, first: int = 1) -> Path:
    """A folder that is new, or that holds the file `reusable`."""
    folders = (beside.with_name(name if n == 1 else f"{name}-{n}") for n in count(first))
    return next(f for f in folders if not f.exists() or (reusable and (f / reusable).exists()))


def _predict(run: Path, request: Request, verdict: Verdict, out: Path) -> Step:
    arguments: list[Word] = ["predict", run, *request.images, "--out", out]
    if verdict.miss_rate:
        arguments += ["--miss-rate", str(verdict.miss_rate)]
        return Step("Pass or fail these images, or put others in their place", arguments)
    return Step("Find the objects in these images, or put others in their place", arguments)


def _guessed_request(run: Path) -> Request:
    """Release 0.1.0 recorded where each image is, but not where the labels came from."""
    folders = {source_file(Path(row.path)).parent for row in read_index(run)}
    outermost = sorted(folder for folder in folders if folders.isdisjoint(folder.parents))
    return Request(outermost, [], can_repeat=False)


def _lower(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]
