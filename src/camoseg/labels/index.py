"""The list of an output folder's masks, for the commands that read one."""

import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from camoseg.errors import CamosegError
from camoseg.labels.sample import Sample
from camoseg.storage.outputs import RECORD, read_versioned, write_json

INDEX = "camoseg-index.json"

_FORMAT = 1


@dataclass(frozen=True, slots=True)
class Indexed:
    name: str  # of its mask, without the ending
    image: str  # as the tables name it
    path: str  # of the image; on disk, from the output folder, so that the two can move together
    source: str
    doubt: float
    used: bool = False

    @classmethod
    def of(cls, sample: Sample, doubt: float, *, used: bool = False) -> "Indexed":
        source = "model" if sample.kind == "unlabelled" else sample.kind
        return cls(sample.name, sample.file_name, str(sample.image.path), source, doubt, used)

    @property
    def is_true(self) -> bool:
        return self.source in ("mask", "empty")

    @property
    def unprompted_doubt(self) -> float:
        """What decides whether a mask that is given back is kept. One from a prompt always is."""
        return self.doubt if self.source == "model" else 0

    def mask_file(self, out: Path) -> Path:
        return masks_of_output(out) / f"{self.name}.png"


def write_index(out: Path, rows: Iterable[Indexed]) -> None:
    home = out.resolve()

    def stored(row: Indexed) -> Indexed:
        path = relative_path(row.path, home) or Path(row.path).as_posix()
        return replace(row, path=path, doubt=round(row.doubt, 4))

    write_json(out / INDEX, {"format": _FORMAT, "images": [asdict(stored(row)) for row in rows]})


def relative_path(path: str, home: Path) -> str:
    """With forward slashes. Empty if there is no way there, as to another Windows drive."""
    is_reachable = Path(path).anchor == home.anchor
    return Path(os.path.relpath(path, home)).as_posix() if is_reachable else ""


def read_index(out: Path) -> list[Indexed]:
    """Most doubted first."""
    if not (out / INDEX).exists():
        if (out / RECORD).exists():
            raise CamosegError(f"{out} is not finished. Repeat the command that began it.")
        raise CamosegError(f"{out} is not a folder that train, label or predict wrote.")
    home, rows = out.resolve(), read_versioned(out / INDEX, _FORMAT)["images"]
    found = (Indexed(**row | {"path": os.path.normpath(home / row["path"])}) for row in rows)
    return sorted(found, key=lambda row: (-row.doubt, row.name))


def masks_of_output(folder: Path) -> Path:
    """A folder that camoseg wrote stands for the masks in it."""
    places = (folder / "labels" / "masks", folder / "masks") if (folder / RECORD).exists() else ()
    return next((place for place in places if place.is_dir()), folder)


def doubts_of_masks(folder: Path) -> dict[Path, float]:
    """By file, if `folder` is one that camoseg wrote, or holds the masks of one."""
    out = next((f for f in (folder, *folder.parents[:2]) if (f / INDEX).is_file()), None)
    if out is None or not (masks := masks_of_output(out)).is_relative_to(folder):
        return {}
    return {masks / f"{row.name}.png": row.unprompted_doubt for row in read_index(out)}
