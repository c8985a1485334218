"""What a long job has done so far, kept on disk so that it can continue and memory stays flat."""

import json
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from camoseg.errors import CamosegError

_SAVE_SECONDS = 1
_SCHEMA = """
CREATE TABLE IF NOT EXISTS inputs (name BLOB PRIMARY KEY, stamp TEXT, finished INTEGER);
CREATE TABLE IF NOT EXISTS results (name BLOB, result TEXT);
CREATE INDEX IF NOT EXISTS by_name ON results (name);
"""


class PredictionLog:
    """For each input file, a list of results that are plain JSON."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self._saved_at = database, time.monotonic()

    def resume(self, name: str, path: Path) -> tuple[int, bool, bool]:
        """How many results there were, whether that is all, and whether they are stale and gone."""
        key, status = os.fsencode(name), path.stat() if path.exists() else None
        stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}" if status else ""
        row = self._run("SELECT stamp, finished FROM inputs WHERE name = ?", key).fetchone()
        (count,) = self._run("SELECT count(*) FROM results WHERE name = ?", key).fetchone()
        if row is not None and row[0] == stamp:
            return count, bool(row[1]), False
        self.forget(name)
        self._run("REPLACE INTO inputs VALUES (?, ?, 0)", key, stamp)
        return count, False, row is not None

    def forget(self, name: str) -> None:
        self._run("DELETE FROM results WHERE name = ?", os.fsencode(name))
        self._run("UPDATE inputs SET finished = 0 WHERE name = ?", os.fsencode(name))

    def add(self, name: str, result: Any) -> None:
        if time.monotonic() - self._saved_at > _SAVE_SECONDS:
            self._database.commit()
            self._saved_at = time.monotonic()
        self._run("INSERT INTO results VALUES (?, ?)", os.fsencode(name), json.dumps(result))

    def finish(self, name: str) -> None:
        self._run("UPDATE inputs SET finished = 1 WHERE name = ?", os.fsencode(name))

    def results(self, name: str) -> Iterator[Any]:
        query = "SELECT result FROM results WHERE name = ? ORDER BY rowid"
        return (json.loads(result) for (result,) in self._run(query, os.fsencode(name)))

    def _run(self, statement: str, *values: object) -> sqlite3.Cursor:
        return self._database.execute(statement, values)


@contextmanager
def open_log(path: Path) -> Iterator[PredictionLog]:
    try:
        with closing(sqlite3.connect(path)) as database:
            database.executescript(_SCHEMA)
            try:
                yield PredictionLog(database)
            finally:
                database.commit()
    except sqlite3.Error as error:
        raise CamosegError(
            f"{path} cannot be kept up ({error}). Check the free space; or delete it, and every "
            "image will be done again."
        ) from None
