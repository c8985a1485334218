"""A cause and a remedy for each failure that is not a fault in camoseg."""

import errno

from camoseg.errors import CamosegError

_GO_ON = "Then repeat the command, and it goes on from where it was."
_REMEDIES = {
    errno.ENOSPC: f"Free some space on that disk. {_GO_ON}",
    errno.EDQUOT: f"Free some of your quota on that disk. {_GO_ON}",
    **dict.fromkeys(
        (errno.EACCES, errno.EPERM, errno.EROFS),
        "Check its permissions. --out and CAMOSEG_CACHE must be folders that you can write to.",
    ),
}
_NO_MEMORY = ("out of memory", "can't allocate memory", "not enough memory")  # in torch's words


def explain(error: Exception) -> str | None:
    if isinstance(error, CamosegError):
        return str(error)
    is_torchs = isinstance(error, RuntimeError) and any(s in str(error) for s in _NO_MEMORY)
    if isinstance(error, MemoryError) or is_torchs:
        return (
            "Out of memory. Close other programs and repeat the command, which goes on from where "
            "it was; or lower fit.batch_size or student.size, with a new --out."
        )
    if isinstance(error, OSError):
        place = error.filename2 or error.filename
        remedy = _REMEDIES.get(error.errno or 0, "Check the path, permissions and free space.")
        return f"{f'{place}: ' if place else ''}{error.strerror or error}. {remedy}"
    return None
