"""A trained model, ready to predict."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, overload

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from camoseg.errors import CamosegError
from camoseg.evaluation.evidence import EVIDENCE_FILE, Evidence, HeldOutPresence
from camoseg.evaluation.operating_point import OperatingPoint
from camoseg.imaging.images import as_picture, describe_image, read_image
from camoseg.imaging.tiles import Crop, tiles
from camoseg.imaging.views import read_enough, stretch
from camoseg.inference.blending import blend
from camoseg.inference.cut import DEFAULT_CUT, Cut
from camoseg.inference.model_folder import find_model, load_model, run_file
from camoseg.inference.packing import rounded
from camoseg.inference.prediction import Prediction, outputs_of, stacked_logits, to_prediction
from camoseg.inference.presence import peaks
from camoseg.inference.second_look import second_look
from camoseg.networks.own import Network
from camoseg.runtime.frozen import Frozen
from camoseg.runtime.hardware import Hardware, PrecisionChoice
from camoseg.storage.paths import PathLike
from camoseg.threads import prefetch

ImageLike = PathLike | Image.Image | NDArray[np.uint8]


@dataclass(frozen=True)
class Prepared:
    """An image as the network takes it."""

    whole: NDArray[np.uint8] | None  # HWC; None if it is to be cut into tiles
    picture: Image.Image  # upright, and reduced if it is a large JPEG that is not tiled
    size_hw: tuple[int, int]
    orientation: int = 1


class Segmenter:
    """Finds objects without prompts. It needs only its own folder: no SAM, cache or network."""

    def __init__(self, folder: Path, hardware: Hardware, network: Network | None = None) -> None:
        self.folder, self.hardware = folder, hardware
        model = load_model(folder, network)
        self._settings = model.student.settings
        self.size_hw = self._settings.size_hw
        self.tile, self.scaling, self.rules = model.tile, model.scaling, model.rules
        self.calibration = model.calibration
        self._frozen = Frozen(model.student.frozen, hardware)
        self._trainable = model.trainable.to(hardware.device)

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.rules.class_names

    @property
    def evidence(self) -> Evidence | None:
        """The held-out scores from training, while the model is still in its run's folder."""
        file = run_file(self.folder, EVIDENCE_FILE)
        return Evidence.load(file) if file else None

    @property
    def held_out_presence(self) -> HeldOutPresence:
        """What to choose a threshold of presence from. It is saved with the model."""
        return self.calibration.held_out

    def operating_point(self, miss_rate: float) -> OperatingPoint:
        """The threshold of presence that misses at most this share of images, and its cost."""
        return OperatingPoint.for_miss_rate(self.held_out_presence, miss_rate)

    @overload
    def predict(
        self,
        image: ImageLike,
        *,
        threshold: float = ...,
        min_area: int = ...,
        miss_rate: float | None = ...,
    ) -> Prediction: ...

    @overload
    def predict(
        self,
        image: list[Any] | tuple[ImageLike, ...],
        *,
        threshold: float = ...,
        min_area: int = ...,
        miss_rate: float | None = ...,
    ) -> list[Prediction]: ...

    def predict(
        self,
        image: ImageLike | list[Any] | tuple[ImageLike, ...],
        *,
        threshold: float = 0.5,
        min_area: int = 0,
        miss_rate: float | None = None,
    ) -> Prediction | list[Prediction]:
        """Segment a file, a PIL image or an (H, W, 3) uint8 RGB array. A list gives a list.

        The mask is where the probability is over `threshold`, less objects under `min_area` pixels.
        With `miss_rate`, an image's presence decides whether it has a mask: see `operating_point`.
        """
        point = None if miss_rate is None else self.operating_point(miss_rate)
        cut = Cut(threshold, min_area, point.least_presence if point else None)
        is_many = isinstance(image, list | tuple)
        prepared = map(self.prepare, image if isinstance(image, list | tuple) else [image])
        found = []
        while batch := list(islice(prepared, self.images_per_batch)):
            pairs = zip(batch, self.logits(batch), strict=True)
            found += [self.finish(one, logits, cut) for one, logits in pairs]
        return found if is_many else found[0]

    @property
    def images_per_batch(self) -> int:
        """The tiles of one image fill a batch by themselves."""
        return 1 if self.tile else self.hardware.batch_size

    def prepare(self, image: ImageLike) -> Prepared:
        """Decode and resize. Any thread may call this."""
        if isinstance(image, str | os.PathLike):
            file = describe_image(Path(image))
            size_hw, orientation = file.size_hw, file.orientation
            picture = (
                read_image(file.path, scaling=self.scaling)
                if self.tile
                else read_enough(file.path, self.size_hw, self.scaling)
            )
        else:
            given = image if isinstance(image, Image.Image) else _from_array(image)
            picture = as_picture(given, self.scaling)
            size_hw, orientation = (picture.height, picture.width), 1
        is_whole = tiles(size_hw, self.tile) == [None]
        whole = stretch(picture, self.size_hw) if is_whole else None
        return Prepared(whole, picture, size_hw, orientation)

    def logits(self, images: Sequence[Prepared]) -> list[Tensor]:
        """The (1, C, h, w) `stacked_logits` of each image. An image's tiles are blended."""

        def cut(part: tuple[Prepared, Crop | None]) -> NDArray[np.uint8]:
            image, crop = part
            return (
                stretch(image.picture.crop(crop), self.size_hw)
                if image.whole is None
                else image.whole
            )

        parts = [(image, crop) for image in images for crop in tiles(image.size_hw, self.tile)]
        views = zip(parts, prefetch(cut, parts) if self.tile else map(cut, parts), strict=True)

        def each_view() -> Iterator[Tensor]:
            while batch := list(islice(views, self.hardware.batch_size)):
                logits = self._look([pixels for _, pixels in batch])
                if self._settings.second_look:
                    logits = self._look_again(logits, [part for part, _ in batch])
                yield from logits.split(1)

        all_logits = each_view()
        return [blend(all_logits, image.size_hw, self.tile) for image in images]

    def _look(self, views: Sequence[NDArray[np.uint8]]) -> Tensor:
        return stacked_logits(outputs_of(self._trainable, self._frozen(views), self.hardware))

    def _look_again(self, logits: Tensor, parts: Sequence[tuple[Prepared, Crop | None]]) -> Tensor:
        def picture(size_hw: tuple[int, int]) -> Tensor:
            views = [stretch(image.picture.crop(crop), size_hw) for image, crop in parts]
            return torch.from_numpy(np.stack(views)).permute(0, 3, 1, 2).float()

        def look(pixels: Tensor) -> Tensor:
            if (peaks(logits) <= 0).all():  # a blank first look stands, whatever the second sees
                return logits
            return self._look(list(pixels.byte().permute(0, 2, 3, 1).numpy()))

        return second_look(logits, picture, look, self._settings)

    def finish(self, image: Prepared, logits: Tensor, cut: Cut = DEFAULT_CUT) -> Prediction:
        """Turn an image's logits into its mask and objects. Any thread may call this."""
        presence = self.calibration.presence(logits)
        return self.apply_cut(rounded(logits), image.size_hw, presence, cut, image.picture)

    def apply_cut(
        self,
        logits: Tensor,
        size_hw: tuple[int, int],
        presence: float,
        cut: Cut,
        picture: Image.Image | None = None,
    ) -> Prediction:
        """The part of `finish` that can be repeated on stored logits."""
        return to_prediction(logits, size_hw, self.rules, self.tile, cut, picture, presence)


def load(
    model: PathLike,
    *,
    device: str = "auto",
    precision: PrecisionChoice = "auto",
    network: Network | None = None,
) -> Segmenter:
    """Open a run's folder, the `model` folder inside it, or a Hugging Face repository of one.

    A model that was trained with `network=` needs that argument here too, as no code is saved.
    """
    return Segmenter(find_model(model), Hardware.detect(device, precision), network)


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
