"""Write camoseg's own commands, ready to be pasted into a shell."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from camoseg.labels.index import relative_path


class PathSetting(NamedTuple):
    """The KEY=VALUE of a `--set` whose value is a file or folder."""

    key: str
    path: Path


Word = str | Path | PathSetting

_PLAIN = re.compile(r"[\w.:/\\=+-]+")


def command_line(
    arguments: Iterable[Word], home: Path | None = None, *, may_climb: bool = True
) -> str:
    """The command with these arguments, each as `spelled` gives it."""
    words = ["camoseg", *(spelled(word, home, may_climb=may_climb) for word in arguments)]
    if os.name == "nt":  # list2cmdline would leave & and brackets bare
        return " ".join(word if _PLAIN.fullmatch(word) else f'"{word}"' for word in words)
    return shlex.join(words)


def spelled(word: Word, home: Path | None = None, *, may_climb: bool = True) -> str:
    """With `home`, a path is relative to that folder.

    Unless it `may_climb` out with "..", a path outside `home` stays as it is.
    """
    if isinstance(word, str):
        return word
    if isinstance(word, PathSetting):
        return f"{word.key}={spelled(word.path, home, may_climb=may_climb)}"
    text = str(word)
    if home and (may_climb or word.is_relative_to(home)):
        text = relative_path(text, home) or text
    return f"./{text}" if text.startswith(("-", "~")) else text


def repeated(option: str, values: Iterable[Word]) -> list[Word]:
    return [word for value in values for word in (option, value)]


def set_options(changes: Mapping[str, Any]) -> list[str]:
    """Flat settings as `--set` takes them."""
    words = []
    for key, value in changes.items():
        text = f"[{','.join(map(str, value))}]" if isinstance(value, list | tuple) else value
        words += ["--set", f"{key}={text}"]
    return words
