"""Unpack a zipped export into the cache, where it is read like any folder.

The files stay there until the cache is cleared, because a run reads its masks late and its report
refers to its images. A process locks each folder that it has used, for as long as it lives.
"""

import hashlib
import lzma
import os
import shutil
import tempfile
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from camoseg.storage.cache_folder import cache_folder
from camoseg.storage.limits import (
    MAX_ZIP_BYTES,
    MAX_ZIP_FILES,
    MAX_ZIP_RATIO,
    ZIP_BYTES_AT_ANY_RATIO,
)
from camoseg.storage.problems import BadFile, Problems

_FORMAT = 1
_BY_HAND = "Unpack it yourself and give the folder."
_ENCRYPTED = 0x1  # among a member's flags

_held: dict[Path, FileLock] = {}


def unpacked(path: Path, problems: Problems) -> Path | None:
    """The folder with a zip file's contents, or None after an error. Other paths are unchanged."""
    if path.suffix.lower() != ".zip" or not path.is_file():
        return path
    with problems.reading(path):
        try:
            # macOS writes names in UTF-8 without saying so.
            with zipfile.ZipFile(path, metadata_encoding="utf-8") as archive:
                return _top_folder(_unpack(path, archive))
        except (UnicodeDecodeError, NotImplementedError):
            raise BadFile(path, f"has names or compression of an old kind. {_BY_HAND}") from None
        except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError) as error:
            raise BadFile(path, f"is not a whole zip file ({error}). Download it again.") from None
    return None


def unpacked_bytes() -> int:
    return sum(path.stat().st_size for path in _home().glob("*/*/**/*") if path.is_file())


def is_unpacked(path: Path) -> bool:
    return path.is_relative_to(_home())


def clear_unpacked() -> None:
    """Delete the folders that no other process uses. Giving a zip file again restores its files."""
    with FileLock(_home() / "clearing.lock"):
        for folder in filter(Path.is_dir, _home().iterdir()):
            if own := _held.pop(_own_lock(folder), None):
                own.release()
            with suppress(Timeout):
                for file in folder.glob("*.lock"):
                    with FileLock(file, blocking=False):
                        pass
                shutil.rmtree(folder)


def _home() -> Path:
    return cache_folder() / f"unpacked-{_FORMAT}"


def _own_lock(folder: Path) -> Path:
    return folder / f"{os.getpid()}.lock"


def _unpack(path: Path, archive: zipfile.ZipFile) -> Path:
    members = archive.infolist()
    size = sum(member.file_size for member in members)  # zipfile reads no more than is declared
    _check_limits(path, len(members), size)
    if any(member.flag_bits & _ENCRYPTED for member in members):
        raise BadFile(path, f"has a password. {_BY_HAND}")
    contents = repr([path.name, *((m.filename, m.file_size, m.CRC) for m in members)])
    home = _home()
    folder = home / hashlib.sha256(contents.encode()).hexdigest()[:16] / path.name
    with FileLock(home / "clearing.lock"):
        if (file := _own_lock(folder.parent)) not in _held:
            _held[file] = FileLock(file, thread_local=False)
            _held[file].acquire()
    if folder.is_dir():
        return folder
    if size > shutil.disk_usage(home).free:
        raise BadFile(
            path, f"unpacks to {size:,} bytes, more than is free in {home}. Set CAMOSEG_CACHE."
        )
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as scratch:
        (partial := Path(scratch, "contents")).mkdir()
        for member in members:
            member.filename = member.filename.replace("\\", "/")  # as old PowerShell writes paths
            archive.extract(member, partial)  # drops ".." and roots, and makes no links
        try:
            partial.rename(folder)
        except OSError:
            if not folder.is_dir():  # otherwise another process has just unpacked the same file
                raise
    return folder


def _check_limits(path: Path, files: int, size: int) -> None:
    if files > MAX_ZIP_FILES:
        raise BadFile(path, f"holds more than the limit of {MAX_ZIP_FILES:,} files. {_BY_HAND}")
    limit = min(MAX_ZIP_BYTES, max(ZIP_BYTES_AT_ANY_RATIO, MAX_ZIP_RATIO * path.stat().st_size))
    if size > limit:
        raise BadFile(
            path, f"unpacks to {size:,} bytes, over the limit of {limit:,} for its size. {_BY_HAND}"
        )


def _top_folder(folder: Path) -> Path:
    """A zip file that was made from one folder stands for that folder."""
    tops = [path for path in folder.iterdir() if path.name != "__MACOSX"]
    return tops[0] if len(tops) == 1 and tops[0].is_dir() else folder
