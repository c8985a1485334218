"""Read predictions for scoring: each image's map, and the objects that `predict` made of it."""

import csv
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from camoseg.errors import CamosegError
from camoseg.evaluation.metrics import HALF
from camoseg.imaging.geometry import regions
from camoseg.imaging.images import open_image
from camoseg.imaging.views import resize_ids, resize_map
from camoseg.labels.formats.class_names import for_masks
from camoseg.labels.index import INDEX, masks_of_output, read_index
from camoseg.labels.masks import OBJECT, read_mask_file
from camoseg.labels.object_files import listed_classes, object_files
from camoseg.labels.objects import Objects, of_values
from camoseg.labels.probabilities import read_probabilities
from camoseg.labels.special_classes import class_of
from camoseg.storage.attempts import attempt
from camoseg.storage.folder_lock import read_record
from camoseg.storage.outputs import RECORD, as_text
from camoseg.storage.problems import BadFile, Problems

_MAPS = "probabilities"


@dataclass(frozen=True)
class Predicted:
    levels: NDArray[np.uint8]
    mask: NDArray[np.bool_] | None = None  # as `predict` wrote it; None for a map from elsewhere
    orientation: int = 1  # EXIF, of the photo
    objects: Objects | None = None  # None where they are the mask's connected regions
    class_names: tuple[str, ...] = ()  # all that the model knows
    presence: float | None = None  # None where the map's highest level stands for it

    def resized(self, size_hw: tuple[int, int]) -> "Predicted":
        if self.levels.shape == size_hw:
            return self
        levels = resize_map(self.levels, size_hw).round().astype(np.uint8)
        mask = None if self.mask is None else resize_map(self.mask, size_hw) > 0.5
        if (objects := self.objects) is not None:
            objects = Objects.of_numbers(resize_ids(objects.numbers, size_hw), objects.classes)
        return replace(self, levels=levels, mask=mask, objects=objects)

    def found(self) -> NDArray[np.bool_]:
        return self.levels >= HALF if self.mask is None else self.mask

    def separate(self) -> Objects:
        return Objects.of_regions(self.found()) if self.objects is None else self.objects


class PredictionFolder:
    """Any folder of maps or masks, a folder laid out as `predict`'s, or a part of the latter."""

    def __init__(self, folder: Path) -> None:
        has_objects = any((folder / name).is_dir() for name in ("instances", "classes"))
        places = [folder / _MAPS, folder / "masks"] if has_objects else [folder / _MAPS]
        self.maps = next(filter(Path.is_dir, places), None) or masks_of_output(folder)
        parts = [part for part in (self.maps, *self.maps.parents) if part.name in (_MAPS, "masks")]
        # The outermost folder of maps, beside which lie `instances` and `classes`.
        self._top = next(
            (
                part
                for part in parts
                if part.parent == folder or part == self.maps or (part.parent / RECORD).exists()
            ),
            None,
        )
        out = self._top.parent if self._top else folder
        record = read_record(out) if (out / RECORD).exists() else {}
        self._settings = record.get("settings", {})
        self._has_masks = bool(self._top and self._top.name == _MAPS and (record or out == folder))
        if record.get("job") == "predict" and self._top is None:
            raise CamosegError(
                f"{folder} has no masks to score. Repeat its `camoseg predict` without --no-masks."
            )
        problems = Problems()
        has_classes = self._top and (out / "classes").is_dir()
        self._names = for_masks(out / "classes", problems) if has_classes else {}
        problems.stop_on_error()
        self._presences = _read_presences(out) if self._top else {}

    def read(self, path: Path) -> Predicted:
        """`path` is a file under `maps`."""
        levels, orientation = read_probabilities(path)
        plain = Predicted(levels, None, orientation)
        if self._top is None:
            return plain
        out, name = self._top.parent, path.relative_to(self._top).with_suffix("").as_posix()
        plain = replace(plain, presence=self._presences.get(as_text(name)))
        whole = self._with_objects(plain, *object_files(out, name))
        if not self._has_masks:  # the mask itself is scored, even if it has been edited
            return whole if whole and np.array_equal(whole.found(), plain.found()) else plain
        return whole or replace(plain, mask=self._model_mask(out / "masks" / f"{name}.png", levels))

    def _with_objects(
        self, plain: Predicted, instances_file: Path, classes_file: Path
    ) -> Predicted | None:
        """None if neither file is there, or if they are not of the map's size."""
        numbers = ids = None
        names = [name for number, name in self._names.items() if number]
        if instances_file.is_file():
            with open_image(instances_file) as image:
                numbers = np.asarray(image).astype(np.int32)
                names = names or listed_classes(instances_file, image) or []
        if self._names and classes_file.is_file():
            with open_image(classes_file) as image:
                ids = np.asarray(image)
        if {each.shape for each in (numbers, ids) if each is not None} != {plain.levels.shape}:
            return None
        known = tuple(filter(None, map(class_of, names)))
        if ids is not None:
            classes = {n: class_of(name) for n, name in self._names.items() if n}
            objects = of_values(ids, classes, numbers)
        else:
            assert numbers is not None
            objects = Objects(numbers, (known[0] if len(known) == 1 else None,) * numbers.max())
        return replace(plain, mask=objects.mask, objects=objects, class_names=known)

    def _model_mask(self, file: Path, levels: NDArray[np.uint8]) -> NDArray[np.bool_]:
        """If the user has deleted or corrected the mask, it is made again from the map."""
        written = attempt(file, read_mask_file, file)
        if not isinstance(written, BadFile) and written.ours:
            return np.asarray(written.mask == OBJECT)
        mask = levels > 255 * self._settings.get("threshold", 0.5)
        numbers, _ = regions(mask)
        is_large = np.bincount(numbers.ravel()) >= self._settings.get("min_area", 0)
        return np.asarray(mask & is_large[numbers])


def _read_presences(out: Path) -> dict[object, float]:
    """From `images.csv`, by the name of each image's map as a table would spell it."""
    by_image = {}
    with (
        suppress(FileNotFoundError),
        (out / "images.csv").open(newline="", encoding="utf-8-sig", errors="replace") as file,
    ):
        for row in csv.DictReader(file):
            with suppress(KeyError, TypeError, ValueError):
                frame = f"/{int(row['frame']):06}" if row.get("frame") else ""
                by_image[row["image"] + frame] = float(row["presence"])
    by_name: dict[object, float] = {os.path.splitext(k)[0]: p for k, p in by_image.items()}
    by_name.update(by_image.items())
    for indexed in read_index(out) if by_image and (out / INDEX).exists() else ():
        if (image := as_text(indexed.image)) in by_image:  # two images may share a stem
            by_name[as_text(indexed.name)] = by_image[str(image)]
    return by_name
