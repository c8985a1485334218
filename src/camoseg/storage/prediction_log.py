"""`predict`'s results so far, kept on disk so that the job can continue and memory stays flat."""

import json
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from camoseg import distributed
from camoseg.errors import CamosegError
from camoseg.storage.paths import file_digest

# In SQLite's user_version. Format 1 left that at 0, and had no digests. Results from before
# format 3 have no logits, `size_hw`, `taken` or `presence`, and their objects end at the score.
_FORMAT = 3
_SAVE_SECONDS = 1
_SCHEMA = """
CREATE TABLE IF NOT EXISTS inputs (name BLOB PRIMARY KEY, stamp TEXT, finished INTEGER);
CREATE TABLE IF NOT EXISTS results (name BLOB, result TEXT);
CREATE INDEX IF NOT EXISTS by_name ON results (name);
ALTER TABLE inputs ADD COLUMN digest TEXT DEFAULT '';
"""


class LoggedObject(NamedTuple):
    x_min: int
    y_min: int
    x_max: int
    y_max: int
    area: int
    score: float
    class_name: str = "object"
    length: float | None = None
    width: float | None = None
    runs: str = ""  # along the rows of the box, in COCO's compressed form; not kept for a video


class Result(TypedDict, total=False):
    """The outcome for one image or frame: `objects` and `doubt`, or else `error`."""

    frame: int
    seconds: float
    taken: str  # in ISO 8601
    size_hw: Sequence[int]
    objects: Sequence[Sequence[Any]]  # each has the fields of a `LoggedObject`
    doubt: float
    presence: float
    revision: int  # of the folder, when the objects were cut; 0 if absent
    error: str
    is_lost: bool  # the frame is damaged in the file, so another attempt would fail too


class Stored(NamedTuple):
    row: int
    result: Result
    logits: bytes | None  # packed


class FileVersion(NamedTuple):
    """Identifies a file's content. While the stamp is the same, the file need not be read."""

    stamp: str = ""
    digest: str = ""

    @classmethod
    def of(cls, path: Path) -> "FileVersion":
        """Raises OSError if the file cannot be read."""
        return cls(file_stamp(path), file_digest(path))

    def describes(self, path: Path) -> bool:
        """Whether the file can be read, and has this content."""
        try:
            is_same = file_stamp(path) == self.stamp and os.access(path, os.R_OK)
            return is_same or FileVersion.of(path).digest == self.digest
        except OSError:
            return False

    @property
    def content(self) -> str:
        """The digest; or for a format 1 entry, the size and time of modification."""
        return self.digest or self.stamp.rpartition(" ")[0]


def file_stamp(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


class LogEntry(NamedTuple):
    version: FileVersion
    is_finished: bool


class PredictionLog:
    """For each source file, by its output name, the version that was read and its results."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self._saved_at = database, time.monotonic()

    def names(self) -> list[str]:
        return [os.fsdecode(name) for (name,) in self._database.execute("SELECT name FROM inputs")]

    def entry(self, name: str) -> LogEntry | None:
        row = self._run(
            "SELECT stamp, digest, finished FROM inputs WHERE name = ?", name
        ).fetchone()
        return LogEntry(FileVersion(*row[:2]), bool(row[2])) if row else None

    def set_entry(self, name: str, version: FileVersion, *, is_finished: bool) -> None:
        statement = "REPLACE INTO inputs (name, stamp, digest, finished) VALUES (?, ?, ?, ?)"
        self._run(statement, name, *version, is_finished)

    def results(self, name: str) -> Iterator[Result]:
        query = "SELECT result FROM results WHERE name = ? ORDER BY rowid"
        return (json.loads(result) for (result,) in self._run(query, name))

    def stored(self, name: str) -> Iterator[Stored]:
        """The results with their logits. Rows may be updated while this is being read."""
        rows = self._run("SELECT rowid FROM results WHERE name = ? ORDER BY rowid", name).fetchall()
        for row in rows:
            query = "SELECT result, logits FROM results WHERE rowid = ?"
            result, logits = self._database.execute(query, row).fetchone()
            yield Stored(row[0], json.loads(result), logits)

    def add(self, name: str, result: Result, logits: bytes | None = None) -> None:
        self._run("INSERT INTO results VALUES (?, ?, ?)", name, json.dumps(result), logits)

    def update(self, row: int, result: Result) -> None:
        statement = "UPDATE results SET result = ? WHERE rowid = ?"
        self._database.execute(statement, (json.dumps(result), row))

    def truncate(self, name: str, count: int = 0) -> None:
        """Delete all but a source's first `count` results, and mark the source unfinished."""
        later = "SELECT rowid FROM results WHERE name = ? ORDER BY rowid LIMIT -1 OFFSET ?"
        self._run(f"DELETE FROM results WHERE rowid IN ({later})", name, count)
        self._run("UPDATE inputs SET finished = 0 WHERE name = ?", name)

    def copy_from(self, other: "PredictionLog", names: Iterable[str]) -> None:
        for name in names:
            if entry := other.entry(name):
                self.truncate(name)
                for _, result, logits in other.stored(name):
                    self.add(name, result, logits)
                self.set_entry(name, entry.version, is_finished=entry.is_finished)

    def save_if_due(self) -> None:
        if time.monotonic() - self._saved_at > _SAVE_SECONDS:
            self._database.commit()
            self._saved_at = time.monotonic()

    def _run(self, statement: str, name: str, *values: object) -> sqlite3.Cursor:
        return self._database.execute(statement, (os.fsencode(name), *values))


@contextmanager
def open_log(path: Path) -> Iterator[PredictionLog]:
    try:
        with closing(sqlite3.connect(path)) as database:
            (format,) = database.execute("PRAGMA user_version").fetchone()
            if format > _FORMAT:
                raise CamosegError(f"{path} is from a later release. Upgrade camoseg.")
            if format < _FORMAT:
                schema = ("" if format else _SCHEMA) + "ALTER TABLE results ADD COLUMN logits BLOB;"
                database.executescript(f"BEGIN; {schema} PRAGMA user_version = {_FORMAT}; COMMIT;")
            try:
                yield PredictionLog(database)
            finally:
                database.commit()
    except sqlite3.Error as error:
        raise CamosegError(
            f"{path} cannot be updated ({error}). Check the free space; or delete it, and every "
            "image will be done again."
        ) from None


def log_file(out: Path, rank: int = 0) -> Path:
    """The first process writes the main log. Each other process has its own until the job ends."""
    return out / f".progress-{rank + 1}-of-{distributed.size() if rank else 1}.sqlite"


def merge_logs(out: Path) -> None:
    """Move the other processes' results into the main log, however many processes there were."""
    for file in sorted(set(out.glob(".progress-*.sqlite")) - {log_file(out)}):
        with open_log(log_file(out)) as main, open_log(file) as other:
            main.copy_from(other, other.names())
        file.unlink()
