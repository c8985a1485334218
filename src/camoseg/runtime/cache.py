"""Tensors on disk, shared between runs, within a size budget."""

import os
import shutil
import time
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Self

from filelock import FileLock, Timeout
from torch import Tensor

from camoseg.errors import CamosegError
from camoseg.progress import counted
from camoseg.storage.cache_folder import cache_folder
from camoseg.storage.tensor_files import read_checked, write_checked

_FORMAT = 1
_DEFAULT_GB = 20
_LONGEST_WRITE_SECONDS = 600
_SPARE_BYTES = 200_000_000  # left free for the run's own files and everyone else's


class Cache:
    """Least recently used entries are evicted first, unless a live run has pinned them.

    A run lists its pins in a file and holds a lock beside it, so the pins lapse even if it crashes.
    """

    def __init__(self, root: Path | None = None, budget_bytes: int | None = None) -> None:
        self.root = root or cache_folder()
        self.budget_bytes = _budget() if budget_bytes is None else budget_bytes
        self._entries = self.root / f"features-{_FORMAT}"
        self._pins = self.root / "pins" / f"{uuid.uuid4().hex}.keys"
        self._pins_lock = FileLock(self._pins.with_suffix(".lock"), thread_local=False)
        self._eviction_lock = FileLock(self.root / "tidying.lock")

    def __enter__(self) -> Self:
        for folder in (self._entries, self._pins.parent):
            folder.mkdir(parents=True, exist_ok=True)
        self._pins_lock.acquire()
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        with self._eviction_lock:
            self._pins_lock.release()
            self._release(self._pins)

    def __contains__(self, key: str) -> bool:
        return self._path(key).exists()

    def get(self, key: str) -> dict[str, Tensor] | None:
        """None for an entry that is absent or damaged."""
        return read_checked(self._path(key))

    def put(self, key: str, tensors: dict[str, Tensor]) -> None:
        write_checked(self._path(key), tensors, flush=False)  # a lost entry is computed again

    def __str__(self) -> str:
        sizes = [path.stat().st_size for path in self._entries.glob("*/*.safetensors")]
        return (
            f"{self.root} holds {gigabytes(sum(sizes))} in {counted(len(sizes), 'file')}, of a "
            f"budget of {gigabytes(self.budget_bytes)}."
        )

    def clear(self) -> None:
        """Delete every entry that no live run has pinned."""
        with self._eviction_lock:
            self._delete_partial_files()
            pinned = self._pinned()
            for path in self._entries.glob("*/*.safetensors"):
                if path.stem not in pinned:
                    path.unlink(missing_ok=True)

    def pin(self, keys: Iterable[str]) -> None:
        """Keep these entries, present or still to come, for as long as this run lives."""
        with self._eviction_lock, self._pins.open("a") as pins:
            for key in keys:
                print(key, file=pins)
                with suppress(FileNotFoundError):
                    os.utime(self._path(key))

    def make_room(self, needed_bytes: int) -> None:
        """Evict until `needed_bytes` more fit the budget and the disk, or refuse."""
        with self._eviction_lock:
            self._delete_partial_files()
            pinned, sizes = self._pinned(), {}
            for path in self._entries.glob("*/*.safetensors"):
                sizes[path] = path.stat()
            idle = sorted(
                (p for p in sizes if p.stem not in pinned), key=lambda p: sizes[p].st_mtime
            )
            free = shutil.disk_usage(self.root).free - _SPARE_BYTES
            obtainable = free + sum(sizes[path].st_size for path in idle)
            if needed_bytes > max(obtainable, 0):
                raise CamosegError(
                    f"The cache needs {gigabytes(needed_bytes)} more, and {self.root} has room for "
                    f"{gigabytes(max(obtainable, 0))}. Free some space, or set CAMOSEG_CACHE to a "
                    "folder on a larger disk."
                )
            stored = sum(status.st_size for status in sizes.values())
            excess = needed_bytes - min(self.budget_bytes - stored, free)
            for path in idle:
                if excess <= 0:
                    break
                path.unlink(missing_ok=True)
                excess -= sizes[path].st_size

    def _delete_partial_files(self) -> None:
        """Delete what killed runs left half written. A newer file may be a live run's."""
        for path in self._entries.glob("*/.*.partial"):
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < time.time() - _LONGEST_WRITE_SECONDS:
                    path.unlink()

    def _pinned(self) -> set[str]:
        keys: set[str] = set()
        for pins in self._pins.parent.glob("*.keys"):
            try:
                with FileLock(pins.with_suffix(".lock"), blocking=False):
                    pass
            except Timeout:
                keys.update(pins.read_text().split())
            else:
                self._release(pins)
        return keys

    @staticmethod
    def _release(pins: Path) -> None:
        pins.unlink(missing_ok=True)
        pins.with_suffix(".lock").unlink(missing_ok=True)

    def _path(self, key: str) -> Path:
        return self._entries / key[:2] / f"{key}.safetensors"


def gigabytes(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e8 else f"{count / 1e6:.0f} MB"


def _budget() -> int:
    text = os.environ.get("CAMOSEG_CACHE_GB") or _DEFAULT_GB
    try:
        return int(float(text) * 1e9)
    except (ValueError, OverflowError):
        raise CamosegError(f"CAMOSEG_CACHE_GB is {text!r}. Set it to a number.") from None
