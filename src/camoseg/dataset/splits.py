"""A data set's own division into train, val and test."""

import re
from pathlib import Path

from camoseg.storage.paths import fold
from camoseg.storage.problems import Problems

_SPLIT = re.compile(r"(?:.*[-_])?(train|val|test)(?:ing|id|idation)?(?:[-_]?(?:data)?set|\d{4})?")
_SPLIT_LIST_FOLDERS = ("ImageSets/Segmentation", "ImageSets/Main", ".")


def list_lines(file: Path) -> list[str]:
    lines = file.read_text(encoding="utf-8-sig").replace("\\", "/").splitlines()
    return [line for raw in lines if (line := raw.strip().strip('"'))]


def find_splits(root: Path, paths: list[Path], problems: Problems) -> dict[Path, str | None]:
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
                names = (fold(line).removeprefix("./") for line in list_lines(file))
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
