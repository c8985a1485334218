"""Choose the images that are held out for scoring, and varied subsets of the others."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from camoseg.labels.sample import Sample

FEWEST_TO_HOLD_OUT = 20
_HELD_SHARE = 0.2
_FEWEST_GROUPS = 2  # a confidence interval needs two independent scenes
_MOST_HELD = 100  # the most boxed images to hold out, and likewise the most empty images


def hold_out(samples: Sequence[Sample], seed: int, limit: int | None = None) -> list[Sample]:
    """A fifth of the images with masks (or with boxes, if masks are few) and of the empty images.

    Near-duplicates stay together. The list is empty if labels or distinct scenes are too few.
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
    """Empty images on which to measure false alarms.

    Near-duplicates of training images with an object are not eligible. Nor are images that a
    review declared empty: a model's output chose them, so they are a biased sample.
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
    """Order by a hash of content, so that adding or removing images does not reorder the rest."""
    return sorted(
        samples, key=lambda s: hashlib.sha256(f"{seed} {s.image.digest}".encode()).digest()
    )


def varied(samples: Sequence[Sample], count: int, seed: int) -> list[Sample]:
    """At most `count` samples, spread over folders, with one from each burst before any second."""
    repeats, in_folder, rank = Counter[int](), Counter[object](), {}
    for sample in shuffled(samples, seed):
        repeat = repeats[sample.group]
        folder = sample.image.path.parent, repeat
        rank[sample] = repeat, in_folder[folder]
        repeats[sample.group] += 1
        in_folder[folder] += 1
    chosen = set(sorted(rank, key=rank.__getitem__)[:count])
    return [sample for sample in samples if sample in chosen]
