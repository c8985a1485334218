"""Pair label entries with image files, by name and by as much of the path as agrees."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path

from camoseg.dataset.listing import EMPTY_FOLDER, Found
from camoseg.labels.formats.entry import Entry
from camoseg.labels.layout import MASK_ENDING, MASK_FOLDER, image_names
from camoseg.storage.paths import fold
from camoseg.storage.problems import Problems

Folders = tuple[str, ...]
_Namesakes = dict[Folders, list[Path]]  # by last folder, since thousands may be called image.png

# Folders that say what a file is, not which image it belongs to.
_ROLE = re.compile(rf"{MASK_FOLDER.pattern}|images?|imgs?|jpegimages|probabilities|\.\.?|", re.I)


class Matcher:
    """`blanks` are known-empty images that only our own outputs refer to, by their names."""

    def __init__(self, images: Iterable[Path], blanks: Iterable[Found] = ()) -> None:
        self._by_name: dict[str, _Namesakes] = {}
        self._by_stem: dict[str, _Namesakes] = {}
        self._blanks = {blank.name: blank.path for blank in blanks}
        self._image_folders: set[Folders] = {(EMPTY_FOLDER,)}
        for path in images:
            self._image_folders.add(last := _folders(str(path.parent))[-1:])
            for index, key in ((self._by_name, path.name), (self._by_stem, path.stem)):
                index.setdefault(fold(key), {}).setdefault(last, []).append(path)

    def match(
        self, entries: Sequence[Entry], problems: Problems
    ) -> tuple[dict[Path, list[Entry]], list[Entry]]:
        """The entries of one `--labels` by image, and those that have no image."""
        all_fits = [
            self._fits(entry, entry.image, entry.named_after_image)
            or self._fits(entry, entry.alias or "", False)
            for entry in entries
        ]
        closest: dict[Path, _Fit] = {}  # for each folder of images
        for fit in sorted((fit for fits in all_fits for fit in fits), key=lambda f: f.agreement):
            closest[fit.image.parent] = fit
        matched: dict[Path, list[Entry]] = defaultdict(list)
        unmatched = []
        for entry, fits in zip(entries, all_fits, strict=True):
            images = [fit.image for fit in fits if not fit.yields_to(closest[fit.image.parent])]
            if not images:
                unmatched.append(entry)
            elif len(images) > 1:
                problems.error(
                    entry.file,
                    f"the label for {entry.image} fits both {images[0]} and {images[1]}. "
                    "Rename one, or keep the labels in the same sub-folders as the images.",
                )
            elif rivals := [e.image for e in matched[images[0]] if _are_rivals(e, entry)]:
                problems.error(
                    entry.file,
                    f"the labels for {rivals[0]} and {entry.image} both fit {images[0]}. "
                    "Keep the images in the sub-folders that the labels name.",
                )
            else:
                matched[images[0]].append(entry)
        return matched, unmatched

    def _fits(self, entry: Entry, path: str, is_own: bool) -> list["_Fit"]:
        """The images of this name whose folders agree best with the label's."""
        folder, name = _split(path)
        stated, home = _folders(folder), _folders(str(entry.file.parent))
        origin = home if is_own else home + stated
        if blank := self._blanks.get(os.path.splitext(path)[0]):
            return [_Fit(blank, origin, (0, 0))]
        fits, namesakes = [], self._candidates(fold(name), is_own)
        for image in namesakes.get((stated or origin)[-1:]) or chain(*namesakes.values()):
            actual = _folders(str(image.parent))
            # A folder that is unknown here, as in someone else's path, is no objection.
            if stated[-1:] == actual[-1:] or not stated or stated[-1:] not in self._image_folders:
                agreement = _shared_end(stated, actual), _shared_end(origin, actual)
                fits.append(_Fit(image, origin, agreement))
        ranks = [(fit.agreement, fit.image.stem == os.path.splitext(name)[0]) for fit in fits]
        top = max(ranks, default=None)
        return [fit for fit, rank in zip(fits, ranks, strict=True) if rank == top]

    def _candidates(self, name: str, is_own: bool) -> _Namesakes:
        stem = os.path.splitext(name)[0]
        bare = MASK_ENDING.sub("", stem)
        if is_own:  # frog.png, frog.jpg.png or frog_mask.png
            tries = [(self._by_stem, stem), (self._by_name, stem), (self._by_stem, bare)]
            tries += [(self._by_stem, os.path.splitext(stem)[0])] * len(image_names([stem]))
        else:  # frog.jpg, frog, or frog.png since converted
            tries = [(self._by_name, name), (self._by_stem, name), (self._by_stem, stem)]
        return next((index[key] for index, key in tries if key in index), {})


@dataclass(frozen=True, slots=True)
class _Fit:
    image: Path
    origin: Folders  # the label file's folders, then those that it states
    agreement: tuple[int, int]

    def yields_to(self, other: "_Fit") -> bool:
        """Cameras reuse names, so site-b's labels give way to site-a's on site-a's images."""
        branches_off = any(a != b for a, b in zip(self.origin, other.origin, strict=False))
        return branches_off and self.agreement < other.agreement


def _are_rivals(first: Entry, second: Entry) -> bool:
    return first.file == second.file and first.image != second.image


def _split(path: str) -> tuple[str, str]:
    folder, _, name = path.strip().replace("\\", "/").rpartition("/")
    return folder, name


@lru_cache(maxsize=4096)
def _folders(path: str) -> Folders:
    return tuple(part for part in re.split(r"[/\\]", fold(path)) if not _ROLE.fullmatch(part))


def _shared_end(first: Folders, second: Folders) -> int:
    return len(os.path.commonprefix([first[::-1], second[::-1]]))
