"""Pair label entries with image files, by name and by as much of the path as agrees."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from camoseg.data.formats.entry import Entry
from camoseg.data.listing import MASK_ENDING, MASK_FOLDER, fold
from camoseg.data.problems import Problems

Folders = tuple[str, ...]

# Folders that say what a file is, not which image it belongs to.
_ROLE = re.compile(rf"{MASK_FOLDER.pattern}|images?|imgs?|jpegimages|probabilities|\.\.?|", re.I)


class Matcher:
    def __init__(self, images: Iterable[Path]) -> None:
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._image_folders: set[Folders] = set()
        for path in images:
            self._by_name[fold(path.name)].append(path)
            self._by_stem[fold(path.stem)].append(path)
            self._image_folders.add(_folders(str(path.parent))[-1:])

    def match(
        self, entries: Sequence[Entry], problems: Problems
    ) -> tuple[dict[Path, list[Entry]], list[Entry]]:
        """The entries of one `--labels` by image, and those that have no image."""
        named = {_folders(_split(entry.image)[0])[-1:] for entry in entries}
        matched: dict[Path, list[Entry]] = defaultdict(list)
        unmatched = []
        for entry in entries:
            best = self._best(entry, entry.image, entry.named_after_image, named)
            best = best or (self._best(entry, entry.alias, False, named) if entry.alias else [])
            if len(best) == 1:
                matched[best[0]].append(entry)
            elif best:
                problems.error(
                    entry.file,
                    f"the label for {entry.image} fits both {best[0]} and {best[1]}. "
                    "Rename one, or keep the labels in the same sub-folders as the images.",
                )
            else:
                unmatched.append(entry)
        return matched, unmatched

    def _best(self, entry: Entry, path: str, is_own: bool, named: set[Folders]) -> list[Path]:
        folder, name = _split(path)
        stated = _folders(folder)
        candidates = [
            candidate
            for candidate in self._candidates(fold(name), is_own)
            if not self._is_elsewhere(stated[-1:], _folders(str(candidate.parent))[-1:], named)
        ]
        if len(candidates) < 2:
            return candidates
        home = _folders(str(entry.file.parent))
        whole = home if is_own else home + stated

        def agreement(candidate: Path) -> tuple[int, int, bool]:
            actual = _folders(str(candidate.parent))
            same_case = candidate.stem == os.path.splitext(name)[0]
            return _shared_end(stated, actual), _shared_end(whole, actual), same_case

        scores = [agreement(candidate) for candidate in candidates]
        top = max(scores)
        return [found for found, score in zip(candidates, scores, strict=True) if score == top]

    def _candidates(self, name: str, is_own: bool) -> list[Path]:
        stem = os.path.splitext(name)[0]
        bare = MASK_ENDING.sub("", stem)
        if is_own:  # frog.png, frog.jpg.png or frog_mask.png
            tries = [(self._by_stem, stem), (self._by_name, stem), (self._by_stem, bare)]
        else:  # frog.jpg, frog, or frog.png since converted
            tries = [(self._by_name, name), (self._by_stem, name), (self._by_stem, stem)]
        return next((index[key] for index, key in tries if key in index), [])

    def _is_elsewhere(self, stated: Folders, actual: Folders, named: set[Folders]) -> bool:
        """Cameras reuse names, so site-b/1.jpg must not label site-a/1.jpg.

        A folder that is simply unknown here, as in someone else's path, is no objection.
        """
        return (
            bool(stated) and stated != actual and (stated in self._image_folders or actual in named)
        )


def _split(path: str) -> tuple[str, str]:
    folder, _, name = path.strip().replace("\\", "/").rpartition("/")
    return folder, name


@lru_cache(maxsize=4096)
def _folders(path: str) -> Folders:
    return tuple(part for part in re.split(r"[/\\]", fold(path)) if not _ROLE.fullmatch(part))


def _shared_end(first: Folders, second: Folders) -> int:
    return len(os.path.commonprefix([first[::-1], second[::-1]]))
