"""The two phases: their learning rates, and when and how fast the training set grows."""

import math

from camoseg.recipes.st_sam.settings import FilteringSettings, PhaseSettings, StSamSettings
from camoseg.training.loop import Schedule, steps_per_epoch


def learning_rate(epoch: int, fit: PhaseSettings) -> float:
    """A linear warm-up, then one cosine decay from the peak rate in each of the two phases."""
    if epoch < fit.warm_epochs:
        height = epoch / fit.warm_epochs
    else:
        is_first = epoch < fit.first_epochs
        start = fit.warm_epochs if is_first else fit.first_epochs
        stop = fit.first_epochs if is_first else fit.epochs
        height = (1 + math.cos(math.pi * (epoch - start) / (stop - start))) / 2
    return fit.lowest_rate + (fit.learning_rate - fit.lowest_rate) * height


def rounds(fit: PhaseSettings) -> list[range]:
    """The epochs of each round: the first phase, then one round after each expansion."""
    starts = range(fit.first_epochs, fit.epochs, fit.expand_every)
    later = [range(start, min(start + fit.expand_every, fit.epochs)) for start in starts]
    return [range(fit.first_epochs), *later]


def schedule(epochs: range, examples: int, fit: PhaseSettings) -> Schedule:
    each = steps_per_epoch(examples, fit.batch_size)
    return fit.schedule(len(epochs) * each, lambda step: learning_rate(epochs[step // each], fit))


def quota(training: int, pool: int, filtering: FilteringSettings) -> int:
    """How many images an expansion may admit. `pool` counts the unlabelled images at the start."""
    if not filtering.enabled or filtering.growth == "one-shot":
        return pool
    return training if filtering.growth == "growing" else math.ceil(filtering.ratio * pool)


def foreseen_sizes(labelled: int, pool: int, settings: StSamSettings) -> list[int]:
    """The size of the training set in each round, if every prediction passes the filter."""
    sizes = [labelled]
    for _ in rounds(settings.fit)[1:]:
        sizes.append(min(sizes[-1] + quota(sizes[-1], pool, settings.filtering), labelled + pool))
    return sizes


def foreseen_steps(labelled: int, pool: int, settings: StSamSettings) -> int:
    """The steps of both phases, if every prediction passes the filter."""
    pairs = zip(rounds(settings.fit), foreseen_sizes(labelled, pool, settings), strict=True)
    return sum(schedule(epochs, size, settings.fit).steps for epochs, size in pairs)
