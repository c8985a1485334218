"""The views of an image that a small student sees, each with its target."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from camoseg.imaging.tiles import Crop, window
from camoseg.inference.segmenter import Segmenter
from camoseg.labels.masks import OBJECT, Mask, read_mask_file
from camoseg.labels.object_files import read_object_files
from camoseg.labels.objects import Objects
from camoseg.labels.sample import Sample
from camoseg.recipes.auto.background import crop_pair
from camoseg.recipes.auto.tiling import chosen_tiles
from camoseg.runs.folder import RunFolder
from camoseg.training.examples import Example
from camoseg.training.learner import Learner
from camoseg.training.targets import Target

Role = Literal["object", "blank", "presence"]  # "presence" views teach only that head
Lesson = tuple[Crop | None, Role]

_SMALLEST_CROP = 0.6  # of each of the image's sides


@dataclass(frozen=True)
class Lessons:
    original: Segmenter
    learner: Learner
    folder: RunFolder
    views: int  # of each image
    seed: int

    def write(self, sample: Sample, label: Path | None, *, for_presence: bool) -> list[Lesson]:
        """Save the targets of an image's views, from the run's `label` or else the original's."""
        mask, objects = self._label(sample, label)
        marked, tile = mask == OBJECT, self.learner.tile
        random = np.random.default_rng((self.seed, *sample.image.digest.encode()))
        if tile:
            crops = chosen_tiles(marked, tile, self.views, random)
        else:
            crops = [None, None, *(_crop(marked, random) for _ in range(self.views - 2))]
        lessons: list[Lesson] = [
            (crop, "object" if marked[window(crop)].any() else "blank") for crop in crops
        ]
        if for_presence:
            lessons += [(crop, "presence") for crop in crop_pair(mask > 0, random)]
        for number, (crop, _) in enumerate(lessons):
            part = replace(objects, numbers=objects.numbers[window(crop)])
            example = self.example(sample, number, crop)
            target = Target.from_mask(mask[window(crop)], example.view.size_hw)
            target.with_objects(part, self.learner.rules).save(example.target)
        return lessons

    def example(self, sample: Sample, number: int, crop: Crop | None) -> Example:
        """Every second view is mirrored, since cached features mirror only roughly."""
        view = self.learner.view(sample.image, crop, flip=number % 2 == 1)
        return Example(view, self.folder.target(f"view-{number}", sample))

    def _label(self, sample: Sample, file: Path | None) -> tuple[Mask, Objects]:
        if file and (mask := read_mask_file(file).mask).shape == sample.image.size_hw:
            objects = read_object_files(file) or Objects.of_regions(mask == OBJECT)
            return mask, replace(objects, numbers=objects.numbers * (mask == OBJECT))
        found = self.original.predict(sample.image.path)
        return found.mask.view(np.uint8), found.objects


def _crop(marked: NDArray[np.bool_], random: Generator) -> Crop:
    size_xy = np.array(marked.shape[::-1])
    span = np.ceil(size_xy * random.uniform(_SMALLEST_CROP, 1, 2)).astype(int)
    corner = random.integers(size_xy - span + 1)
    left, top, right, bottom = np.concatenate([corner, corner + span]).tolist()
    return left, top, right, bottom
