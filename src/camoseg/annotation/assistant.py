"""The networks that help a person to label, and what they have learned from the labels so far."""

import threading
from collections.abc import Mapping
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from torch import Tensor

from camoseg.annotation import proposing
from camoseg.annotation.background import Memo, RightOfWay
from camoseg.annotation.head import Maps, RidgeHead
from camoseg.annotation.label import Label
from camoseg.annotation.outlining import Outliner
from camoseg.imaging.images import ImageFile
from camoseg.imaging.tiles import Crop
from camoseg.imaging.views import View, resize_map
from camoseg.inference.segmenter import Segmenter, load
from camoseg.labelling.doubt import own_doubt
from camoseg.recipes.auto.settings import PRESETS, AutoSettings
from camoseg.runtime.cache import Cache
from camoseg.runtime.encodings import Encodings
from camoseg.runtime.frozen import Frozen
from camoseg.runtime.hardware import Hardware
from camoseg.settings import changed
from camoseg.students.building import StudentSettings, build_student
from camoseg.teacher.teacher import Teacher

_IMAGES_KEPT, _LOOKS_KEPT = 24, 4
_ROOM_EVERY, _ROOM_BYTES = 50, 250_000_000  # the cache keeps to its budget, checked this often


def resolve_settings(changes: Mapping[str, Any]) -> AutoSettings:
    """The settings are `train`'s, so that training finds its features in the cache."""
    return changed(PRESETS["fast"], changes)


class Assistant:
    """Any thread may call any method."""

    def __init__(
        self, changes: Mapping[str, Any], device: str, cache: Cache, right_of_way: RightOfWay
    ) -> None:
        settings, self._cache = resolve_settings(changes), cache
        self._hardware = hardware = Hardware.detect(device, settings.precision)
        self.outliner = Outliner(Teacher(settings.teacher, hardware, cache), right_of_way)
        dino = settings.student if settings.student.network == "dino" else StudentSettings()
        student = build_student(dino.untuned())
        self._size_hw = student.settings.size, student.settings.size
        self._encodings = Encodings(
            Frozen(student.frozen, hardware), student.frozen_identity(), cache
        )
        self._encoded = 0
        self._patches = Memo(self._encode, _IMAGES_KEPT)
        self._segmenter = Memo(self._load, 1)
        self._trained_proposal = Memo(self._predict, _IMAGES_KEPT)
        self._head: RidgeHead | None = None
        self._learned: dict[ImageFile, Label] = {}
        self._counts: dict[ImageFile, int] = {}
        self._closer: dict[ImageFile, Crop] = {}
        self._lock = threading.Lock()

    def prepare(self, image: ImageFile, model: Path | None) -> None:
        """Do the slow part of outlining and proposing."""
        self.outliner.prepare(self.outliner.view(image))
        if model:
            self._trained_proposal((model, image))
        self._patches(self._view(image))

    def look_closer(self, image: ImageFile) -> None:
        """Encode a crop round what the head now sees. Proposals use it, but never wait for it."""
        maps = self._maps(image)
        if maps and (crop := proposing.closer_crop(maps, image.size_hw)):
            self._patches(self._view(image, crop))
            self.outliner.prepare(self.outliner.view(image, crop))
            self._closer = dict([*self._closer.items()][-_LOOKS_KEPT:]) | {image: crop}

    def learn(self, image: ImageFile, label: Label) -> None:
        """Learn an image's label, in place of any that the image had before."""
        patches = self._patches(self._view(image))
        with self._lock:
            self._head = self._head or RidgeHead(len(patches))
            if earlier := self._learned.get(image):
                self._head.add(patches, earlier, weight=-1)
            self._head.add(patches, label)
            self._learned[image], self._counts[image] = label, _main_objects(label)

    def propose(self, image: ImageFile, model: Path | None) -> Label | None:
        """The objects that a trained model finds, or else the head. None if nothing is learned."""
        if model:
            return self._trained_proposal((model, image))
        if (maps := self._maps(image)) is None:
            return None
        crop = self._closer.get(image)
        closer = self._maps(image, crop) if crop else None
        both = crop and closer and proposing.with_second_look(maps, closer, crop, image.size_hw)
        view = self.outliner.view(image, crop if both else None)
        return proposing.from_maps(self._cleaned(both) if both else maps, view, self.outliner)

    def summary(self, image: ImageFile) -> Tensor:
        """A quarter of the image's features, which is enough to compare it and to doubt it."""
        return self._patches(self._view(image))[:, ::2, ::2].clone()

    def describe(self, summary: Tensor) -> tuple[NDArray[np.float32], float]:
        """The mean feature of an image's likely objects, and the head's doubt about the image."""
        with self._lock:
            maps = self._head.predict(summary) if self._head else None
            has_blanks = 0 in self._counts.values()
        if maps is None:
            return summary.float().mean(dim=(1, 2)).numpy(), 1.0
        probs = expit(maps.logits)
        weights = resize_map(probs, (summary.shape[1], summary.shape[2]))
        mean_feature = np.average(summary.float().numpy(), axis=(1, 2), weights=weights)
        return mean_feature, own_doubt(probs, expects_blanks=has_blanks)

    def _maps(self, image: ImageFile, crop: Crop | None = None) -> Maps | None:
        if self._head is None:
            return None
        patches = self._patches(self._view(image, crop))
        with self._lock:
            maps = self._head.predict(patches)
        return maps and self._cleaned(maps)

    def _cleaned(self, maps: Maps) -> Maps:
        counts = [count for count in self._counts.copy().values() if count]
        return proposing.cleaned(maps, mean(counts or [1]))

    def _view(self, image: ImageFile, crop: Crop | None = None) -> View:
        return View(image, self._size_hw, crop)

    def _encode(self, view: View) -> Tensor:
        if self._encoded % _ROOM_EVERY == 0:
            self._cache.make_room(_ROOM_BYTES)
        self._encoded += 1
        return self._encodings[view]["patches"]

    def _load(self, model: Path) -> Segmenter:
        return load(model, device=str(self._hardware.device), precision=self._hardware.precision)

    def _predict(self, key: tuple[Path, ImageFile]) -> Label:
        model, image = key
        found = self._segmenter(model).predict(image.path)
        return proposing.from_prediction(found, image, self.outliner)


def _main_objects(label: Label) -> int:
    """How many objects a label has, without specks that were accepted along with them."""
    areas = [len(shape.area) for shape in label.shapes]
    return sum(area >= 0.1 * max(areas) for area in areas)
