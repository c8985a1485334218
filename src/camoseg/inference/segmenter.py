"""A trained model, ready to predict."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from camoseg.data.images import as_picture, describe_image
from camoseg.data.listing import PathLike
from camoseg.data.views import View, stretch
from camoseg.errors import CamosegError
from camoseg.evaluation.evidence import EVIDENCE_FILE, Evidence
from camoseg.inference.model_folder import find_model, load_model
from camoseg.inference.prediction import Prediction, enlarge, logits_of
from camoseg.networks.own import Network
from camoseg.runtime.frozen import Frozen
from camoseg.runtime.hardware import Hardware, PrecisionChoice

ImageLike = PathLike | Image.Image | NDArray[np.uint8]


class Segmenter:
    """Finds objects without prompts. It needs only its own folder: no SAM, cache or network."""

    def __init__(self, folder: Path, hardware: Hardware, network: Network | None = None) -> None:
        self.folder, self.hardware = folder, hardware
        student, trainable = load_model(folder, network)
        self.size_hw = student.settings.size, student.settings.size
        self._frozen, self._trainable = (
            Frozen(student.frozen, hardware),
            trainable.to(hardware.device),
        )

    @property
    def evidence(self) -> Evidence | None:
        """The held-out scores from training, while the model is still in its run's folder."""
        file = self.folder.parent / EVIDENCE_FILE
        return Evidence.load(file) if file.exists() else None

    def predict(self, image: ImageLike, *, threshold: float = 0.5, min_area: int = 0) -> Prediction:
        """Segment a file, a PIL image or an (H, W, 3) uint8 RGB array.

        The mask is where the probability is over `threshold`, less regions under `min_area` pixels.
        """
        check_threshold(threshold)
        if isinstance(image, str | os.PathLike):
            file = describe_image(Path(image))
            pixels, size_hw = View(file, self.size_hw).pixels(), file.size_hw
        else:
            picture = as_picture(image if isinstance(image, Image.Image) else _from_array(image))
            pixels, size_hw = stretch(picture, self.size_hw), (picture.height, picture.width)
        return Prediction.from_probs(enlarge(self.logits([pixels]), size_hw), threshold, min_area)

    def logits(self, pictures: Sequence[NDArray[np.uint8]]) -> Tensor:
        """(B, 1, h, w) for HWC pictures that are already of `size_hw`."""
        return logits_of(self._trainable, self._frozen(pictures), self.hardware)


def load(
    model: PathLike,
    *,
    device: str = "auto",
    precision: PrecisionChoice = "auto",
    network: Network | None = None,
) -> Segmenter:
    """Open a run's folder, or the `model` folder inside it.

    A model that was trained with `network=` needs the same here, since no code is saved with it.
    """
    folder = find_model(Path(model).expanduser())
    return Segmenter(folder, Hardware.detect(device, precision), network)


def check_threshold(threshold: float) -> None:
    if not 0 <= threshold <= 1:
        raise CamosegError(f"The threshold is {threshold}. Give a probability from 0 to 1.")


def _from_array(array: NDArray[np.uint8]) -> Image.Image:
    is_image = isinstance(array, np.ndarray) and array.dtype == np.uint8 and array.size
    if not (is_image and array.shape[2:] in ((), (3,), (4,)) and array.ndim > 1):
        found = (
            f"{array.dtype} {array.shape}"
            if isinstance(array, np.ndarray)
            else type(array).__name__
        )
        raise CamosegError(
            f"Got {found}. Give a path, a PIL image or an (H, W, 3) uint8 RGB array."
        )
    return Image.fromarray(array)
