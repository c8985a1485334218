"""Paths as users give them, and the names that outputs take from them."""

import hashlib
import os
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]


def as_paths(paths: Paths | None) -> list[Path]:
    """Absolute paths with links left as they are, since a link's name is what labels refer to."""
    given = [paths] if isinstance(paths, str | os.PathLike) else paths or []
    return [Path(os.path.abspath(os.path.expanduser(path))) for path in given]


def fold(text: str) -> str:
    """Normalise case and accents, to compare names as macOS and Windows do."""
    return unicodedata.normalize("NFC", text).casefold()


def output_names(relative: list[str]) -> list[str]:
    """A unique name for each path: the path without its ending, unless two would then clash."""
    stems = [os.path.splitext(path)[0] for path in relative]
    uses = Counter(map(fold, stems))
    return distinct([s if uses[fold(s)] == 1 else p for s, p in zip(stems, relative, strict=True)])


def distinct(names: Iterable[str]) -> list[str]:
    """Add ~2, ~3 and so on to each name that repeats an earlier name, ignoring case."""
    taken: dict[str, str] = {}
    for name in names:
        free, number = name, 1
        while fold(free) in taken:
            number += 1
            free = f"{name}~{number}"
        taken[fold(free)] = free
    return list(taken.values())


def name_folders(folders: Paths | Mapping[str, PathLike]) -> dict[str, Path]:
    """Name folders for a table, using the parent's name in place of `test` or a repeated name."""
    if isinstance(folders, Mapping):
        return {name: as_paths(folder)[0] for name, folder in folders.items()}
    paths = as_paths(folders)
    uses = Counter(path.name for path in paths)
    names = (p.parent.name if uses[p.name] > 1 or fold(p.name) == "test" else p.name for p in paths)
    return dict(zip(distinct(names), paths, strict=True))


def with_ending(name: str, path: Path) -> str:
    """How tables refer to an image: its name's folders, then its file's own name."""
    return str(PurePosixPath(name).with_name(path.name))


def folder_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def root_of(name: str, path: Path) -> Path:
    """The folder that an image's name is relative to."""
    return path.parents[min(len(PurePosixPath(name).parts), len(path.parents)) - 1]
