"""The folder of labels. Each change is on disk, whole, before the call that makes it returns."""

import hashlib
import json
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from camoseg.annotation.label import Label
from camoseg.errors import CamosegError
from camoseg.imaging.identity import identity_of
from camoseg.imaging.images import ImageFile
from camoseg.imaging.stacks import source_file
from camoseg.labels.formats.annotated import (
    CLASSES_FILE,
    FORMAT,
    KEY,
    RECORDS_FOLDER,
    check_format,
    drawn_on,
)
from camoseg.labels.formats.documents import read_json
from camoseg.labels.index import relative_path
from camoseg.labels.special_classes import MOST_CLASSES, STANDARD_NAMES
from camoseg.storage.outputs import replacing, write_json
from camoseg.storage.problems import Problems

Saved = Literal["drawn", "accepted", "empty"]

_EARLIER_FOLDER = ".earlier"  # the labels that a later save replaced
_LONGEST_CLASS = 100


class Conflict(CamosegError):
    """A label was saved or edited from elsewhere after the person opened its image."""


class Version(NamedTuple):
    """What an image had stored when an edit began."""

    revision: int  # how many times a label was saved
    draft: str  # the digest of the unfinished edit, if there was one


@dataclass(frozen=True, slots=True)
class Record:
    """What the store keeps in memory of one image's file."""

    file: Path
    name: str  # the image's path below the folder of images
    image: ImageFile  # as it was when the file was written
    stamp: tuple[int, int]  # the image file's bytes and time of change
    revision: int  # how many times a label was saved
    saved: Saved | None
    classes: frozenset[str]
    is_aided: bool
    is_skipped: bool
    draft_digest: str  # empty without a draft
    time: float  # of the first save
    overlap: float | None  # the IoU of the first saved label and the proposal, shown or not

    @classmethod
    def of(cls, file: Path, document: dict[str, Any]) -> "Record":
        check_format(file, document)
        label = Label.from_json(document["label"]) if document["label"] else None
        saved: Saved | None = None
        if label:
            saved = "accepted" if label.is_accepted else "drawn" if label.shapes else "empty"
        return cls(
            file,
            document["image"]["name"],
            drawn_on(file, document),
            (document["image"]["bytes"], document["image"]["modified"]),
            document["revision"],
            saved,
            frozenset(shape.class_name for shape in label.shapes) if label else frozenset(),
            bool(label and label.is_aided),
            document["skipped"],
            _digest(document["draft"]),
            document["time"],
            document["overlap"],
        )

    @property
    def has_draft(self) -> bool:
        return bool(self.draft_digest)

    def is_untouched(self) -> bool:
        """Whether the image's file is still in its place, unchanged."""
        with suppress(OSError):
            return stamp_of(self.image.path) == self.stamp
        return False

    def label(self, part: Literal["label", "draft"] = "label") -> Label | None:
        content = read_json(self.file)[part]
        return Label.from_json(content) if content else None


def read_records(folder: Path, problems: Problems) -> Iterator[Record]:
    for file in sorted((folder / RECORDS_FOLDER).glob("[!.]*.json")):
        with problems.reading(file):
            yield Record.of(file, read_json(file))


def read_classes(folder: Path) -> list[str]:
    file, problems, classes = folder / CLASSES_FILE, Problems(), []
    with problems.reading(file):
        check_format(file, document := read_json(file))
        classes = list(map(str, document["classes"]))
    problems.stop_on_error()
    return classes


def stamp_of(image: Path) -> tuple[int, int]:
    status = source_file(image).stat()
    return status.st_size, status.st_mtime_ns


