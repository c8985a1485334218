"""Find image files, and give each a name and its data set's split."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from camoseg.data.images import IMAGE_SUFFIXES
from camoseg.data.outputs import EXPORT_MARK, RECORD
from camoseg.data.paths import as_paths, fold, output_names
from camoseg.data.problems import Problems
from camoseg.data.splits import find_splits, list_lines
from camoseg.progress import counted

EMPTY_FOLDER = "empty"  # in outputs, for the --empty images that lie outside IMAGES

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
_UNREADABLE = frozenset({".heic", ".heif", ".cr2", ".cr3", ".nef", ".arw", ".dng", ".raf", ".orf"})


@dataclass(frozen=True, slots=True)
class Found:
    path: Path
    name: str
    split: str | None = None  # train, val or test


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


def find_images(
    inputs: Sequence[Path],
    problems: Problems,
    skip: Collection[Path] = (),
    prefix: str = "",
    suffixes: Collection[str] = IMAGE_SUFFIXES,
) -> list[Found]:
    """The images in files, folders and .txt lists, passing over labels and the paths in `skip`."""
    splits: dict[Path, str | None] = {}
    roots: list[Path] = []
    for given in inputs:
        if given.is_dir():
            paths = _search(given, skip, suffixes, problems)
            splits |= find_splits(given, paths, problems)
            roots.append(given)
        elif given.exists():
            is_list = given.suffix.lower() == ".txt"
            paths = _read_list(given, problems) if is_list else [given]
            splits |= dict.fromkeys(paths)
            roots += {path.parent for path in paths}
        else:
            problems.error(given, "does not exist. Check the path.")
            continue
        if not paths:
            problems.error(given, "holds no images. Give JPEG, PNG, TIFF, WebP or BMP files.")
    depth = len(os.path.commonprefix([root.parts for root in roots]))
    paths = sorted(splits)
    relative = [prefix + "/".join(path.parts[depth:]).replace(":\\", "") for path in paths]
    return [
        Found(p, name, splits[p]) for p, name in zip(paths, output_names(relative), strict=True)
    ]


def _search(
    root: Path, skip: Collection[Path], suffixes: Collection[str], problems: Problems
) -> list[Path]:
    paths: list[Path] = []
    for folder, folders, files in walk(root, problems):
        folders[:] = [n for n in folders if not MASK_FOLDER.fullmatch(n) and folder / n not in skip]
        names = image_names(files, suffixes)
        masks = masks_beside_images(names)
        paths += [path for n in names if n not in masks and (path := folder / n) not in skip]
        if raw := [name for name in files if os.path.splitext(name)[1].lower() in _UNREADABLE]:
            message = f"passed over {counted(len(raw), 'HEIC or raw file')}, such as {raw[0]}."
            problems.warn(folder, f"{message} Convert them to JPEG or TIFF to use them.")
    return paths


def _read_list(file: Path, problems: Problems) -> list[Path]:
    """Lines are relative to the list, to an `images` folder beside it, or to where we run."""
    paths = []
    with problems.reading(file, "the list, which must be UTF-8 text,"):
        for line in list_lines(file):
            places = as_paths([file.parent / line, file.parent / "images" / line, line])
            if path := next((place for place in places if place.is_file()), None):
                paths.append(path)
            else:
                problems.error(file, f"lists {line}, which does not exist. Correct the line.")
    return paths
