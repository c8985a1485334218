"""What a person decided about pseudo-labels in a run's report."""

from pathlib import Path, PureWindowsPath
from typing import Any, get_args

from camoseg.data.formats.entry import Entry, Reading
from camoseg.data.index import masks_of_output
from camoseg.data.outputs import RECORD
from camoseg.data.problems import BadFile
from camoseg.data.sample import Decision

KEY, FORMAT = "camoseg_decisions", 1


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and KEY in document


def read(file: Path, document: Any, reading: Reading) -> list[Entry]:
    if document[KEY] > FORMAT:
        raise BadFile(file, "is from a later release. Upgrade camoseg.")
    entries = []
    for number, item in enumerate(document["images"], 1):
        with reading.problems.reading(file, f"decision {number}"):
            if item["decision"] not in get_args(Decision):
                raise ValueError(f"{item['decision']!r} is none of {get_args(Decision)}")
            entry = Entry(file, str(item["image"]), decision=item["decision"])
            if entry.decision == "accept":
                entry.accepted_mask = _mask_file(file, Path(document["run"]), item["name"])
                entry.accepted_digest = item["mask"]
            entries.append(entry)
    return entries


def _mask_file(file: Path, run: Path, name: str) -> Path:
    """In the run where the report was opened, or else in the one that the file now lies in."""
    if PureWindowsPath(name).anchor or ".." in PureWindowsPath(name).parts:
        raise ValueError("its name leads out of the run")
    if str(run).startswith(("//", "\\\\")):  # a file must not make us call another machine
        run = file.parent
    for folder in (run, file.parent):
        if (mask := masks_of_output(folder) / f"{name}.png").is_file() and (
            folder / RECORD
        ).exists():
            return mask
    raise BadFile(file, f"accepts {name}, whose mask is not in {run}. Put this file in its run.")
