"""Progress bars and messages, on stderr."""

import os
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from camoseg import distributed

T = TypeVar("T")

# File names may hold brackets and colons, which must not be read as markup.
console = Console(
    stderr=True,
    markup=False,
    emoji=False,
    highlight=False,
    soft_wrap=True,
)

OFTEN = "CAMOSEG_FREQUENT_PROGRESS"  # set in a child process whose log feeds a progress bar

_LOG_EVERY_SECONDS = 1 if os.environ.get(OFTEN) else 30


def say(message: str) -> None:
    """Under a launcher, only the first process prints."""
    if distributed.rank() == 0:
        console.print(message)


def track(items: Iterable[T], description: str, total: int | None, done: int = 0) -> Iterator[T]:
    """Yield `items` under a progress bar. If stderr is no terminal, print a line now and then."""
    bar = Progress(
        TextColumn(description, markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal or distributed.rank() > 0,
    )
    bar.add_task(description, total=total, completed=done)
    task, logged = bar.tasks[0], 0.0
    with bar:
        for item in items:
            yield item
            bar.advance(task.id)
            elapsed = task.elapsed or 0.0
            if bar.disable and elapsed - logged > _LOG_EVERY_SECONDS:
                logged = elapsed
                count = round(task.completed)
                left = duration(elapsed * ((total or 0) - count) / (count - done))
                say(f"{description}: {count}" + (f"/{total}, {left} left" if total else ""))


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"


def counted(count: int, noun: str) -> str:
    plural = "es" if noun.endswith(("x", "s")) else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural}"
