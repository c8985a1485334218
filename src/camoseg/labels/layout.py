"""How data sets lay out their folders: where masks lie, and what a search passes over."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from camoseg.imaging.images import IMAGE_SUFFIXES
from camoseg.storage.outputs import EXPORT_MARK, RECORD
from camoseg.storage.paths import fold
from camoseg.storage.problems import Problems

MASK_FOLDER = re.compile(
    r"masks?([-_]\d+)?|gts?|gt_object|ground[-_ ]?truths?|labels?|annotations?"
    r"|segmentation(class|object)",
    re.IGNORECASE,
)
MASK_ENDING = re.compile(r"[-_. ](mask|gt|seg|segmentation|label)$", re.IGNORECASE)

# Other renderings of the labels, which data sets ship beside their masks.
_BY_PRODUCT = re.compile(r"(gt_)?(edge|instance)s?|segmentation(class|object).+", re.IGNORECASE)
_LITTER = frozenset(
    {"__MACOSX", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information"}
)


def walk(root: Path, problems: Problems) -> Iterator[tuple[Path, list[str], list[str]]]:
    """`os.walk`, sorted, through links, without litter, camoseg's outputs or by-products."""

    def refused(error: OSError) -> None:
        problems.error(error.filename, f"cannot be listed ({error.strerror}). Check permissions.")

    seen: set[str] = set()
    for top, folders, files in os.walk(root, onerror=refused, followlinks=True):
        real = os.path.realpath(top)
        if real in seen or (top != str(root) and (RECORD in files or EXPORT_MARK in files)):
            folders.clear()
            continue
        seen.add(real)
        has_masks = any(MASK_FOLDER.fullmatch(name) for name in folders)
        folders[:] = sorted(
            name
            for name in folders
            if not (
                name[0] == "." or name in _LITTER or (has_masks and _BY_PRODUCT.fullmatch(name))
            )
        )
        yield Path(top), folders, sorted(name for name in files if name[0] != ".")


def image_names(files: Iterable[str], suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[str]:
    return [name for name in files if os.path.splitext(name)[1].lower() in suffixes]


def masks_beside_images(names: Sequence[str]) -> set[str]:
    """Those named like frog_mask.png in a folder that also has frog.jpg."""
    stems = {name: fold(os.path.splitext(name)[0]) for name in names}
    present = set(stems.values())
    return {
        name
        for name, stem in stems.items()
        if (ending := MASK_ENDING.search(stem)) and stem[: ending.start()] in present
    }
