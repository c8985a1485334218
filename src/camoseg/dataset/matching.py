"""Pair label entries with image files, by name and by as much of the path as agrees."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path

from camoseg.dataset.listing import EMPTY_FOLDER, Found
from camoseg.dataset.renaming import key_as_renamed, keys_as_original
from camoseg.imaging.video import is_video
from camoseg.labels.formats.entry import Entry
from camoseg.labels.formats.mask_files import join_parts
from camoseg.labels.index import indexed_mask
from camoseg.labels.layout import MASK_FOLDER, image_names
from camoseg.labels.mask_names import parse_mask_name, without_photo_word
from camoseg.storage.paths import fold
from camoseg.storage.problems import Problems

Folders = tuple[str, ...]
_Namesakes = dict[Folders, list[Path]]  # by last folder, since thousands may be called image.png
_Index = dict[Hashable, _Namesakes]

# Folders that say what kind of file they hold, and nothing about which image a file belongs to.
_ROLE = re.compile(rf"{MASK_FOLDER.pattern}|images?|imgs?|jpegimages|probabilities|\.\.?|", re.I)
_GAP = re.compile(r"[-_ ]")
_UPLOAD_FOLDER = re.compile(r"(.*/)?(data|media)/upload(/\d+)?")  # Label Studio's own


class Matcher:
    """Finds the image that each label entry belongs to.

    `blanks` are the --empty images outside IMAGES. Only masks that camoseg wrote can refer to
    them, by their output names.
    """

    def __init__(self, images: Iterable[Path], blanks: Iterable[Found] = ()) -> None:
        self._images = [(path, _folders(str(path.parent))[-1:]) for path in images]
        self._blanks = {blank.name: blank.path for blank in blanks}
        self._image_folders = {(EMPTY_FOLDER,), *(last for _, last in self._images)}
        self._by_name = self._index(lambda path: [fold(path.name)])
        self._by_stem = self._index(lambda path: [fold(path.stem)])

    def match(
        self, entries: Sequence[Entry], problems: Problems
    ) -> tuple[dict[Path, list[Entry]], list[Entry]]:
        """The entries of one `--labels` by image, and the entries that have no image."""
        stated = [entry for entry in entries if not entry.is_implied]
        implied = {image: [e] for e in entries if e.is_implied for image in self._in_folder(e)}
        all_fits = [
            self._fits(entry, entry.image, is_own_path=entry.named_after_image)
            or self._fits(entry, entry.alias or "", is_own_path=False)
            for entry in stated
        ]
        self._fit_as_parts(stated, all_fits)
        _settle_namesakes(all_fits)
        closest: dict[Path, _Fit] = {}  # for each folder of images
        for fit in sorted(chain(*all_fits), key=lambda fit: fit.agreement):
            closest[fit.image.parent] = fit
        accepted: dict[Path, list[_Fit]] = defaultdict(list)
        unmatched = []
        for entry, fits in zip(stated, all_fits, strict=True):
            fits = [fit for fit in fits if not fit.yields_to(closest[fit.image.parent])]
            # The label of crack/000.png is not for good/000.png, even if no crack is given.
            fits = [fit for fit in fits if fit.image not in implied or any(fit.agreement)]
            if not fits:
                unmatched.append(entry)
            elif ambiguity := _ambiguity(fits, accepted.get(fits[0].image, [])):
                problems.error(entry.file, ambiguity)
            else:
                accepted[fits[0].image].append(fits[0])
        matched = {image: [fit.entry for fit in fits] for image, fits in accepted.items()}
        return implied | join_parts(matched, problems), unmatched

    def _fit_as_parts(self, entries: Sequence[Entry], all_fits: list[list["_Fit"]]) -> None:
        """Pair frog/1.png, frog/masks/1.png or frog_1.png with frog.jpg, as a part of its mask.

        A folder in which any file is named after an image is an ordinary folder of masks.
        """
        ordinary = {fit.entry.file.parent for fit in chain(*all_fits)}
        for entry, fits in zip(entries, all_fits, strict=True):
            if not entry.is_mask_file or entry.file.parent in ordinary or indexed_mask(entry.file):
                continue
            own = entry.file.stem
            cuts = [(fold(own[: gap.start()]), own[gap.end() :]) for gap in _GAP.finditer(own)]
            by_folder = "".join(_folders(str(entry.file.parent))[-1:]), own
            for stem, part in (by_folder, *cuts[::-1][:2]):
                if stem in self._by_stem:
                    fits += self._fits(
                        replace(entry, part_name=part), f"{stem}.png", is_own_path=True
                    )
                    break

    def _in_folder(self, entry: Entry) -> list[Path]:
        """Every image with the stem and the last folder that an entry states."""
        folder, name = _split(fold(entry.image))
        return self._by_stem.get(os.path.splitext(name)[0], {}).get((folder,), [])

    def _fits(self, entry: Entry, path: str, *, is_own_path: bool) -> list["_Fit"]:
        """The images of this name whose folders agree best with the label's.

        `path` is the label file's own path, or else the path that the label states for its image.
        """
        folder, name = _split(path)
        stated = () if _UPLOAD_FOLDER.fullmatch(folder) else _folders(folder)
        home = _folders(str(entry.file.parent))
        origin = home if is_own_path else home + stated
        if blank := self._blanks.get(os.path.splitext(path)[0]):
            return [_Fit(entry, blank, origin, (0, 0))]
        namesakes, renamed = self._candidates(fold(name), is_own_path=is_own_path)
        fits = []
        for image in namesakes.get((stated or origin)[-1:]) or chain(*namesakes.values()):
            actual = _folders(str(image.parent))
            # A stated folder rules an image out only if other images lie in a folder of that name.
            if stated[-1:] == actual[-1:] or not stated or stated[-1:] not in self._image_folders:
                agreement = _shared_end(stated, actual), _shared_end(origin, actual)
                fits.append(_Fit(entry, image, origin, agreement, renamed))
        stem, suffix = os.path.splitext(name)
        suffix = suffix if renamed and not is_own_path else ""
        ranks = [(f.agreement, f.image.stem == stem, f.image.suffix == suffix) for f in fits]
        top = max(ranks, default=None)
        return [fit for fit, rank in zip(fits, ranks, strict=True) if rank == top]

    def _candidates(self, name: str, *, is_own_path: bool) -> tuple[_Namesakes, str]:
        """The images that a name may mean, and the label's stem if a tool renamed either side."""
        stem = os.path.splitext(name)[0]
        stems = [stem]
        if is_own_path:  # frog.png, frog.jpg.png or frog_mask.png
            stems += parsed.photo_stems if (parsed := parse_mask_name(stem)) else []
            tries = [(index, key) for key in stems for index in (self._by_stem, self._by_name)]
            if image_names([stem]):
                tries.append((self._by_stem, os.path.splitext(stem)[0]))
        elif is_video(Path(name)):  # cameras give a clip the stem of the photo before it
            return {}, ""
        else:  # frog.jpg, frog, or frog.png since converted
            tries = [(self._by_name, name), (self._by_stem, name), (self._by_stem, stem)]
        if found := next((index[key] for index, key in tries if key in index), None):
            return found, ""
        for key in stems[1:]:
            if found := self._by_bare_stem.get(key):
                return found, ""
        for key in stems:
            if found := self._across_renaming(key):
                return found, key
        return {}, ""

    def _across_renaming(self, stem: str) -> _Namesakes | None:
        """Only one side may be renamed: two renamed files may be differently augmented copies."""
        if key := key_as_renamed(stem):
            return self._originals.get(key)
        return next(filter(None, map(self._renamed.get, keys_as_original(stem))), None)

    @cached_property
    def _by_bare_stem(self) -> _Index:
        return self._index(lambda path: [without_photo_word(path.stem)])

    @cached_property
    def _originals(self) -> _Index:
        return self._index(lambda path: keys_as_original(path.stem))

    @cached_property
    def _renamed(self) -> _Index:
        return self._index(lambda path: filter(None, [key_as_renamed(path.stem)]))

    def _index(self, keys: Callable[[Path], Iterable[Hashable]]) -> _Index:
        index: _Index = {}
        for path, last in self._images:
            for key in keys(path):
                index.setdefault(key, {}).setdefault(last, []).append(path)
        return index


