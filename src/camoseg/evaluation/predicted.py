"""Read predictions for scoring: each image's map, and the mask that `predict` made of it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from camoseg.errors import CamosegError
from camoseg.evaluation.metrics import HALF
from camoseg.imaging.geometry import regions
from camoseg.imaging.views import resize_map
from camoseg.labels.index import masks_of_output
from camoseg.labels.masks import OBJECT, read_mask_file
from camoseg.labels.probabilities import read_probabilities
from camoseg.storage.attempts import attempt
from camoseg.storage.outputs import FORMAT, RECORD, read_versioned
from camoseg.storage.problems import BadFile

_MAPS = "probabilities"


class Predicted(NamedTuple):
    levels: NDArray[np.uint8]
    mask: NDArray[np.bool_] | None  # as `predict` wrote it; None for a map from elsewhere
    orientation: int  # EXIF, of the photo

    def resized(self, size_hw: tuple[int, int]) -> "Predicted":
        if self.levels.shape == size_hw:
            return self
        levels = resize_map(self.levels, size_hw).round().astype(np.uint8)
        mask = None if self.mask is None else resize_map(self.mask, size_hw) > 0.5
        return Predicted(levels, mask, self.orientation)

    def found(self) -> NDArray[np.bool_]:
        return self.levels >= HALF if self.mask is None else self.mask


class PredictionFolder:
    """Any folder of maps or masks, a folder that `predict` wrote, or its `probabilities`."""

    def __init__(self, folder: Path) -> None:
        self.maps = maps if (maps := folder / _MAPS).is_dir() else masks_of_output(folder)
        homes = (place.parent for place in (self.maps, *self.maps.parents) if place.name == _MAPS)
        self._out = next((out for out in homes if out == folder or (out / RECORD).exists()), None)
        record_file = (self._out or folder) / RECORD
        record = read_versioned(record_file, FORMAT) if record_file.exists() else {}
        self._settings = record.get("settings", {})
        if record.get("job") == "predict" and self.maps == folder and self._out is None:
            raise CamosegError(
                f"{folder} has no masks to score. Repeat its `camoseg predict` without --no-masks."
            )

    def read(self, path: Path) -> Predicted:
        """`path` is a file under `maps`."""
        levels, orientation = read_probabilities(path)
        if self._out is None:
            return Predicted(levels, None, orientation)
        file = self._out / "masks" / path.relative_to(self._out / _MAPS)
        written = attempt(file, read_mask_file, file)
        if isinstance(written, BadFile) or not written.ours:
            return Predicted(levels, self._mask_of(levels), orientation)
        return Predicted(levels, written.mask == OBJECT, orientation)

    def _mask_of(self, levels: NDArray[np.uint8]) -> NDArray[np.bool_]:
        """Make a mask again that the user has deleted or corrected: the model is what is scored."""
        mask = levels > 255 * self._settings.get("threshold", 0.5)
        numbers, _ = regions(mask)
        is_large = np.bincount(numbers.ravel()) >= self._settings.get("min_area", 0)
        return np.asarray(mask & is_large[numbers])
