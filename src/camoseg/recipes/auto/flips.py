"""Which mirror images of the labelled images are encoded too.

Cached features can be flipped as a grid, but they carry their place in the picture, so they differ
from the features of a flipped picture. With few labels, the real flips repay their encoding.
"""

from camoseg.labels.sample import Sample
from camoseg.recipes.auto.plan import Plan

# Images or tiles with one kind of label. With more, further flips add too little.
_MOST_MIRRORED, _MOST_UPSIDE_DOWN = 200, 50


def flip_counts(plan: Plan) -> dict[Sample, int]:
    """How many views each true label has: 2 with its mirror image, and 4 with both upside down.

    The fine decoder's objects have no right way up, and that decoder learns from empty images too.
    """
    counts: dict[Sample, int] = {}
    for kind in ("mask", "empty") if plan.is_fine else ("mask",):
        samples = [sample for sample in plan.true if sample.kind == kind]
        views = sum(len(plan.parts[sample]) for sample in samples)
        is_upside_down = plan.is_fine and views <= _MOST_UPSIDE_DOWN
        counts |= dict.fromkeys(samples, 4 if is_upside_down else 1 + (views <= _MOST_MIRRORED))
    return counts
