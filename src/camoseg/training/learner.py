"""A student being trained on cached views."""

import copy
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import default_collate

from camoseg.data.images import ImageFile
from camoseg.data.views import View
from camoseg.inference.prediction import logits_of
from camoseg.networks.student import Student
from camoseg.runtime.cache import Cache
from camoseg.runtime.encodings import Encodings
from camoseg.runtime.frozen import Frozen
from camoseg.runtime.hardware import Hardware
from camoseg.threads import prefetch
from camoseg.training.loop import Batch, Loop, Schedule, seeded
from camoseg.training.targets import Example, Examples

Loss = Callable[[Tensor, Tensor, Tensor], Tensor]
"""Of logits, target and weight."""

_WEIGHT_DECAY = 0.05
_PRETRAINED_SCALE = 0.025  # the rate that suits new weights would wipe out pretrained ones


class Learner:
    def __init__(self, student: Student, hardware: Hardware, cache: Cache, seed: int) -> None:
        self.student, self._hardware, self._seed = student, hardware, seed
        self.size_hw = student.settings.size, student.settings.size
        self.encodings = Encodings(
            Frozen(student.frozen, hardware), student.frozen_identity(), cache
        )

    @property
    def module(self) -> nn.Module:
        return self._loop.module

    def view(self, image: ImageFile, *, flip: bool = False) -> View:
        return View(image, self.size_hw, flip=flip)

    def begin(self, checkpoint: Path) -> None:
        """Take up the trainable part in `checkpoint`, or a fresh one if there is none yet."""
        with seeded(self._seed):
            module = self.student.new_trainable().to(self._hardware.device)
        groups: dict[float, list[nn.Parameter]] = defaultdict(list)
        for name, weight in module.named_parameters():
            is_pretrained = name.startswith(self.student.pretrained_parts)
            groups[_PRETRAINED_SCALE if is_pretrained else 1].append(weight)
        optimiser = torch.optim.AdamW(
            [{"params": weights, "lr_scale": scale} for scale, weights in groups.items()],
            weight_decay=_WEIGHT_DECAY,
            foreach=True,
        )
        self._loop = Loop(module, optimiser, checkpoint, self._hardware, self._seed)

    def fit(
        self,
        round_number: int,
        examples: Sequence[Example],
        loss: Loss,
        schedule: Schedule,
        description: str,
    ) -> None:
        def step(batch: Batch) -> Tensor:
            target, weight = batch.pop("target"), batch.pop("weight")
            logits = self.module(**batch)["logits"]
            shrunk = (functional.adaptive_avg_pool2d(m, logits.shape[2:]) for m in (target, weight))
            return loss(logits, *shrunk)

        self._loop.run(
            round_number, Examples(examples, self.encodings), step, schedule, description
        )

    def logits(self, images: Sequence[ImageFile]) -> Iterator[Tensor]:
        """(1, 1, h, w) for each image."""
        for features in prefetch(lambda image: self.encodings[self.view(image)], images):
            yield logits_of(self.module, default_collate([features]), self._hardware)

    def step_seconds(self, image: ImageFile, batch_size: int) -> float:
        """Time a pass forward and back on a copy, for the estimate of a run's length."""
        module, device = copy.deepcopy(self.module).train(), self._hardware.device
        batch = default_collate([self.encodings[self.view(image)]] * batch_size)
        for _ in range(2):  # the first warms up
            start = time.perf_counter()
            with seeded(0), self._hardware.training_autocast():
                total = (
                    module(**{k: v.to(device) for k, v in batch.items()})["logits"].float().sum()
                )
            total.backward()
            total.item()
        return time.perf_counter() - start
