"""Put a run's scores, and what its model learned from, into words."""

from collections import Counter
from collections.abc import Sequence

from camoseg.data.sample import Sample
from camoseg.errors import CamosegError
from camoseg.evaluation.evidence import Evidence, Measures, summarise
from camoseg.progress import counted
from camoseg.recipes.auto.plan import Plan
from camoseg.training.holdout import FEWEST_TO_HOLD_OUT

MASKS_ALONE = "masks alone"

_NOUNS = {
    "mask": "mask",
    "empty": "empty image",
    "box": "boxed image",
    "click": "clicked image",
    "model": "model-drawn mask",
    "unlabelled": "pseudo-label",
}


def title(plan: Plan) -> str:
    return "self-trained" if plan.pool else "all labels"


def evidence(
    plan: Plan, measures: dict[str, Measures], final: Sequence[Sample], *, fell_back: bool
) -> Evidence:
    if plan.scored:
        origin = "held out of training" if plan.returning else "in your validation set"
        basis = f"Scores on {_census(plan.scored)} {origin}, with 95% intervals:"
    else:
        basis = (
            f"No scores: holding some out takes {FEWEST_TO_HOLD_OUT} masks or boxed images, of "
            "distinct scenes. Look at predictions before you trust them."
        )
    shipped = f"The saved model learned from {_census(final)}."
    if plan.returning:
        shipped = (
            f"The saved model was then fitted on all labels, held-out ones too: {_census(final)}."
        )
    if fell_back:
        shipped = (
            f"The {title(plan)} model was clearly worse, so the saved model was fitted on all the "
            f"masks alone: {_census(final)}."
        )
    return Evidence(
        basis, {model: summarise(its) for model, its in measures.items() if its}, shipped
    )


def nothing_to_learn() -> CamosegError:
    return CamosegError(
        "The teacher found no object in any box or at any click. Check that the labels belong to "
        "these images, or draw a few masks."
    )


def _census(samples: Sequence[Sample]) -> str:
    counts = Counter[str](sample.kind for sample in samples)
    return ", ".join(counted(counts[kind], noun) for kind, noun in _NOUNS.items() if counts[kind])
