"""The list of an output folder's masks, for the commands that read one."""

import os
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from camoseg.errors import CamosegError
from camoseg.imaging.images import open_image
from camoseg.imaging.stacks import source_file
from camoseg.labels.mask_notes import MaskNote
from camoseg.storage.folder_lock import read_record
from camoseg.storage.outputs import RECORD, read_versioned, write_json

if TYPE_CHECKING:
    from camoseg.labels.sample import Sample

INDEX = "camoseg-index.json"
FAILED_DOUBT = 1.0  # the doubt in a mask that lacks an object which the model should have drawn

_FORMAT = 2  # format 1 had no notes, no digests and no `folder`
_CACHE_LOCK = threading.Lock()


@dataclass(frozen=True, slots=True)
class Indexed:
    name: str  # of its mask, without the ending
    image: str  # as the tables name it
    path: str  # of the image; on disk, from the output folder, so that the two can move together
    source: str
    doubt: float
    used: bool = False
    note: MaskNote = field(default_factory=MaskNote)  # `write_index` copies it from the mask file
    image_digest: str = ""  # of the image that the mask was made for, if known

    @classmethod
    def of(cls, sample: "Sample", doubt: float, *, used: bool = False) -> "Indexed":
        source = "model" if sample.kind == "unlabelled" else sample.kind
        path, digest = str(sample.image.path), sample.image.digest
        return cls(sample.name, sample.file_name, path, source, doubt, used, image_digest=digest)

    @property
    def is_true(self) -> bool:
        return self.source in ("mask", "empty")

    @property
    def doubt_as_label(self) -> float:
        """The doubt that decides whether the mask is used when it is given back as a label.

        A mask from a person's box or click is always used, unless the teacher failed on it.
        """
        return self.doubt if self.source == "model" or self.doubt >= FAILED_DOUBT else 0

    def mask_file(self, out: Path) -> Path:
        return masks_of_output(out) / f"{self.name}.png"


def write_index(out: Path, rows: Iterable[Indexed]) -> None:
    home = out.resolve()

    def stored(row: Indexed) -> Indexed:
        path = relative_path(row.path, home) or Path(row.path).as_posix()
        note = _note_of(row.mask_file(out)) or MaskNote()
        return replace(row, path=path, doubt=round(row.doubt, 4), note=note)

    images = [asdict(stored(row)) for row in rows]
    write_json(out / INDEX, {"format": _FORMAT, "folder": str(home), "images": images})


def relative_path(path: str, home: Path) -> str:
    """With forward slashes. Empty if there is no way there, as to another Windows drive."""
    is_reachable = Path(path).anchor == home.anchor
    return Path(os.path.relpath(path, home)).as_posix() if is_reachable else ""


def read_index(out: Path) -> list[Indexed]:
    """The rows of an output folder's index, most doubted first."""
    if not (out / INDEX).exists():
        job = read_record(out)["job"] if (out / RECORD).exists() else None
        if job == "compress":
            raise CamosegError(
                f"{out} holds a small model, and no masks. Give the run that it was made from, or "
                "a folder that predict wrote."
            )
        if job and job != "annotate":
            raise CamosegError(f"{out} is not finished. Repeat the command that began it.")
        raise CamosegError(f"{out} is not a folder that train, label or predict wrote.")
    home, index = out.resolve(), read_versioned(out / INDEX, _FORMAT)
    first_home = Path(index.get("folder", home))

    def loaded(row: dict[str, Any]) -> Indexed:
        path, note = _locate(row["path"], home, first_home), MaskNote(**row.pop("note", {}))
        return replace(Indexed(**row), path=path, note=note)

    return sorted(map(loaded, index["images"]), key=lambda row: (-row.doubt, row.name))


def first_place(out: Path) -> Path:
    """Where a finished output folder was written, which may not be where it is now."""
    return Path(read_versioned(out / INDEX, _FORMAT).get("folder", out.resolve()))


def rows_for(images: Mapping[Path, str], rows: Iterable[Indexed]) -> dict[Path, Indexed]:
    """Each image's row, if any: by its path, or by its name if the row's image has moved."""
    by_path = {Path(row.path).resolve(): row for row in rows}
    moved = {row.image: row for path, row in by_path.items() if not source_file(path).exists()}
    found = ((p, by_path.get(p.resolve()) or moved.get(name)) for p, name in images.items())
    return {path: row for path, row in found if row}


def _locate(relative: str, home: Path, first_home: Path) -> str:
    """An image's path, given that its output folder was written at `first_home`.

    The image may have moved along with the folder, or stayed where it was. If both places hold a
    file and their sizes differ, the file near the new `home` is another photo of the same name.
    """
    moved, stayed = (os.path.normpath(folder / relative) for folder in (home, first_home))
    if moved != stayed and (size := _file_size(stayed)) is not None and size != _file_size(moved):
        return stayed
    return moved


def _file_size(image: str) -> int | None:
    with suppress(OSError):
        return source_file(Path(image)).stat().st_size
    return None


def masks_of_output(folder: Path) -> Path:
    """The masks folder inside a folder that camoseg wrote. Any other folder is returned as is."""
    places = (folder / "labels" / "masks", folder / "masks") if (folder / RECORD).exists() else ()
    return next((place for place in places if place.is_dir()), folder)


def indexed_mask(path: Path) -> Indexed | None:
    """The row for a mask file, if the file lies among the masks of a finished output folder."""
    for file in (path.absolute(), path.resolve()):
        for masks in (folder for folder in file.parents if folder.name == "masks"):
            for out in masks.parents[:2]:
                if (out / INDEX).is_file() and masks_of_output(out) == masks:
                    name = file.relative_to(masks).as_posix().removesuffix(".png")
                    return _rows_by_name(out).get(name)
    return None


def _rows_by_name(out: Path) -> dict[str, Indexed]:
    status = (out / INDEX).stat()
    with _CACHE_LOCK:  # masks are read in threads, and each would parse the index
        return _cached_rows(out, (status.st_ino, status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=8)
def _cached_rows(out: Path, _version_of_file: tuple[int, ...]) -> dict[str, Indexed]:
    return {row.name: row for row in read_index(out)}


def _note_of(file: Path) -> MaskNote | None:
    """The note in the file. If an editor has dropped it, the note that the last index copied."""
    with suppress(CamosegError), open_image(file) as image:
        if note := MaskNote.read(file, image):
            return note
        if row := indexed_mask(file):
            return row.note
    return None
