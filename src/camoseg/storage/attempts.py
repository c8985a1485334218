"""Work on one file of many, such that its failure does not end the work on the others."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar, TypeVarTuple

from camoseg.errors import is_out_of_memory
from camoseg.storage.problems import BadFile

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


@contextmanager
def working_on(file: Path) -> Iterator[None]:
    """Inside the block, running out of memory raises a `BadFile` that names `file`."""
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        remedy = "Close other programs and repeat the command, or scale the image down."
        raise BadFile(file, f"ran out of memory. {remedy}") from None


def attempt(file: Path, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T | BadFile:
    """The result of `work`; or the error, if the file is bad or memory runs out."""
    try:
        with working_on(file):
            return work(*arguments)
    except BadFile as error:
        return BadFile(error.file, error.message)  # a traceback would keep the work's arrays alive
