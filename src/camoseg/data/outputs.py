"""Writing results without ever losing a file."""

import csv
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from camoseg import team
from camoseg.errors import CamosegError

RECORD = "camoseg.json"
"""Says what wrote a folder, and from what."""

FORMAT = 1

_LOCK = ".lock"
_PACKAGES = ("camoseg", "torch", "transformers", "timm", "accelerate", "numpy", "pillow")
_SHOWN = 5


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a scratch path that becomes `path`, whole, when the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        os.replace(partial, path)
    except OSError as error:
        if error.filename in (None, str(partial)):
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def replacing_folder(out: Path) -> Iterator[Path]:
    """Likewise a whole folder, which must be new or empty."""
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
    """A cell that a spreadsheet will not run as a formula."""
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


@contextmanager
def claim(
    out: Path, job: str, settings: Mapping[str, Any], inputs: Mapping[str, str]
) -> Iterator[None]:
    """Hold `out` for a job. It must be new, empty, or this same job's from before."""
    with ExitStack() as stack:
        team.on_leader(lambda: stack.enter_context(_held(out, job, settings, inputs)))()
        yield
        team.wait()


@contextmanager
def _held(
    out: Path, job: str, settings: Mapping[str, Any], inputs: Mapping[str, str]
) -> Iterator[None]:
    record = out / RECORD
    if out.is_file():
        raise CamosegError(f"{out} is a file. Give --out a new folder.")
    if not record.exists() and any(not path.name.startswith(".") for path in out.glob("*")):
        raise CamosegError(f"{out} holds files that camoseg did not write. Choose a new --out.")
    out.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(out / _LOCK).acquire(blocking=False)
    except Timeout:
        raise CamosegError(f"Another camoseg is writing {out}. Wait, or use a new --out.") from None
    with held:
        now = json.loads(json.dumps({"job": job, "settings": settings, "inputs": inputs}))
        if not record.exists():
            versions = {package: version(package) for package in _PACKAGES}
            write_json(record, {"format": FORMAT, "versions": versions, **now})
        elif changes := _changes(read_versioned(record, FORMAT), now):
            more = f"; and {len(changes) - _SHOWN:,} more" if len(changes) > _SHOWN else ""
            raise CamosegError(
                f"{out} holds different work: {'; '.join(changes[:_SHOWN])}{more}. "
                "Choose a new --out; whatever is cached will be reused."
            )
        for leftover in out.rglob(".*.partial"):  # of a process that was killed
            leftover.unlink()
        try:
            yield
        except CamosegError:
            # A job that failed before writing anything must not stand in the way of its correction.
            if all(path.name in (RECORD, _LOCK) for path in out.iterdir()):
                record.unlink()
            raise


def _changes(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    if before["job"] != now["job"]:
        return [f"`camoseg {before['job']}` wrote it"]
    old, new = flatten(before["settings"]), flatten(now["settings"])
    changes = [
        f"{key} was {old.get(key)} and is now {new.get(key)}"
        for key in old | new
        if old.get(key) != new.get(key)
    ]
    old, new = before["inputs"], now["inputs"]
    for name in old | new:
        if old.get(name) != new.get(name):
            change = "is new" if name not in old else "has changed" if name in new else "is gone"
            changes.append(f"{name} {change}")
    return changes


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"a": {"b": 1}} as {"a.b": 1}."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        is_section = isinstance(value, Mapping)
        flat |= flatten(value, f"{prefix}{key}.") if is_section else {f"{prefix}{key}": value}
    return flat
