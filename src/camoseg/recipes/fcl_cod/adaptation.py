"""Stage 1: adapt SAM from boxes alone, with an anchor, a teacher and a student."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from camoseg.imaging.geometry import BoxXYXY
from camoseg.imaging.views import View
from camoseg.labelling.weak import prompts_by_view
from camoseg.labels.sample import Sample
from camoseg.recipes.fcl_cod.losses import adaptation_loss
from camoseg.recipes.fcl_cod.settings import FclCodSettings
from camoseg.runtime.encodings import Cost
from camoseg.runtime.hardware import Hardware
from camoseg.runtime.randomness import seeded
from camoseg.teacher.adapters import Adapter
from camoseg.teacher.learning import LearningSam
from camoseg.training.augmentation import strong_view
from camoseg.training.loop import Batch, Log, Loop, Schedule

_MOST_BOXES = 16  # per step, to bound memory; a picture with more gives a random subset
_PASSES_PER_STEP = 5  # the anchor forward, and two branches forward and back


@dataclass(frozen=True)
class BoxedViews:
    """Gives a picture's `weak` and `strong` views, (3, H, W) uint8, and (N, 4) `boxes_xyxy`."""

    views: Sequence[tuple[View, Sequence[BoxXYXY]]]

    def __len__(self) -> int:
        return len(self.views)

    def item(self, index: int, random: np.random.Generator) -> Batch:
        view, boxes = self.views[index]
        weak = torch.from_numpy(view.pixels()).permute(2, 0, 1)
        corners = view.place(random.permutation(np.array(boxes))[:_MOST_BOXES]).reshape(-1, 2, 2)
        for axis, side in enumerate(view.size_hw[::-1]):
            if random.random() < 0.5:
                weak = weak.flip(2 - axis)
                corners[..., axis] = side - corners[:, ::-1, axis]
        boxes_xyxy = torch.tensor(corners.reshape(-1, 4), dtype=torch.float32)
        return {"weak": weak, "strong": strong_view(weak, random), "boxes_xyxy": boxes_xyxy}


class Adaptation:
    def __init__(
        self, samples: Sequence[Sample], settings: FclCodSettings, hardware: Hardware
    ) -> None:
        self.settings, self.hardware, stage = settings, hardware, settings.adaptation
        with seeded(settings.seed):
            self.sam = LearningSam(
                settings.teacher, settings.fora, hardware, recompute=stage.gradient_checkpointing
            )
        self.data = BoxedViews(
            [
                (view, boxes)
                for sample in samples
                for view, prompts in prompts_by_view(
                    sample, self.sam.encoder, zoom=settings.teacher.zoom
                ).items()
                if (boxes := [prompt.box_xyxy for prompt in prompts if prompt.box_xyxy])
            ]
        )
        self.steps = len(self.data) if stage.steps is None else stage.steps

    def loss(self, batch: Batch, _: int = 0) -> Tensor:
        """The teacher and the student are the same weights, so they go through as one batch."""
        weak, boxes_xyxy = batch["weak"], batch["boxes_xyxy"][0]
        with self.sam.original():
            (anchor,) = self.sam.predict(weak, boxes_xyxy)
        teacher, student = self.sam.predict(torch.cat([weak, batch["strong"]]), boxes_xyxy)
        with torch.autocast(weak.device.type, enabled=False):
            settings = self.settings
            return adaptation_loss(student, teacher, anchor, settings.adaptation, settings.contrast)

    def run(self, checkpoint: Path, log: Log | None = None) -> Adapter:
        stage, module = self.settings.adaptation, self.sam.adapters
        optimiser = torch.optim.Adam(
            module.parameters(), weight_decay=stage.weight_decay, fused=True
        )
        batch_size = self.hardware.processes  # each process takes one picture a step

        def rate(step: int) -> float:
            return stage.learning_rate * min((step + 1) * batch_size / stage.warm_steps, 1)

        schedule = Schedule(math.ceil(self.steps / batch_size), batch_size, rate)
        loop = Loop(module, optimiser, checkpoint, self.hardware, self.settings.seed, log)
        loop.run(0, self.data, self.loss, schedule, "Adapting the teacher")
        return self.sam.adapter()

    def price(self) -> Cost:
        """The cost of this stage and of encoding with the adapted teacher, from one timed pass."""
        pixels = self.data.item(0, np.random.default_rng(0))["weak"][None].to(self.hardware.device)
        start = time.perf_counter()
        with self.sam.original(), self.hardware.training_autocast():
            stored = sum(maps.half().cpu().nbytes for maps in self.sam.encoder(pixels).values())
        one_pass = Cost(time.perf_counter() - start, stored)
        passes = _PASSES_PER_STEP + 2 * self.settings.adaptation.gradient_checkpointing
        return one_pass * len(self.data) + Cost(one_pass.seconds * passes * self.steps)
