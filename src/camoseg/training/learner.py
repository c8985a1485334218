"""A student being trained on cached views."""

import copy
import math
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import default_collate

from camoseg import distributed
from camoseg.imaging.images import ImageFile
from camoseg.imaging.tiles import Crop, tiles
from camoseg.imaging.views import View
from camoseg.inference.blending import blend
from camoseg.inference.model_folder import Model
from camoseg.inference.prediction import outputs_of, stacked_logits
from camoseg.inference.presence import peaks
from camoseg.inference.separation import ObjectRules
from camoseg.labels.sample import Sample
from camoseg.progress import track
from camoseg.runtime.cache import Cache
from camoseg.runtime.encodings import Encodings
from camoseg.runtime.frozen import Frozen
from camoseg.runtime.hardware import Hardware
from camoseg.runtime.randomness import seeded
from camoseg.students.building import Student
from camoseg.threads import prefetch
from camoseg.training.crops import CROPS_PER_EXAMPLE, corner_crop
from camoseg.training.examples import MAPS, Example, Examples
from camoseg.training.loop import Batch, Log, Loop, Schedule
from camoseg.training.losses import Loss, bce_iou, peak_loss, pooled_bce_iou
from camoseg.training.object_losses import class_loss, core_loss
from camoseg.training.optimiser import FitSettings, new_optimiser
from camoseg.training.restyling import restyled

R = TypeVar("R")

_PREDICTED_TOGETHER = 8
_LONG_SECONDS = 3  # a pass that takes this long gains little from warming up


