"""The cache of frozen networks' features, and of unpacked zip files."""

from camoseg.runtime.cache import Cache, gigabytes
from camoseg.storage.archives import clear_unpacked, unpacked_bytes


def cache(*, clear: bool = False) -> str:
    """Say where the cache is and how large. `clear` first deletes all that no live run needs."""
    with Cache() as opened:
        if clear:
            opened.clear()
            clear_unpacked()
        size = unpacked_bytes()
        return f"{opened} Unpacked zip files add {gigabytes(size)}." if size else str(opened)
