"""The images being labelled, with the labels and a run's masks that came with them.

Only names are gathered at the start. An image and its labels are opened when they are needed.
"""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path

from camoseg.annotation.areas import Area
from camoseg.annotation.label import Label
from camoseg.annotation.store import stamp_of
from camoseg.dataset.classes import ClassChoice
from camoseg.dataset.listing import find_images
from camoseg.dataset.loading import check_image
from camoseg.dataset.locating import Given, Sources, locate
from camoseg.dataset.pages import with_pages
from camoseg.errors import CamosegError
from camoseg.imaging.identity import is_same_photo
from camoseg.imaging.images import ImageFile, inspect_image
from camoseg.labels.formats.entry import Entry, Reading
from camoseg.labels.index import INDEX, Indexed, read_index, rows_for
from camoseg.labels.masks import IGNORE, is_edited
from camoseg.labels.sample import Sample
from camoseg.labels.shapes import Box, Click
from camoseg.labels.special_classes import STANDARD_NAMES, class_of
from camoseg.storage.limits import MIN_CONFIDENCE
from camoseg.storage.paths import PathLike, as_paths, with_ending
from camoseg.storage.problems import BadFile, Problems


class Photos:
    """Images are numbered from 0 in the order of their paths."""

    def __init__(
        self, images: list[Path], labels: list[Path], run: Path | None, choice: ClassChoice
    ) -> None:
        """`choice` is the `--classes` with which training will read the labels."""
        self._choice = choice
        self._reading = Reading(problems := Problems(), MIN_CONFIDENCE, choice.keep)
        self._sources: Sources = {}
        if labels:
            given = Given(images, labels, [], [], [])
            self.items, _, self._sources = locate(given, self._reading, use_splits=False)
        else:
            self.items = list(with_pages(find_images(images, problems)))
        problems.stop_on_error()
        self.names = [with_ending(item.name, item.path) for item in self.items]
        self.has_labels = bool(self._sources)
        self.unreadable: set[int] = set()
        self._inspected = lru_cache(maxsize=4096)(self._inspect)
        self._first_seen: dict[int, ImageFile] = {}
        # These images came with a whole label, and not only with boxes or clicks.
        self.complete = {n for n in range(len(self)) if any(map(_is_whole, self._entries(n)))}
        self.run = run
        is_bare_model = run and (run / "model").is_dir() and not (run / INDEX).exists()
        self.reviewed = self._rows_of(run) if run and not is_bare_model else {}  # by falling doubt

    def __len__(self) -> int:
        return len(self.items)

    def number(self, image: int | PathLike) -> int:
        """From an image's number, its name, or its path."""
        if isinstance(image, int):
            number = image if 0 <= image < len(self) else None
        else:
            number = self._numbers.get(str(image), self._numbers.get(str(as_paths(image)[0])))
        if number is None:
            raise CamosegError(f"{image} is not among the images, such as {self.names[0]}.")
        return number

    def image(self, number: int) -> ImageFile:
        """Raises `BadFile` if the file cannot be read, or no longer holds the same picture."""
        stamp = None
        with suppress(OSError):
            stamp = stamp_of(self.items[number].path)
        try:
            image = self._inspected(number, stamp)
        except BadFile:
            self.unreadable.add(number)
            raise
        self.unreadable.discard(number)
        return image

    def given(self, number: int) -> Sample | None:
        """What `--labels` says of an image, if anything."""
        sources = self._sources.get(self.items[number].path)
        sample = self._checked(number, sources, self._choice.keep) if sources else None
        return self._choice.apply(sample) if sample and sample.kind != "unlabelled" else None

    def run_mask(self, number: int) -> Sample | None:
        """The mask that the `--run` folder holds for an image, if any."""
        row = self.reviewed.get(number)
        if not (row and self.run and (file := row.mask_file(self.run)).is_file()):
            return None
        sample = self._checked(number, [[Entry(file, row.image, is_mask_file=True)]], None)
        return sample if row.is_true else replace(sample, kind="model")

    def is_guessed(self, number: int) -> bool:
        """Whether the `--run` folder's mask rests on no label from a person."""
        if not (self.run and (row := self.reviewed.get(number))):
            return True
        return row.source == "model" and not is_edited(row.mask_file(self.run))

    def declared_classes(self) -> list[str]:
        """The classes that the given label files list, then any others that their shapes have."""
        stated = {name for number in range(len(self)) for name in self.stated_classes(number)}
        every = *self._reading.class_order, *sorted(stated)
        names = self._choice.order(filter(self._reading.wants, every))
        return [n for n in names if class_of(n) == n and n.casefold() not in STANDARD_NAMES]

    def stated_classes(self, number: int) -> frozenset[str]:
        """The classes of an image's given shapes. Mask files are not opened for theirs."""
        return frozenset(s.label.strip() for entry in self._entries(number) for s in entry.shapes)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        paths = {str(item.path): number for number, item in enumerate(self.items)}
        return paths | {name: number for number, name in enumerate(self.names)}

    def _inspect(self, number: int, _stamp: tuple[int, int] | None) -> ImageFile:
        """The file's stamp is part of the cache's key, so that a changed file is read again."""
        image = inspect_image(self.items[number].path)
        first = self._first_seen.setdefault(number, image)
        if not is_same_photo(image, first):
            remedy = "Undo the change, or start camoseg annotate again to label the new picture."
            raise BadFile(image.path, f"has changed since it was opened. {remedy}")
        return first

    def _entries(self, number: int) -> list[Entry]:
        sources = self._sources.get(self.items[number].path, [])
        return [entry for source in sources for entry in source]

    def _checked(
        self, number: int, sources: list[list[Entry]], keep: frozenset[str] | None
    ) -> Sample:
        checked = check_image(self.items[number], sources, keep, self._reading.drafts)
        for problem in checked.problems.errors:
            raise BadFile(Path(problem.file), problem.message)
        assert checked.sample
        return checked.sample

    def _rows_of(self, run: Path) -> dict[int, Indexed]:
        """The run's row for each image that has a row, most doubted first."""
        paths = [item.path for item in self.items]
        found = rows_for(dict(zip(paths, self.names, strict=True)), read_index(run))
        rows = [(number, found[path]) for number, path in enumerate(paths) if path in found]
        return dict(sorted(rows, key=lambda pair: (-pair[1].doubt, pair[1].name)))


def label_of(sample: Sample, default_class: str) -> Label:
    """A sample's drawn objects and ignored area. Its boxes and clicks are left to the teacher."""
    is_models = sample.kind == "model"
    label = Label.of_objects(sample.objects(), default_class, "model" if is_models else "person")
    return replace(label, ignored=Area.of_mask(sample.mask() == IGNORE))


def _is_whole(entry: Entry) -> bool:
    if any(isinstance(shape, Box | Click) for shape in entry.shapes):
        return False
    return entry.is_mask_file or bool(entry.shapes) or entry.blank_is_empty
