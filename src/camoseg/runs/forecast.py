"""Say at the start what a run will take, and refuse if the disk is short."""

import shutil
import time
from collections.abc import Sequence
from typing import Any

import torch

from camoseg import distributed
from camoseg.errors import CamosegError
from camoseg.imaging.views import View
from camoseg.progress import duration, say
from camoseg.runs.recipe import Job
from camoseg.runtime import hub
from camoseg.runtime.cache import gigabytes
from camoseg.runtime.encodings import Cost
from camoseg.storage.paths import folder_bytes
from camoseg.teacher.teacher import Teacher
from camoseg.training.learner import Learner

# Rough figures for the work that is not timed beforehand.
_LOADING_SECONDS = 0.008  # for each example in a step
_UPDATE_FACTOR = 1.1  # a whole step's time, over the time of the forward and backward passes
_FORWARD_SHARE = 0.3  # of a step
_SECONDS_PER_LABEL = 0.06
_WEIGHT_COPIES = 11  # roughly: the model, and checkpoints with their optimiser's state
_BYTES_PER_LABEL = 50_000
_PASSES_PER_STEP = 3  # the backward pass has twice the forward pass's arithmetic
_SHARE_OF_PEAK = 0.6  # a network's speed, over that of one large matrix product
_TRIAL_SIDE = 1024


def warn_of_paper_preset(job: Job[Any], steps: int, forward_flops: float) -> None:
    """On a CPU, say how slow a paper's own network is before its gigabytes are downloaded."""
    if job.hardware.device.type != "cpu":
        return
    square, times = torch.ones(_TRIAL_SIDE, _TRIAL_SIDE), []
    for _ in range(3):
        start = time.perf_counter()
        torch.mm(square, square)
        times.append(time.perf_counter() - start)
    speed = _SHARE_OF_PEAK * 2 * _TRIAL_SIDE**3 / min(times) * job.hardware.processes
    flops = steps * job.settings.fit.batch_size * _PASSES_PER_STEP * forward_flops
    say(
        f"The paper preset is meant for a GPU. On this CPU, training its network would take about "
        f"{duration(flops / speed)}, and its teacher more. --preset cached and --preset small are "
        "made for a CPU."
    )


@distributed.on_leader
def announce(
    job: Job[Any],
    learner: Learner,
    views: Sequence[View],
    teacher: Teacher | None,
    teacher_views: Sequence[View],
    *,
    steps: int,
    labels: int,
    other: Cost | None = None,
) -> None:
    """`labels` is how many times an image is labelled, by the student or the teacher."""
    cost = learner.encodings.price(views) + (other or Cost())
    cost += teacher.encodings.price(teacher_views) if teacher else Cost()
    job.cache.make_room(round(cost.cache_bytes))

    size, passes = job.settings.fit.batch_size, learner.step_seconds(views[0])
    seconds = cost.seconds + steps * (passes * _UPDATE_FACTOR + size * _LOADING_SECONDS)
    seconds += labels * (passes * _FORWARD_SHARE / size + _SECONDS_PER_LABEL)

    frozen, out = learner.student.frozen_folder, job.folder.path
    weight_bytes = sum(weight.nbytes for weight in learner.module.parameters())
    run_bytes = labels * _BYTES_PER_LABEL + _WEIGHT_COPIES * weight_bytes
    if frozen:  # its float32 weights are saved in 8 bits
        run_bytes += sum(file.stat().st_size for file in hub.model_files(frozen)) // 4
    run_bytes -= folder_bytes(out)
    run_bytes, free = max(run_bytes, 0), float(shutil.disk_usage(out).free)
    free -= cost.cache_bytes * (out.stat().st_dev == job.cache.root.stat().st_dev)
    if run_bytes > free:
        raise CamosegError(
            f"The run needs {gigabytes(run_bytes)}, and {out} has room for "
            f"{gigabytes(max(free, 0))}. Free some space, or choose an --out on another disk."
        )
    say(
        f"Expect about {duration(seconds / job.hardware.processes)} on {job.hardware}. Disk: "
        f"{gigabytes(cost.cache_bytes)} more in {job.cache.root}, "
        f"and {gigabytes(run_bytes)} in {out}."
    )
