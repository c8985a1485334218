"""Find image files, and give each a name and its data set's split."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from camoseg.data.images import IMAGE_SUFFIXES
from camoseg.data.outputs import RECORD
from camoseg.data.problems import Problems
from camoseg.progress import counted

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]

EMPTY_FOLDER = "empty"  # in outputs, for the --empty images that lie outside IMAGES

MASK_FOLDER = re.compile(
    r"masks?([-_]\d+)?|gts?|gt_object|ground[-_ ]?truths?|labels?|annotations?"
    r"|segmentation(class|object)",
    re.IGNORECASE,
)
MASK_ENDING = re.compile(r"[-_. ](mask|gt|seg|segmentation|label)$", re.IGNORECASE)

# Other renderings of the labels, which data sets ship beside their masks.
_BY_PRODUCT = re.compile(r"(gt_)?(edge|instance)s?|segmentation(class|object).+", re.IGNORECASE)
_SPLIT = re.compile(r"(?:.*[-_])?(train|val|test)(?:ing|id|idation)?(?:[-_]?(?:data)?set|\d{4})?")
_SPLIT_LIST_FOLDERS = ("ImageSets/Segmentation", "ImageSets/Main", ".")
_LITTER = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"})
_UNREADABLE = frozenset({".heic", ".heif", ".cr2", ".cr3", ".nef", ".arw", ".dng", ".raf", ".orf"})


@dataclass(frozen=True, slots=True)
class Found:
    path: Path
    name: str
    split: str | None = None  # train, val or test


def as_paths(paths: Paths | None) -> list[Path]:
    """Absolute paths with links left as they are, since a link's name is what labels refer to."""
    given = [paths] if isinstance(paths, str | os.PathLike) else paths or []
    return [Path(os.path.abspath(os.path.expanduser(path))) for path in given]


def fold(text: str) -> str:
    """A name as case-blind and accent-normalising file systems compare it."""
    return unicodedata.normalize("NFC", text).casefold()


def walk(root: Path, problems: Problems) -> Iterator[tuple[Path, list[str], list[str]]]:
    """`os.walk`, sorted, through links, without litter, camoseg's outputs or by-products."""

    def refused(error: OSError) -> None:
        problems.error(error.filename, f"cannot be listed ({error.strerror}). Check permissions.")

    seen: set[str] = set()
    for top, folders, files in os.walk(root, onerror=refused, followlinks=True):
        real = os.path.realpath(top)
        if real in seen or (RECORD in files and top != str(root)):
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
            splits |= _splits(given, paths, problems)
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
    return [Found(p, name, splits[p]) for p, name in zip(paths, _names(relative), strict=True)]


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


def _list_lines(file: Path) -> list[str]:
    lines = file.read_text(encoding="utf-8-sig").replace("\\", "/").splitlines()
    return [line for raw in lines if (line := raw.strip().strip('"'))]


def _read_list(file: Path, problems: Problems) -> list[Path]:
    """Lines are relative to the list, to an `images` folder beside it, or to where we run."""
    paths = []
    with problems.reading(file, "the list, which must be UTF-8 text,"):
        for line in _list_lines(file):
            places = as_paths([file.parent / line, file.parent / "images" / line, line])
            if path := next((place for place in places if place.is_file()), None):
                paths.append(path)
            else:
                problems.error(file, f"lists {line}, which does not exist. Correct the line.")
    return paths


def _splits(root: Path, paths: list[Path], problems: Problems) -> dict[Path, str | None]:
    """Splits by folder name, or else by train.txt and its fellows. No train, no splits."""
    by_folder: dict[Path, str | None] = {}
    for folder in {path.parent for path in paths}:
        matches = (_SPLIT.fullmatch(part.lower()) for part in folder.relative_to(root).parts)
        by_folder[folder] = next((match[1] for match in matches if match), None)
    if "train" in by_folder.values():
        return {path: by_folder[path.parent] for path in paths}
    by_name: dict[str, str] = {}
    lists = next((root / f for f in _SPLIT_LIST_FOLDERS if (root / f / "train.txt").exists()), None)
    for split in ("train", "val", "valid", "test"):
        if lists and (file := lists / f"{split}.txt").exists():
            with problems.reading(file):
                names = (fold(line).removeprefix("./") for line in _list_lines(file))
                by_name |= dict.fromkeys(names, split.removesuffix("id"))
    # Lines may be written from any root, so each image takes the line that shares its longest tail.
    by_tail = {tail: split for line, split in by_name.items() for tail in _tails(line)} | by_name

    def listed(path: Path) -> str | None:
        tails = [*_tails(fold(path.as_posix())), fold(path.stem)] if by_tail else []
        return next((by_tail[tail] for tail in tails if tail in by_tail), None)

    return {path: listed(path) for path in paths}


def _tails(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _names(relative: list[str]) -> list[str]:
    """Paths without their endings, but 1.jpg beside 1.png keeps its own."""
    stems = [os.path.splitext(path)[0] for path in relative]
    uses = Counter(map(fold, stems))
    return distinct([s if uses[fold(s)] == 1 else p for s, p in zip(stems, relative, strict=True)])


def distinct(names: Iterable[str]) -> list[str]:
    """Number any name that is already taken, on a case-blind file system too."""
    taken: dict[str, str] = {}
    for name in names:
        free, number = name, 1
        while fold(free) in taken:
            number += 1
            free = f"{name}~{number}"
        taken[fold(free)] = free
    return list(taken.values())


def name_folders(folders: Paths | Mapping[str, PathLike]) -> dict[str, Path]:
    """Each by its own name, or by its parent's where that says more."""
    if isinstance(folders, Mapping):
        return {name: as_paths(folder)[0] for name, folder in folders.items()}
    paths = as_paths(folders)
    uses = Counter(path.name for path in paths)
    names = (p.parent.name if uses[p.name] > 1 or fold(p.name) == "test" else p.name for p in paths)
    return dict(zip(distinct(names), paths, strict=True))


def with_ending(name: str, path: Path) -> str:
    """How tables refer to an image: its name's folders, then its file's own name."""
    return str(PurePosixPath(name).with_name(path.name))
