"""Keep rare examples and rare classes from being drowned by common ones."""

from collections.abc import Sequence

import numpy as np

from camoseg.training.examples import Example
from camoseg.training.targets import Target

_OBJECT_SHARE = 0.7  # the least share of examples with an object among all examples


def balanced_mix(
    objects: Sequence[Example], blanks: list[Example], classes: int
) -> tuple[list[Example], list[float]]:
    """The examples to learn from, and a loss weight for each class."""
    examples, weights = balance_classes(objects, classes)
    return repeated(examples, _OBJECT_SHARE, blanks), weights


def repeated(few: list[Example], share: float, others: list[Example]) -> list[Example]:
    """Both lists, with the first repeated until it is about `share` of the whole."""
    repeats = round(len(others) * share / (1 - share) / max(len(few), 1))
    return few * max(repeats, 1) + others


def balance_classes(examples: Sequence[Example], classes: int) -> tuple[list[Example], list[float]]:
    """The examples, with those of rare classes repeated, and a loss weight for each class.

    Repeats close the square root of a class's shortfall, and the weights close the rest.
    """
    if classes == 1:
        return list(examples), [1]
    held = {path: _classes_in(Target.load(path), classes) for path in {e.target for e in examples}}
    has_class = np.array([held[example.target] for example in examples])
    counts = has_class.sum(axis=0).clip(1)
    repeats = (has_class * np.sqrt(counts.max() / counts)).max(axis=1).round().clip(1).astype(int)
    totals = repeats @ has_class
    weights = totals.sum() / max(np.count_nonzero(totals), 1) / totals.clip(1)
    balanced = [e for e, times in zip(examples, repeats, strict=True) for _ in range(times)]
    return balanced, weights.tolist()


def _classes_in(target: Target, classes: int) -> list[bool]:
    assert target.class_ids is not None
    return [bool(n) for n in np.bincount(target.class_ids.ravel(), minlength=classes + 1)[1:]]
