"""The one error that users see."""

from collections.abc import Collection

_NO_MEMORY = ("out of memory", "allocate memory", "not enough memory")  # from torch and libc


class CamosegError(Exception):
    """Something the user can put right. The message gives the file, the cause and the remedy."""


def require_choice(kind: str, given: object, choices: Collection[str]) -> None:
    if given not in choices:
        raise CamosegError(f"There is no {kind} {given}. Choose from: {', '.join(choices)}.")


def is_out_of_memory(error: Exception) -> bool:
    says_so = isinstance(error, RuntimeError | OSError) and any(s in str(error) for s in _NO_MEMORY)
    return isinstance(error, MemoryError) or says_so
