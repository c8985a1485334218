"""How long each of `auto`'s fits is."""

import math

from camoseg.recipes.auto.plan import Plan
from camoseg.recipes.auto.settings import RoundSettings
from camoseg.training.loop import Schedule, warm_cosine

FINAL_SHARE = 0.5  # of a round's steps and learning rate, for adding the held-out labels

_FINE_STEPS = 2  # times as many for the fine decoder, which sees only crops of each example


def schedule(examples: int, plan: Plan, settings: RoundSettings, share: float = 1) -> Schedule:
    longer = _FINE_STEPS if plan.is_fine else 1
    steps = longer * max(settings.epochs * examples / settings.batch_size, settings.min_steps)
    steps = math.ceil(share * min(steps, settings.max_steps))
    return settings.schedule(steps, warm_cosine(share * settings.learning_rate, steps))


def total_steps(plan: Plan, settings: RoundSettings) -> int:
    """The steps of the whole run, if every label turns out to be trusted."""
    masks = [sample for sample in plan.true if sample.kind == "mask"]
    true, weak = (sum(len(plan.parts[s]) for s in part) for part in (masks, plan.weak))
    weak += plan.boxed_parts(plan.weak)
    sizes = [true] * plan.has_masks + [true + weak] * (bool(weak) + len(plan.revised))
    sizes += [true + weak + len(asked) for asked in plan.asked]
    final = schedule(sizes[-1], plan, settings, FINAL_SHARE).steps if plan.returning else 0
    return sum(schedule(size, plan, settings).steps for size in sizes) + final
