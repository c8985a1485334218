"""What a person decided about pseudo-labels in a report from release 0.1.0."""

from pathlib import Path, PureWindowsPath
from typing import Any, get_args

from camoseg.labels.formats.entry import Entry, Reading
from camoseg.labels.index import INDEX, masks_of_output, read_index
from camoseg.labels.sample import Decision
from camoseg.storage.problems import BadFile

KEY, FORMAT = "camoseg_decisions", 1


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and KEY in document


def read(file: Path, document: Any, reading: Reading) -> list[Entry]:
    if document[KEY] > FORMAT:
        raise BadFile(file, "is from a later release. Upgrade camoseg.")
    # The run's folder is the path that the report recorded, or else this file's folder.
    run = Path(document["run"])
    is_remote = str(run).startswith(("//", "\\\\"))  # never open a network share
    runs = [folder for folder in [run, file.parent][is_remote:] if (folder / INDEX).exists()]
    paths = {row.name: row.path for folder in runs[:1] for row in read_index(folder)}
    entries = []
    for number, item in enumerate(document["images"], 1):
        with reading.problems.reading(file, f"decision {number}"):
            if item["decision"] not in get_args(Decision):
                raise ValueError(f"{item['decision']!r} is none of {get_args(Decision)}")
            entry = Entry(file, str(item["image"]), decision=item["decision"])
            if path := paths.get(item["name"]):  # the full path, since cameras reuse names
                entry.image, entry.alias, entry.reviewed_image = path, entry.image, Path(path)
            if entry.decision == "accept":
                entry.accepted_mask = _mask_file(file, runs, item["name"])
                entry.accepted_digest = item["mask"]
            entries.append(entry)
    return entries


def _mask_file(file: Path, runs: list[Path], name: str) -> Path:
    if PureWindowsPath(name).anchor or ".." in PureWindowsPath(name).parts:
        raise ValueError("its name leads out of the run")
    for run in runs:
        if (mask := masks_of_output(run) / f"{name}.png").is_file():
            return mask
    raise BadFile(file, f"accepts {name}, whose mask has moved. Put this file in its run.")