class Store:
    """The caller holds the folder's lock. `records` has the images in use, by their numbers."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.records: dict[int, Record] = {}
        self._lock = threading.RLock()
        if not (folder / CLASSES_FILE).exists():
            write_json(folder / CLASSES_FILE, {KEY: FORMAT, "id": uuid.uuid4().hex, "classes": []})
        self.classes = read_classes(folder)
        self.identity = read_json(folder / CLASSES_FILE).get("id")  # moves with the folder

    def add_classes(self, names: Iterable[str]) -> None:
        with self._lock:
            classes = list(dict.fromkeys([*self.classes, *map(_checked_class, names)]))
            if len(classes) > MOST_CLASSES:
                raise CamosegError(f"There can be at most {MOST_CLASSES} classes.")
            if classes != self.classes:
                document = {KEY: FORMAT, "id": self.identity, "classes": classes}
                self._write(self.folder / CLASSES_FILE, document)
                self.classes = classes

    def revision(self, number: int) -> int:
        return record.revision if (record := self.records.get(number)) else 0

    def version(self, number: int) -> Version:
        record = self.records.get(number)
        return Version(record.revision, record.draft_digest) if record else Version(0, "")

    def history(self) -> list[tuple[int, Record]]:
        """The images with a saved label, oldest first."""
        saved = [(number, record) for number, record in self.records.copy().items() if record.saved]
        return sorted(saved, key=lambda pair: pair[1].time)

    def save(
        self,
        number: int,
        name: str,
        image: ImageFile,
        label: Label,
        version: Version,
        overlap: float | None,
    ) -> Version:
        """Save a label that was edited from `version`, and return the new version."""
        with self._lock:
            self._check_version(number, version, label)
            revision = version.revision
            self.add_classes(shape.class_name for shape in label.shapes)
            first = {"time": time.time(), "overlap": overlap}
            if revision:
                file, first = self.records[number].file, {}
                earlier = self.folder / _EARLIER_FOLDER / f"{file.stem}.{revision}.json"
                self._write(earlier, read_json(file))
            changes = {"label": label.as_json(), "draft": None, "skipped": False, **first}
            self.update(number, name, image, revision=revision + 1, **changes)
            return self.version(number)

    def save_draft(
        self, number: int, name: str, image: ImageFile, label: Label | None, version: Version
    ) -> Version:
        """Keep unfinished work, which nothing trains on. None discards it."""
        with self._lock:
            self._check_version(number, version, label)
            self.update(number, name, image, draft=label and label.as_json())
            return self.version(number)

    def _check_version(self, number: int, version: Version, label: Label | None) -> None:
        """Refuse to let `label` replace work that the person has not seen."""
        self._check_place()
        stored = self.version(number)
        if version.revision != stored.revision:
            raise Conflict("This image was saved from elsewhere after you opened it.")
        is_unseen = stored.draft not in ("", version.draft)
        if is_unseen and stored.draft != _digest(label.as_json() if label else None):
            raise Conflict("This image was edited from elsewhere after you opened it.")

    def update(self, number: int, name: str, image: ImageFile, **changes: Any) -> None:
        """Write an image's file with `changes`, and with the image's present place."""
        with self._lock:
            self._check_place()
            if record := self.records.get(number):
                file, document = record.file, read_json(record.file)
            else:
                stem = image.path.stem.lstrip(".")[:50]
                file = self.folder / RECORDS_FOLDER / f"{stem}-{uuid.uuid4().hex[:8]}.json"
                document = {KEY: FORMAT, "image": None, "revision": 0, "time": 0, "overlap": None}
                document |= {"skipped": False, "label": None, "draft": None}
            document |= {"image": self._described(name, image), **changes}
            updated = Record.of(file, document)
            self._write(file, document)
            self.records[number] = updated

    def _described(self, name: str, image: ImageFile) -> dict[str, Any]:
        size, modified = stamp_of(image.path)
        return {
            "name": name,
            "path": relative_path(str(image.path), self.folder) or image.path.as_posix(),
            "size": image.size_hw,
            "bytes": size,
            "modified": modified,
            **identity_of(image),
        }

    def _write(self, file: Path, document: dict[str, Any]) -> None:
        self._check_place()
        with replacing(file) as partial:
            partial.write_text(json.dumps(document, separators=(",", ":")), "utf-8")

    def _check_place(self) -> None:
        """Writing would otherwise create the folder anew, and divide the labels between two."""
        if not (self.folder / CLASSES_FILE).exists():
            raise CamosegError(
                f"{self.folder} has moved or cannot be reached. Put it back, or start camoseg "
                "annotate again with its new place as --out."
            )


def _digest(draft: dict[str, Any] | None) -> str:
    return hashlib.sha256(json.dumps(draft).encode()).hexdigest()[:16] if draft else ""


def _checked_class(name: str) -> str:
    is_plain = name == name.strip() and name.isprintable()
    if not (is_plain and 0 < len(name) <= _LONGEST_CLASS):
        raise CamosegError(
            f"{name[:_LONGEST_CLASS]!r} cannot name a class. Use 1 to {_LONGEST_CLASS} characters, "
            "with no space at either end."
        )
    if name.casefold() in STANDARD_NAMES:
        raise CamosegError(f"{name!r} means that there is no object. Choose another class name.")
    return name
