"""The cache of frozen networks' features."""

from camoseg.runtime.cache import Cache


def cache(*, clear: bool = False) -> str:
    """Say where the cache is and how large. `clear` first deletes all that no live run needs."""
    with Cache() as opened:
        if clear:
            opened.clear()
        return str(opened)
