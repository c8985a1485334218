"""How data sets lay out their folders: where masks lie, and what a search passes over."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from camoseg.imaging.images import IMAGE_SUFFIXES
from camoseg.imaging.video import VIDEO_SUFFIXES
from camoseg.storage.outputs import EXPORT_MARK, RECORD
from camoseg.storage.problems import Problem, Problems

MASK_FOLDER = re.compile(
    r"masks?([-_]\d+)?|gts?|gt_object|ground[-_ ]?truths?|labels?|annotations?"
    r"|segmentation(class|object)",
    re.IGNORECASE,
)

# Edge and instance maps that data sets ship beside their masks. They are neither photos nor labels.
_DERIVED_FOLDER = re.compile(r"(gt_)?(edge|instance)s?|segmentation(class|object).+", re.IGNORECASE)
_DERIVED_FILE = "_flows.tif"  # Cellpose writes one beside each image that it trains on
_LITTER = frozenset(
    {"__MACOSX", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information"}
)


def walk(root: Path, problems: Problems) -> Iterator[tuple[Path, list[str], list[str]]]:
    """A sorted `os.walk` that follows links, and skips system files and camoseg's outputs."""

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
                name[0] == "." or name in _LITTER or (has_masks and _DERIVED_FOLDER.fullmatch(name))
            )
        )
        files = sorted(n for n in files if n[0] != "." and not n.endswith(_DERIVED_FILE))
        _warn_of_broken_links(Path(top), files, problems)
        yield Path(top), folders, files


def _warn_of_broken_links(folder: Path, names: list[str], problems: Problems) -> None:
    """`os.walk` lists a broken link to a folder as a file. A broken image is reported when read."""
    for name in names:
        if os.path.splitext(name)[1].lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES:
            continue
        if os.path.islink(link := folder / name) and not os.path.exists(link):
            message = _broken_link(link)
            if Problem("warning", str(link), message) not in problems:  # from an earlier search
                problems.warn(link, message)


def _broken_link(link: Path) -> str:
    return (
        f"is a link to {os.readlink(link)}, which cannot be reached, so nothing there is read. "
        "Connect its drive, or remove the link."
    )


def why_missing(path: Path) -> str:
    """What to say of a path that the user gave and that does not exist."""
    return _broken_link(path) if path.is_symlink() else "does not exist. Check the path."


def image_names(files: Iterable[str], suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[str]:
    return [name for name in files if os.path.splitext(name)[1].lower() in suffixes]
