"""The class names with which annotation tools mark something other than an object."""

from collections.abc import Collection

BACKGROUND_CLASS = "background"  # a hole in an object, or the backdrop behind all objects
IGNORE_CLASS = "__ignore__"  # left out of the loss and the scores

STANDARD_NAMES = {
    "background": BACKGROUND_CLASS,
    "_background_": BACKGROUND_CLASS,
    "__background__": BACKGROUND_CLASS,
    "__ignore__": IGNORE_CLASS,
}


def standard_name(name: str, keep: Collection[str] | None = None) -> str:
    """One of the two names above for any spelling of them, and any other name without padding.

    A name that the user gave to --classes, in `keep`, is not respelled.
    """
    name = name.strip()
    return name if name in (keep or ()) else STANDARD_NAMES.get(name.casefold(), name)
