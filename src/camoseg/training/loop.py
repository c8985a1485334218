"""The training loop. It knows nothing of masks, caches or what a round is for."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import default_collate

from camoseg import distributed
from camoseg.errors import CamosegError
from camoseg.progress import track
from camoseg.runtime.hardware import Hardware
from camoseg.runtime.randomness import seeded
from camoseg.threads import WORKERS, prefetch
from camoseg.training import checkpoint
from camoseg.training.parallel import DataParallel

Batch = dict[str, Tensor]
Step = Callable[[Batch, int], Tensor]
"""The loss of a batch, given also the number of the step in its round."""
Log = Callable[[str, float, int], None]
"""Takes the name of a series, a value and its step."""

CHECKPOINT_SECONDS = 20.0
_MOST_BAD_STEPS = 5
_WORK_PER_SAVING = 50  # a large model is saved less often, so that saving stays a small cost


class Data(Protocol):
    def __len__(self) -> int: ...

    def item(self, index: int, random: np.random.Generator) -> Batch:
        """One example. It may be called from any thread, and draws only on `random`."""


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch_size: int
    learning_rate: Callable[[int], float]  # at each step
    largest_gradient: float = 0  # the gradient's norm is clipped to this; 0 means no clipping


def steps_per_epoch(examples: int, batch_size: int) -> int:
    """An epoch drops its last, partial batch. A set smaller than a batch repeats to fill it."""
    return max(examples // batch_size, 1)


def warm_cosine(peak: float, steps: int, warm_share: float = 0.1) -> Callable[[int], float]:
    """Rise over the first share of the steps, then fall along a cosine."""
    warm = max(int(steps * warm_share), 1)
    return lambda step: peak * min((step + 1) / warm, (1 + math.cos(math.pi * step / steps)) / 2)


class Loop:
    """Trains a module in numbered rounds, with the optimiser's state carried across them.

    All randomness derives from the seed, the round and the place in it. So a checkpoint needs no
    random state, and a resumed run ends exactly as an unbroken one. A parameter group's
    `lr_scale`, if it has one, multiplies the schedule's rate. Several processes divide each batch.
    """

    def __init__(
        self,
        module: nn.Module,
        optimiser: torch.optim.Optimizer,
        file: Path,
        hardware: Hardware,
        seed: int,
        log: Log | None = None,
    ) -> None:
        self.module, self._optimiser = module, optimiser
        self._file, self._hardware, self._seed, self._log = file, hardware, seed, log
        self._position = checkpoint.restore(file, module, optimiser)
        self._save_at = time.monotonic() + CHECKPOINT_SECONDS

    def run(
        self, round_number: int, data: Data, step: Step, schedule: Schedule, description: str
    ) -> None:
        """Do whatever is left of a round. Rounds must come in ascending order."""
        if self._position >= (round_number, schedule.steps):
            return
        if schedule.batch_size % distributed.size():
            raise CamosegError(
                f"{distributed.size()} processes cannot divide batches of {schedule.batch_size}. "
                f"Set fit.batch_size to a multiple of {distributed.size()}."
            )
        first = self._position[1] if self._position[0] == round_number else 0
        numbers = range(first, schedule.steps)
        load = partial(self._batch, data, round_number, schedule.batch_size)
        batches = prefetch(load, numbers, 2 if self._hardware.device.type == "cpu" else WORKERS)
        self.module.train()
        device = self._hardware.device
        parallel = DataParallel(self.module, device)
        bad_steps = 0
        for batch, number in zip(
            track(batches, description, schedule.steps, first), numbers, strict=True
        ):
            with seeded(self._seed, round_number, number, distributed.rank(), device=device):
                loss = self._update(parallel, step, batch, schedule, number)
            bad_steps = 0 if math.isfinite(loss) else bad_steps + 1
            if self._log:
                self._log(f"loss/{description}", loss, number)
            if bad_steps >= min(_MOST_BAD_STEPS, max(schedule.steps, 2)):
                raise CamosegError(
                    f"The loss was not a number {bad_steps} times running, so training stopped "
                    "at its last good state. Try a lower learning rate or precision=float32."
                )
            self._position = round_number, number + 1
            is_due = not bad_steps and time.monotonic() > self._save_at
            if (is_due or number + 1 == schedule.steps) and not distributed.rank():
                self._save()
        parallel.synchronise_buffers()

    def _save(self) -> None:
        start = time.monotonic()
        checkpoint.save(self._file, self.module, self._optimiser, self._position)
        pause = max(CHECKPOINT_SECONDS, (time.monotonic() - start) * _WORK_PER_SAVING)
        self._save_at = time.monotonic() + min(pause, 15 * CHECKPOINT_SECONDS)

    def _batch(self, data: Data, round_number: int, size: int, number: int) -> Batch:
        epoch, within = divmod(number, steps_per_epoch(len(data), size))
        key = self._seed, round_number, epoch
        order = np.random.default_rng(key).permutation(max(len(data), size))
        chosen = distributed.share(order[within * size : (within + 1) * size].tolist())
        items = [data.item(i % len(data), np.random.default_rng((*key, i + 1))) for i in chosen]
        return {name: self._hardware.pinned(v) for name, v in default_collate(items).items()}

    def _update(
        self, parallel: DataParallel, step: Step, batch: Batch, schedule: Schedule, number: int
    ) -> float:
        """Take one step and return its loss. If anything is not finite, skip it and return NaN."""
        statistics = [buffer.clone() for buffer in self.module.buffers()]
        batch = {name: self._hardware.move(value) for name, value in batch.items()}

        def compute_loss() -> Tensor:
            with self._hardware.training_autocast():
                return step(batch, number)

        self._optimiser.zero_grad()
        loss, weights = parallel.backward(compute_loss), list(self.module.parameters())
        gradients = [weight.grad for weight in weights if weight.grad is not None]
        norm = nn.utils.get_total_norm(gradients)
        value = torch.where(norm.isfinite(), loss, math.nan).item()  # a step's only wait for a GPU
        if not math.isfinite(value):
            for buffer, before in zip(self.module.buffers(), statistics, strict=True):
                buffer.copy_(before)
            return math.nan
        if schedule.largest_gradient:
            nn.utils.clip_grads_with_norm_(weights, schedule.largest_gradient, norm)
        for group in self._optimiser.param_groups:
            group["lr"] = schedule.learning_rate(number) * group.get("lr_scale", 1)
        self._optimiser.step()
        return value
