"""Find image files, and give each a name and a split."""

import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from camoseg.dataset.splits import find_splits, list_lines
from camoseg.imaging.images import IMAGE_SUFFIXES
from camoseg.labels.layout import MASK_FOLDER, image_names, walk, why_missing
from camoseg.labels.mask_names import masks_beside_images
from camoseg.progress import counted
from camoseg.storage.archives import unpacked
from camoseg.storage.paths import as_paths, output_names
from camoseg.storage.problems import Problems

EMPTY_FOLDER = "empty"  # in outputs, for the --empty images that lie outside IMAGES

_RAW_SUFFIXES = frozenset({".cr2", ".cr3", ".nef", ".arw", ".dng", ".raf", ".orf"})


@dataclass(frozen=True, slots=True)
class Found:
    path: Path
    name: str
    split: str | None = None  # train, val or test


def find_images(
    inputs: Sequence[Path],
    problems: Problems,
    skip: Collection[Path] = (),
    prefix: str = "",
    suffixes: Collection[str] = IMAGE_SUFFIXES,
) -> list[Found]:
    """The images in files, folders, zip files and .txt lists.

    Masks are passed over, as are the paths in `skip` that a folder's search meets. Each name is
    `prefix` and the image's path below the folder that the inputs share.
    """
    splits: dict[Path, str | None] = {}
    roots: list[Path] = []
    named: list[Path] = []  # one by one, as a shell expands *.tif
    for given in filter(None, (unpacked(path, problems) for path in inputs)):
        if given.is_dir():
            paths = _search(given, skip, suffixes, problems)
            splits |= find_splits(given, paths, problems)
            roots.append(given)
        elif given.exists():
            is_list = given.suffix.lower() == ".txt"
            paths = _read_list(given, problems) if is_list else [given]
            splits |= dict.fromkeys(paths)
            named += paths
            roots += {path.parent for path in paths}
        else:
            problems.error(given, why_missing(given))
            continue
        if not paths:
            problems.error(given, "holds no images. Give JPEG, PNG, TIFF, WebP or BMP files.")
    depth = len(os.path.commonprefix([root.parts for root in roots]))
    paths = sorted(splits.keys() - _masks_among(named))
    relative = [prefix + "/".join(path.parts[depth:]).replace(":\\", "") for path in paths]
    return [
        Found(p, name, splits[p]) for p, name in zip(paths, output_names(relative), strict=True)
    ]


def _masks_among(paths: Sequence[Path]) -> set[Path]:
    by_folder: dict[Path, list[str]] = defaultdict(list)
    for path in paths:
        by_folder[path.parent].append(path.name)
    return {
        folder / name
        for folder, names in by_folder.items()
        for name in masks_beside_images(folder, names)
    }


def _search(
    root: Path, skip: Collection[Path], suffixes: Collection[str], problems: Problems
) -> list[Path]:
    paths: list[Path] = []
    for folder, folders, files in walk(root, problems):
        folders[:] = [n for n in folders if not MASK_FOLDER.fullmatch(n) and folder / n not in skip]
        names = image_names(files, suffixes)
        masks = masks_beside_images(folder, names)
        paths += [path for n in names if n not in masks and (path := folder / n) not in skip]
        if raw := [name for name in files if os.path.splitext(name)[1].lower() in _RAW_SUFFIXES]:
            message = f"passed over {counted(len(raw), 'camera raw file')}, such as {raw[0]}."
            problems.warn(folder, f"{message} Convert them to JPEG or TIFF to use them.")
    return paths


def _read_list(file: Path, problems: Problems) -> list[Path]:
    """Lines are relative to the list, an `images` folder beside it, or the working folder."""
    paths = []
    with problems.reading(file, "the list, which must be UTF-8 text,"):
        for line in list_lines(file):
            places = as_paths([file.parent / line, file.parent / "images" / line, line])
            if path := next((place for place in places if place.is_file()), None):
                paths.append(path)
            else:
                problems.error(file, f"lists {line}, which does not exist. Correct the line.")
    return paths