class Learner:
    def __init__(
        self,
        student: Student,
        fit: FitSettings,
        hardware: Hardware,
        cache: Cache,
        seed: int,
        tile: int | None = None,
        log: Log | None = None,
        rules: ObjectRules | None = None,
    ) -> None:
        self.tile, self._log, self.rules = tile, log, rules or ObjectRules()
        self.student, self._fit, self._hardware, self._seed = student, fit, hardware, seed
        self.size_hw = student.settings.size_hw
        self._in_crops = student.settings.has_fine_decoder
        self._means: Tensor | None = None
        self.encodings = Encodings(
            Frozen(student.frozen, hardware), student.frozen_identity(), cache
        )

    @property
    def module(self) -> nn.Module:
        return self._loop.module

    def view(self, image: ImageFile, crop: Crop | None = None, *, flip: bool = False) -> View:
        return View(image, self.size_hw, crop, flip)

    def views(self, samples: Sequence[Sample]) -> list[View]:
        """The views that prediction on these samples needs."""
        return [
            self.view(s.image, crop) for s in samples for crop in tiles(s.image.size_hw, self.tile)
        ]

    def model(self, trained_on: Sequence[Sample]) -> Model:
        sizes = sorted((sample.image.size_hw for sample in trained_on), key=math.prod)
        scaling = trained_on[0].image.scaling  # all the images of a run share it
        return Model(
            self.student, self.module, sizes[len(sizes) // 2], self.tile, scaling, self.rules
        )

    def begin(self, checkpoint: Path) -> None:
        """Load the trainable part from `checkpoint`, or start afresh if that file is absent."""
        with seeded(self._seed):
            module = self.student.new_trainable().to(self._hardware.device)
        optimiser = new_optimiser(module, self._fit, self.student.pretrained_parts)
        self._loop = Loop(module, optimiser, checkpoint, self._hardware, self._seed, self._log)

    def restyle_with(self, views: Sequence[View]) -> None:
        """From now on, augment cached features with the scenes of these views (see `restyled`)."""
        means = prefetch(
            lambda view: self.encodings[view]["patches"].float().mean(dim=(1, 2)), views
        )
        self._means = torch.stack(list(means)).to(self._hardware.device)

    def usual_loss(self, logits: Tensor, target: Tensor, weight: Tensor) -> Tensor:
        overlap = (pooled_bce_iou if self.tile else bce_iou)(logits, target, weight)
        return overlap + peak_loss(logits, target, weight) if self._in_crops else overlap

    def fit(
        self,
        round_number: int,
        examples: Sequence[Example],
        loss: Loss,
        schedule: Schedule,
        description: str,
        class_weights: Sequence[float] = (1,),
        *,
        whole_views: bool = False,
    ) -> None:
        """`loss` is of the mask. The losses of the student's cores and classes are added to it.

        The fine decoder learns from crops, unless `whole_views`.
        """

        def step(batch: Batch, number: int) -> Tensor:
            batch = {name: value.flatten(0, 1) for name, value in batch.items()}
            maps = {name: batch.pop(name) for name in MAPS if name in batch}
            if self._means is not None:
                batch["patches"] = restyled(batch["patches"], maps["target"], self._means)
            outputs = self.module(**batch)
            size_hw = outputs["logits"].shape[2:]
            target, weight = _pooled(maps["target"], size_hw), _pooled(maps["weight"], size_hw)
            with torch.autocast(target.device.type, enabled=False):
                total = loss(outputs, target, weight, number)
                if self.rules.has_cores:
                    cores = _pooled(maps["cores"], size_hw)
                    total = total + core_loss(outputs["cores"].float(), cores, target, weight)
                if len(self.rules.class_names) > 1:
                    logits, weights = outputs["classes"].float(), target.new_tensor(class_weights)
                    total = total + class_loss(logits, maps["class_ids"], weights)
                return total

        in_crops = self._in_crops and not whole_views
        data = Examples(examples, self.encodings, self._fit.augmentation, in_crops)
        self._loop.run(round_number, data, step, schedule, description)

    def on_each(
        self, samples: Sequence[Sample], use: Callable[[Sample, Tensor], R], description: str
    ) -> list[R]:
        """Call `use` with each sample and its (1, C, h, w) `stacked_logits`."""

        def each(share: Sequence[Sample]) -> Iterator[R]:
            all_logits = self._outputs(self.views(share), stacked_logits)
            for sample in track(share, description, len(share)):
                yield use(sample, blend(all_logits, sample.image.size_hw, self.tile))

        return distributed.divide(samples, each)

    def mirrored_logits(self, image: ImageFile) -> Tensor:
        """The `stacked_logits` of an image's mirror image, mirrored back."""
        (logits,) = self._outputs([self.view(image, flip=True)], stacked_logits)
        return logits.flip(3)

    def summaries(self, views: Sequence[View]) -> list[Tensor]:
        """The feature by which the presence head judges each view."""
        return distributed.divide(
            views, lambda share: (s[0] for s in self._outputs(share, itemgetter("summary")))
        )

    def peaks(self, views: Sequence[View]) -> list[float]:
        """The highest logit in each view."""
        return distributed.divide(
            views, lambda share: (float(peaks(s)) for s in self._outputs(share, stacked_logits))
        )

    def _outputs(
        self, views: Sequence[View], pick: Callable[[dict[str, Tensor]], Tensor]
    ) -> Iterator[Tensor]:
        features = prefetch(self.encodings.__getitem__, views)
        while batch := list(islice(features, _PREDICTED_TOGETHER)):
            outputs = outputs_of(self.module, default_collate(batch), self._hardware)
            yield from pick(outputs).split(1)

    def step_seconds(self, view: View) -> float:
        """Time a pass forward and back on a copy, for the estimate of a run's length."""
        module, device = copy.deepcopy(self.module).train(), self._hardware.device
        features = self.encodings[view]
        example = [corner_crop(features)] * CROPS_PER_EXAMPLE if self._in_crops else [features]
        batch = default_collate(example * self._fit.batch_size)

        def timed() -> float:
            start = time.perf_counter()
            with seeded(0, device=device), self._hardware.training_autocast():
                outputs = module(**{name: value.to(device) for name, value in batch.items()})
            total = outputs["logits"].float().sum()
            total.backward()
            total.item()
            return time.perf_counter() - start

        first = timed()
        return first if first > _LONG_SECONDS else timed()


def _pooled(maps: Tensor, size_hw: Sequence[int]) -> Tensor:
    if maps.shape[2:] == size_hw:
        return maps
    # MPS pools only by whole factors, so its tensors go through the CPU.
    here = maps.cpu() if maps.is_mps else maps
    return functional.adaptive_avg_pool2d(here, (size_hw[0], size_hw[1])).to(maps.device)
