"""What is wrong with the input, gathered into one list."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from camoseg.errors import CamosegError
from camoseg.progress import counted, say

_SHOWN, _SHOWN_ALIKE = 50, 5
# What indexing into a parsed document raises when the document has another shape.
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)


class BadFile(CamosegError):
    def __init__(self, file: Path, message: str) -> None:
        super().__init__(f"{file}: {message}")
        self.file, self.message = file, message

    def __reduce__(self) -> tuple[type, tuple[Path, str]]:
        return type(self), (self.file, self.message)  # to pass between processes


class DamagedFile(BadFile):
    """An image or mask that cannot be decoded. A job can leave it out and go on."""


@dataclass(frozen=True)
class Problem:
    severity: Literal["error", "warning"]
    file: str
    message: str

    def __str__(self) -> str:
        return f"{self.severity}: {self.file}: {self.message}"


class Damage(Problem):
    """The error of a `DamagedFile`."""


class Problems(list[Problem]):
    """An error stops a job; a warning does not."""

    def error(self, file: Path, message: str) -> None:
        self.append(Problem("error", str(file), message))

    def warn(self, file: Path, message: str) -> None:
        self.append(Problem("warning", str(file), message))

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self if problem.severity == "error"]

    @contextmanager
    def reading(self, file: Path, part: str = "the file") -> Iterator[None]:
        """Record a failure to read `part` of a file, and carry on after the block."""
        try:
            yield
        except DamagedFile as error:
            self.append(Damage("error", str(error.file), error.message))
        except BadFile as error:
            self.error(error.file, error.message)
        except OSError as error:
            self.error(file, f"cannot be read ({error.strerror}). Check its path and permissions.")
        except _MALFORMED as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
            self.error(file, f"{part} is malformed: {cause}. Correct it, or export it again.")

    def stop_on_error(self) -> None:
        """Print the warnings, then raise one error that lists what stops the job."""
        if warnings := [problem for problem in self if problem.severity == "warning"]:
            say(_first_of(warnings))
        if errors := self.errors:
            raise CamosegError(f"{counted(len(errors), 'problem')} to fix:\n{_first_of(errors)}")


def listed(problems: Sequence[Problem]) -> list[str]:
    """A line for each problem, but only the first few that share a file and a remedy."""
    alike: dict[tuple[str, ...], list[Problem]] = defaultdict(list)
    for problem in problems:
        alike[problem.severity, problem.file, problem.message.rpartition(". ")[2]].append(problem)
    lines: list[str] = []
    for group in alike.values():
        lines += map(str, group[:_SHOWN_ALIKE])
        if more := len(group[_SHOWN_ALIKE:]):
            lines.append(f"... and {more:,} more like it; `camoseg check --json` lists them.")
    return lines


def _first_of(problems: Sequence[Problem]) -> str:
    lines = listed(problems)
    more = ["... and more; `camoseg check` lists them."] * (len(lines) > _SHOWN)
    return "\n".join(lines[:_SHOWN] + more)
