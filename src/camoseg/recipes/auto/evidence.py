"""What `auto` adds to a run's evidence: its held-out labels, and which model it saved."""

from collections.abc import Sequence
from dataclasses import replace

from camoseg.dataset.holdout import FEWEST_TO_HOLD_OUT
from camoseg.evaluation.evidence import Evidence, Measures, mean_curves
from camoseg.labels.sample import Sample
from camoseg.recipes.auto.plan import Plan
from camoseg.runs.summary import (
    ALL_LABELS,
    MASKS_ALONE,
    SELF_TRAINED,
    census,
    plain_evidence,
    scored_on,
)


def title(plan: Plan) -> str:
    return SELF_TRAINED if plan.pool else ALL_LABELS


def evidence(
    plan: Plan,
    measures: dict[str, Measures],
    final: Sequence[Sample],
    rounds: dict[str, Measures],
    *,
    fell_back: bool,
) -> Evidence:
    plain = plain_evidence(plan.scored, measures, final, rounds)
    basis, shipped = plain.basis, plain.shipped
    if not plan.scored:
        basis = (
            f"No scores: holding some out takes {FEWEST_TO_HOLD_OUT} masks or boxed images, of "
            "distinct scenes. Look at predictions before you trust them."
        )
    elif plan.returning:
        basis = scored_on(plan.scored, "held out of training")
        shipped = (
            f"The saved model was then fitted on all labels, held-out ones too: {census(final)}."
        )
    if fell_back:
        plain = replace(plain, curves=mean_curves(measures[MASKS_ALONE]))
        shipped = (
            f"The {title(plan)} model was clearly worse, so the saved model was fitted on all the "
            f"masks alone: {census(final)}."
        )
    return replace(plain, basis=basis, shipped=shipped, fell_back=fell_back)