@dataclass(frozen=True, slots=True)
class _Fit:
    """An image that an entry may belong to."""

    entry: Entry
    image: Path
    origin: Folders  # the label file's folders, then the folders that the label states
    agreement: tuple[int, int]  # last folders that the image shares with the stated path and origin
    renamed: str = ""  # the label's stem, if it fits only after undoing a tool's renaming

    def yields_to(self, other: "_Fit") -> bool:
        """Cameras reuse names, so site-b's labels give way to site-a's on site-a's images."""
        branches_off = any(a != b for a, b in zip(self.origin, other.origin, strict=False))
        return branches_off and self.agreement < other.agreement


def _settle_namesakes(all_fits: list[list[_Fit]]) -> None:
    """Keep only 1.jpg for 1.png if each namesake, beside or below that image, has its own label."""
    claimed = set()
    for fits in sorted(all_fits, key=len):
        free = [fit for fit in fits if fit.image not in claimed]
        if len(free) == 1 and free[0].entry.named_after_image:
            is_outermost = all(fit.image.is_relative_to(free[0].image.parent) for fit in fits)
            fits[:] = free if is_outermost else fits
        if len(fits) == 1:
            claimed.add(fits[0].image)


def _ambiguity(fits: Sequence[_Fit], earlier: Sequence[_Fit]) -> str | None:
    """Why an entry cannot be paired, given its fits and the labels that its image already has."""
    fit, entry = fits[0], fits[0].entry
    if len(fits) > 1:
        return (
            f"the label for {entry.image} fits both {fit.image} and {fits[1].image}. "
            "Rename one, or keep the labels in the same sub-folders as the images."
        )
    for other in earlier:
        both = f"the labels for {other.entry.image} and {entry.image} both fit {fit.image}."
        if fit.renamed and other.renamed and fit.renamed != other.renamed:
            return f"{both} They may be of altered copies, so give the export's own images."
        if other.entry.file == entry.file and other.entry.image != entry.image:
            return f"{both} Keep the images in the sub-folders that the labels name."
    return None


def _split(path: str) -> tuple[str, str]:
    folder, _, name = path.strip().replace("\\", "/").rpartition("/")
    return folder, name


@lru_cache(maxsize=4096)
def _folders(path: str) -> Folders:
    return tuple(part for part in re.split(r"[/\\]", fold(path)) if not _ROLE.fullmatch(part))


def _shared_end(first: Folders, second: Folders) -> int:
    return len(os.path.commonprefix([first[::-1], second[::-1]]))
