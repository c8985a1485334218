"""What a `predict` folder's record says of its cut and its tables, both of which may change."""

from dataclasses import asdict
from itertools import count
from pathlib import Path

from camoseg.inference.cut import Cut
from camoseg.predictions.files import TABLES
from camoseg.progress import say
from camoseg.storage.folder_lock import read_record, update_record
from camoseg.storage.paths import file_digest


def begin_revision(out: Path, cut: Cut) -> int:
    """Record the cut, and give the folder's revision: how many times its cut has changed.

    Each result has the revision that it was made in. A count is safer than the cut itself, since
    a job that was stopped may have changed a result's files without logging so.
    """
    record = read_record(out)
    before, now = record["settings"], asdict(cut)
    revision: int = record.get("revision", 0)
    changes = [name for name, value in now.items() if before.get(name) != value]
    _set_aside_edited_tables(out, record.get("tables", {}))
    if not changes:
        return revision
    said = (
        "the threshold of presence has changed"
        if name == "least_presence"
        else f"--{name.replace('_', '-')} was {before[name]} and is now {now[name]}"
        for name in changes
    )
    say(f"Updating the results in {out}: {'; '.join(said)}.")
    for name in TABLES:  # if this job is stopped, nobody should take them for its results
        (out / name).unlink(missing_ok=True)
    update_record(out, settings=before | now, revision=revision + 1)
    return revision + 1


def record_tables(out: Path) -> None:
    update_record(out, tables={name: file_digest(out / name) for name in TABLES})


def _set_aside_edited_tables(out: Path, digests: dict[str, str]) -> None:
    """Release 0.1.0 recorded no digests, so any of its tables may hold a person's notes."""
    for file in (out / name for name in TABLES):
        if file.exists() and file_digest(file) != digests.get(file.name):
            names = (file.with_stem(f"{file.stem}-kept-{number}") for number in count(1))
            kept = file.rename(next(name for name in names if not name.exists()))
            say(f"{file} may hold your changes, so it is kept as {kept.name}.")
