"""Say at the start what a run will take, and refuse if the disk is short."""

import shutil
from collections.abc import Sequence

from camoseg.data.views import View
from camoseg.errors import CamosegError
from camoseg.labelling.weak import teacher_views
from camoseg.progress import duration, say
from camoseg.recipes.auto.plan import FINAL_SHARE, Plan, schedule
from camoseg.recipes.auto.settings import AutoSettings
from camoseg.runtime import hub
from camoseg.runtime.cache import gigabytes
from camoseg.runtime.encodings import Cost
from camoseg.teacher.teacher import Teacher
from camoseg.training.learner import Learner
from camoseg.training.recipe import Job

# Rough figures for the work that is not timed beforehand.
_LOADING_FACTOR = 1.5  # a training step with its loading and update, over its bare passes
_SECONDS_PER_LABEL = 0.06
_BYTES_PER_LABEL = 50_000


def announce(
    job: Job[AutoSettings],
    plan: Plan,
    views: Sequence[View],
    learner: Learner,
    teacher: Teacher | None,
) -> None:
    fit, asked = job.settings.fit, [len(samples) for samples in plan.asked]
    cost = learner.encodings.price(views)
    if teacher:
        shown = [teacher.view(sample.image) for samples in plan.asked for sample in samples]
        cost += teacher.encodings.price(teacher_views(plan.labelled, teacher) + shown)
    job.cache.make_room(round(cost.cache_bytes))

    given = len(plan.true) + len(plan.weak)
    sizes = (
        [len(plan.true)] * plan.has_masks + [given] * bool(plan.weak) + [given + n for n in asked]
    )
    steps = sum(schedule(size, fit).steps for size in sizes)
    steps += schedule(sizes[-1], fit, FINAL_SHARE).steps * bool(plan.returning)
    labels = len(plan.labelled) + len(plan.pool) + sum(asked)
    step_seconds = learner.step_seconds(views[0].image, fit.batch_size) * _LOADING_FACTOR
    cost += Cost(steps * step_seconds + labels * _SECONDS_PER_LABEL)

    frozen, out = learner.student.frozen_folder, job.folder.model.parent
    run_bytes = labels * _BYTES_PER_LABEL + 4 * sum(p.nbytes for p in learner.module.parameters())
    run_bytes += sum(file.stat().st_size for file in hub.model_files(frozen)) if frozen else 0
    free: float = shutil.disk_usage(out).free
    free -= cost.cache_bytes * (out.stat().st_dev == job.cache.root.stat().st_dev)
    if run_bytes > free:
        raise CamosegError(
            f"The run needs {gigabytes(run_bytes)}, and {out} has room for "
            f"{gigabytes(max(free, 0))}. Free some space, or choose an --out on another disk."
        )
    say(
        f"Expect about {duration(cost.seconds)} on {job.hardware}. Disk: "
        f"{gigabytes(cost.cache_bytes)} more in {job.cache.root}, "
        f"and {gigabytes(run_bytes)} in {out}."
    )
