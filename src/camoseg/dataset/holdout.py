"""Choose the folds of cross-validation, the images that it scores, and varied subsets."""

import hashlib
from collections import Counter
from collections.abc import Sequence, Set

from camoseg.labels.sample import Kind, Sample

FOLDS = 4
FEWEST_TO_SCORE = 5  # scenes with one kind of label
_FEWEST_IN_A_HALF = 2  # scenes with an object, in the first two folds and in the last two


def assign_folds(samples: Sequence[Sample], with_objects: Set[int]) -> dict[int, int]:
    """The fold of each group of near-duplicates. It follows from the content of the group's images.

    So a scene keeps its fold as labels are added. Only if that leaves half of the folds too few of
    the groups `with_objects` are those groups dealt out in turn.
    """
    keys: dict[int, bytes] = {}
    for sample in samples:
        key = hashlib.sha256(f"fold {sample.image.digest}".encode()).digest()
        keys[sample.group] = min(key, keys.get(sample.group, key))
    folds = {group: key[-1] % FOLDS for group, key in keys.items()}
    in_first_half = sum(folds[group] < FOLDS / 2 for group in with_objects)
    if min(in_first_half, len(with_objects) - in_first_half) < _FEWEST_IN_A_HALF:
        ordered = sorted(with_objects, key=keys.__getitem__)
        folds |= {group: (0, 2, 1, 3)[turn % FOLDS] for turn, group in enumerate(ordered)}
    return folds


def to_score(samples: Sequence[Sample], most: int) -> list[Sample]:
    """Up to `most` images for each kind of label that has enough scenes. Empty without objects."""
    chosen = [
        sample
        for kind in ("mask", "box", "click", "empty")
        if len(scenes(samples, kind)) >= FEWEST_TO_SCORE
        for sample in varied(_unbiased(samples, kind), most, 0)
    ]
    return chosen if any(sample.kind != "empty" for sample in chosen) else []


def scenes(samples: Sequence[Sample], kind: Kind) -> set[int]:
    """The groups that can be scored on this kind of label."""
    return {sample.group for sample in _unbiased(samples, kind)}


def _unbiased(samples: Sequence[Sample], kind: Kind) -> list[Sample]:
    """A model's output chose the images that a review declared empty, so they are left out."""
    return [s for s in samples if s.kind == kind and not (kind == "empty" and s.decision)]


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
