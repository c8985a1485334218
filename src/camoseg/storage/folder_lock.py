"""An output folder belongs to one job, with one set of inputs and settings."""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from camoseg import distributed
from camoseg.errors import CamosegError
from camoseg.storage.outputs import FORMAT, RECORD, flatten, read_versioned, write_json

_LOCK = ".lock"
_PACKAGES = ("camoseg", "torch", "transformers", "timm", "accelerate", "numpy", "pillow")
_SHOWN = 5
# Settings that earlier releases did not record, each with the value that such a record implies.
_LATER_SETTINGS = {
    "student.decoder": "auto",
    "student.tuned_blocks": 0,
    "student.aspect": None,
    "student.width": 64,
    "student.evens_exposure": None,
    "student.second_look": False,
    "student.frozen_stages": 0,
    "fit.uncertainty_weight": 1,
    "every": 1,
    "skip_unchanged": True,
}


@contextmanager
def lock_folder(
    out: Path,
    job: str,
    settings: Mapping[str, Any],
    inputs: Mapping[str, str] | None,
    changeable: Collection[str] = (),
) -> Iterator[None]:
    """Lock `out` for a job. The folder must be new, empty, or written by the same job before.

    A job whose inputs may change between calls gives None, and records them itself. It
    likewise records any change to the settings that it names as `changeable`.
    """
    locked = _locked(out, job, settings, inputs, changeable)
    with ExitStack() as stack:
        distributed.on_leader(lambda: stack.enter_context(locked))()
        yield
        distributed.wait()


def read_record(out: Path) -> dict[str, Any]:
    return read_versioned(out / RECORD, FORMAT)


def recorded_inputs(out: Path) -> dict[str, str]:
    return dict(read_record(out)["inputs"] or {})


def update_record(out: Path, **fields: Any) -> None:
    """Replace fields in the record of a folder that is locked."""
    write_json(out / RECORD, read_record(out) | fields)


@contextmanager
def _locked(
    out: Path,
    job: str,
    settings: Mapping[str, Any],
    inputs: Mapping[str, str] | None,
    changeable: Collection[str],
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
        elif changes := _changes(read_record(out), now, changeable):
            more = f"; and {len(changes) - _SHOWN:,} more" if len(changes) > _SHOWN else ""
            reuse = "" if job == "predict" else "; whatever is cached will be reused"
            raise CamosegError(
                f"{out} holds different work: {'; '.join(changes[:_SHOWN])}{more}. "
                f"Choose a new --out{reuse}."
            )
        for leftover in out.rglob(".*.partial"):  # of a process that was killed
            if next(folder for folder in leftover.parents if (folder / RECORD).exists()) == out:
                leftover.unlink()
        try:
            yield
        except CamosegError:
            # If the job wrote nothing, drop its record, so that a corrected command may use `out`.
            if all(path.name in (RECORD, _LOCK) for path in out.iterdir()):
                record.unlink()
            raise


def _changes(
    before: Mapping[str, Any], now: Mapping[str, Any], changeable: Collection[str]
) -> list[str]:
    if before["job"] != now["job"]:
        return [f"`camoseg {before['job']}` wrote it"]
    old, new = flatten(before["settings"]), flatten(now["settings"])
    old = {key: value for key, value in _LATER_SETTINGS.items() if key in new} | old
    changes = [
        f"{key} was {old.get(key)} and is now {new.get(key)}"
        for key in old | new
        if old.get(key) != new.get(key) and key not in changeable
    ]
    if now["inputs"] is None:
        return changes
    old, new = before["inputs"], now["inputs"]
    for name in old | new:
        if old.get(name) != new.get(name):
            change = "is new" if name not in old else "has changed" if name in new else "is gone"
            changes.append(f"{name} {change}")
    return changes
