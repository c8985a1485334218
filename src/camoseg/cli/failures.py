"""A cause and a remedy for each failure that is not a fault in camoseg."""

import errno

from camoseg import CamosegError
from camoseg.errors import is_out_of_memory

_GO_ON = "Then repeat the command, and it goes on from where it was."
_REMEDIES = {
    errno.ENOSPC: f"Free some space on that disk. {_GO_ON}",
    errno.EDQUOT: f"Free some of your quota on that disk. {_GO_ON}",
    **dict.fromkeys(
        (errno.EACCES, errno.EPERM, errno.EROFS),
        "Check its permissions. --out and CAMOSEG_CACHE must be folders that you can write to.",
    ),
}


def explain(error: Exception) -> str | None:
    if isinstance(error, CamosegError):
        return str(error)
    if is_out_of_memory(error):
        return (
            "Out of memory. Close other programs and repeat the command, which goes on from where "
            "it was. Or use a new --out with --device cpu or, to train, a lower fit.batch_size."
        )
    if isinstance(error, OSError):
        place = error.filename2 or error.filename
        remedy = _REMEDIES.get(error.errno or 0, "Check the path, permissions and free space.")
        return f"{f'{place}: ' if place else ''}{error.strerror or error}. {remedy}"
    return None
