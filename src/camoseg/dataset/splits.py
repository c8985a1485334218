"""A data set's own division into train, val and test."""

import re
from collections import defaultdict
from itertools import chain
from pathlib import Path

from camoseg.storage.paths import fold
from camoseg.storage.problems import Problems

_SPLIT = re.compile(
    r"(?P<prefix>.*[-_ ])?(?P<split>train|val|test)(?:ing|id|idation)?"
    r"(?:[-_ ]?(?:data|set|dataset|images)|\d{4})?"
)
_SPLIT_LIST_FOLDERS = ("ImageSets/Segmentation", "ImageSets/Main", ".")


def list_lines(file: Path) -> list[str]:
    lines = file.read_text(encoding="utf-8-sig").replace("\\", "/").splitlines()
    return [line for raw in lines if (line := raw.strip().strip('"'))]


def find_splits(root: Path, paths: list[Path], problems: Problems) -> dict[Path, str | None]:
    """Each image's split, by folder name or else by the lists train.txt, val.txt and test.txt.

    Without a train split there are no splits: a lone folder named `test` is just a folder.
    """
    by_folder = _folder_splits(root, {path.parent for path in paths})
    if "train" in by_folder.values():
        return {path: by_folder[path.parent] for path in paths}
    by_name: dict[str, str] = {}
    lists = next((root / f for f in _SPLIT_LIST_FOLDERS if (root / f / "train.txt").exists()), None)
    for split in ("train", "val", "valid", "test"):
        if lists and (file := lists / f"{split}.txt").exists():
            with problems.reading(file):
                names = (fold(line).removeprefix("./") for line in list_lines(file))
                by_name |= dict.fromkeys(names, split.removesuffix("id"))
    # Lines may be written from any root, so each image takes the line that shares its longest tail.
    by_tail = {tail: split for line, split in by_name.items() for tail in _tails(line)} | by_name

    def listed(path: Path) -> str | None:
        tails = [*_tails(fold(path.as_posix())), fold(path.stem)] if by_tail else []
        return next((by_tail[tail] for tail in tails if tail in by_tail), None)

    return {path: listed(path) for path in paths}


def _folder_splits(root: Path, folders: set[Path]) -> dict[Path, str | None]:
    """camo_train and camo_test are splits, since they share a prefix. night_train and field_test
    are ordinary names.
    """
    matches = {
        folder: [
            m for part in folder.relative_to(root).parts if (m := _SPLIT.fullmatch(part.lower()))
        ]
        for folder in folders
    }
    by_prefix: dict[str, set[str]] = defaultdict(set)
    for match in chain(*matches.values()):
        by_prefix[match["prefix"]].add(match["split"])
    shared = {prefix for prefix, splits in by_prefix.items() if splits > {"train"}}
    return {
        folder: next((m["split"] for m in its if not m["prefix"] or m["prefix"] in shared), None)
        for folder, its in matches.items()
    }


def _tails(path: str) -> list[str]:
    """a/b/c gives a/b/c, b/c and c."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
