"""The class names that do not name a class: those of annotation tools, and camoseg's own."""

import re
from collections.abc import Collection

BACKGROUND_CLASS = "background"  # a hole in an object, or the backdrop behind all objects
IGNORE_CLASS = "__ignore__"  # left out of the loss and the scores
NO_CLASS = "object"  # for an object of unknown class, in a format that needs a name
DRAFT_CLASS = "camoseg-draft"  # begins the name of an exported object that a model drew
EDITED_CLASS = "camoseg-edited"  # likewise, if a person had changed the mask before the export
MOST_CLASSES = 255  # a palette PNG holds no more beside the background

_MARKED = re.compile(rf"({DRAFT_CLASS}(?:-[0-9a-f]{{4}})?|{EDITED_CLASS})(?:-(.*))?", re.DOTALL)

STANDARD_NAMES = {
    "background": BACKGROUND_CLASS,
    "_background_": BACKGROUND_CLASS,
    "__background__": BACKGROUND_CLASS,
    "__ignore__": IGNORE_CLASS,
}


def standard_name(name: str, keep: Collection[str] | None = None) -> str:
    """BACKGROUND_CLASS or IGNORE_CLASS for any spelling of those. Other names lose their padding.

    A name that the user gave to --classes, in `keep`, is not respelled.
    """
    name = name.strip()
    return name if name in (keep or ()) else STANDARD_NAMES.get(name.casefold(), name)


def marked_name(mark: str, class_name: str | None) -> str:
    """The name under which an object is exported, such as camoseg-draft-1f3a-weed."""
    return f"{mark}-{class_name}" if class_name else mark


def mark_of(name: str) -> str | None:
    """The mark that `marked_name` put on a name, if any."""
    return match[1] if (match := _MARKED.fullmatch(name)) else None


def class_of(name: str) -> str | None:
    """The class that a name in a label file stands for, or None if it stands for none."""
    name = (match[2] or "") if (match := _MARKED.fullmatch(name)) else name
    return None if name in ("", NO_CLASS) else name
