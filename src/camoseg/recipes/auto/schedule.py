"""How long each of `auto`'s fits is."""

import math
from dataclasses import replace

from camoseg.recipes.auto.plan import Plan
from camoseg.recipes.auto.settings import RoundSettings
from camoseg.training.loop import Schedule, warm_cosine

_FINE_STEPS = 2  # times as many for the fine decoder, which sees only crops of each example
_WHOLE_VIEW_SHARE = 0.25  # of a batch
# A fold's steps are a share of the shortest fit's, or of this share of the run's if that is more.
_RUN_SHARE = 0.2
_FOLD_FITS = (0.5, 1), (0.125, 0.5)  # shares of steps and learning rate, on two folds and on three


def schedule(examples: int, plan: Plan, settings: RoundSettings) -> Schedule:
    steps = math.ceil(settings.steps(examples, _FINE_STEPS if plan.is_fine else 1))
    return settings.schedule(steps, warm_cosine(settings.learning_rate, steps))


def fold_schedules(plan: Plan, settings: RoundSettings) -> list[Schedule]:
    """For cross-validation's fits on two folds, and for their continuation on three."""
    unit = max(schedule(0, plan, settings).steps, _RUN_SHARE * _student_steps(plan, settings))
    fits = [(math.ceil(share * unit), rate * settings.learning_rate) for share, rate in _FOLD_FITS]
    return [settings.schedule(steps, warm_cosine(rate, steps)) for steps, rate in fits]


def box_schedule(examples: int, plan: Plan, settings: RoundSettings, processes: int) -> Schedule:
    """`box_loss` needs whole views, so smaller batches keep a step as cheap as one on crops."""
    usual = schedule(examples, plan, settings)
    each = math.ceil(usual.batch_size * _WHOLE_VIEW_SHARE / processes)
    return replace(usual, batch_size=each * processes)


def total_steps(plan: Plan, settings: RoundSettings) -> int:
    """The steps of the whole run, if every label turns out to be trusted."""
    first, second = fold_schedules(plan, settings)
    folds = (2 + bool(plan.pool)) * first.steps + 4 * second.steps
    return _student_steps(plan, settings) + folds * bool(plan.scored)


def _student_steps(plan: Plan, settings: RoundSettings) -> int:
    masks = [sample for sample in plan.true if sample.kind == "mask"]
    true, weak = (sum(len(plan.parts[s]) for s in part) for part in (masks, plan.weak))
    weak += plan.boxed_parts(plan.weak)
    sizes = [true] * plan.has_masks + [true + weak - len(plan.revised_clicks)] * bool(weak)
    sizes += [true + weak] * len(plan.revised)
    sizes += [true + weak + len(asked) for asked in plan.asked]
    return sum(schedule(size, plan, settings).steps for size in sizes)
