"""Which images give evidence, and which unlabelled ones are learned from."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from camoseg.labels.sample import Sample

FEWEST_TO_HOLD_OUT = 20
_HELD_SHARE = 0.2
_FEWEST_GROUPS = 2  # for an interval
_MOST_HELD = 100  # of boxed images, and of empty ones


def hold_out(samples: Sequence[Sample], seed: int, limit: int | None = None) -> list[Sample]:
    """A fifth of the masks, or failing enough of them, of the boxes; and of the empty images.

    Near-duplicates go together. None where there are too few labels, or too few distinct scenes.
    """
    for kind, most in (("mask", len(samples)), ("box", _MOST_HELD)):
        candidates = [sample for sample in samples if sample.kind == kind]
        if len(candidates) >= FEWEST_TO_HOLD_OUT:
            wanted = min(round(_HELD_SHARE * len(candidates)), most, limit or most)
            if held := _whole_groups(candidates, wanted, seed):
                return held + _held_empties(samples, held, limit or _MOST_HELD, seed)
    return []


def _held_empties(
    samples: Sequence[Sample], held: Sequence[Sample], most: int, seed: int
) -> list[Sample]:
    """For the rate of false alarms. They take no further image with an object out of training.

    Those from a review were picked by what a model made of them, so they are no fair sample.
    """
    taken = {s.group for s in samples if s.kind != "empty"} - {s.group for s in held}
    free = [s for s in samples if s.kind == "empty" and s.group not in taken and not s.decision]
    if len(free) < FEWEST_TO_HOLD_OUT:
        return []
    return _whole_groups(free, min(round(_HELD_SHARE * len(free)), most), seed)


def _whole_groups(candidates: Sequence[Sample], wanted: int, seed: int) -> list[Sample]:
    groups: dict[int, list[Sample]] = defaultdict(list)
    for sample in candidates:
        groups[sample.group].append(sample)
    chosen: list[list[Sample]] = []
    count = 0
    for group in np.random.default_rng(seed).permutation(list(groups)):
        size = len(groups[group])
        if (count < wanted or len(chosen) < _FEWEST_GROUPS) and count + size <= 2 * wanted:
            chosen.append(groups[group])
            count += size
    return [sample for group in chosen for sample in group] if len(chosen) >= _FEWEST_GROUPS else []


def shuffled(samples: Sequence[Sample], seed: int) -> list[Sample]:
    """By content, so that labelling a few images leaves the others' order, and cache, in place."""
    return sorted(
        samples, key=lambda s: hashlib.sha256(f"{seed} {s.image.digest}".encode()).digest()
    )


def varied(samples: Sequence[Sample], count: int, seed: int) -> list[Sample]:
    """At most `count`: one of each burst before a second of any, and evenly across folders."""
    repeats, in_folder, rank = Counter[int](), Counter[object](), {}
    for sample in shuffled(samples, seed):
        repeat = repeats[sample.group]
        folder = sample.image.path.parent, repeat
        rank[sample] = repeat, in_folder[folder]
        repeats[sample.group] += 1
        in_folder[folder] += 1
    chosen = set(sorted(rank, key=rank.__getitem__)[:count])
    return [sample for sample in samples if sample in chosen]
