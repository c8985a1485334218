"""Seeded randomness that leaves the host program's generators as they were."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def seeded(*keys: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed the generators of the CPU and of `device` from `keys`, and restore them afterwards.

    `torch.manual_seed` is no substitute, because it also seeds every other GPU.
    """
    seed = int(np.random.SeedSequence(keys).generate_state(1)[0])
    gpus = [device] if device and device.type != "cpu" else []
    with torch.random.fork_rng(gpus, device_type=gpus[0].type if gpus else "cuda"):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            state = torch.Generator(gpu).manual_seed(seed).get_state()
            torch.get_device_module(gpu).set_rng_state(state, gpu)
        yield
