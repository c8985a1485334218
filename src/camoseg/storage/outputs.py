"""Writing results without ever losing a file."""

import csv
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from camoseg.errors import CamosegError

RECORD = "camoseg.json"
"""The file in an output folder that names the job that wrote it, its settings and its inputs."""

EXPORT_MARK = ".camoseg-export"
"""Marks an export, so that searches for images skip the folder. `predict` keeps a digest here."""

FORMAT = 1


@contextmanager
def replacing(path: Path, *, flush: bool = True) -> Iterator[Path]:
    """Give a scratch path that becomes `path`, whole, when the block ends without an error.

    Without `flush`, which waits for the disk, a power cut may leave the file empty.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        if flush:
            with partial.open("r+b") as file:
                os.fsync(file)
        os.replace(partial, path)
    except OSError as error:
        if error.filename in (None, str(partial)):
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def replacing_folder(out: Path) -> Iterator[Path]:
    """Give a scratch folder whose files move into `out` at the end. `out` must be new or empty."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise CamosegError(f"{out} is not empty, and may hold your corrections. Use a new --out.")
    partial = out.absolute().with_name(f".{uuid.uuid4().hex}.folder")
    partial.mkdir(parents=True)
    try:
        yield partial
        out.mkdir(exist_ok=True)
        for path in partial.iterdir():
            shutil.move(path, out)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """Read one of our JSON files, refusing a format that a later release wrote."""
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
        too_new = content["format"] > newest
    except (ValueError, KeyError, TypeError) as error:
        raise CamosegError(f"{path} is damaged ({error}). Restore it from a copy.") from None
    if too_new:
        raise CamosegError(
            f"{path} has format {content['format']}, and this camoseg reads up to {newest}. "
            "Upgrade camoseg."
        )
    return content


def as_text(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    is_formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if is_formula else cell


@contextmanager
def table(path: Path, columns: Sequence[str]) -> Iterator[Callable[..., None]]:
    """Give a function that adds a row to a CSV file, with no text that runs as a formula."""
    with (
        replacing(path) as partial,
        partial.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(columns)
        yield lambda *cells: writer.writerow(map(as_text, cells))


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"a": {"b": 1}} as {"a.b": 1}."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        is_section = isinstance(value, Mapping)
        flat |= flatten(value, f"{prefix}{key}.") if is_section else {f"{prefix}{key}": value}
    return flat
