"""`auto`'s evidence: scores from cross-validation, or from the user's own validation set."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from camoseg.dataset.holdout import FEWEST_TO_SCORE, scenes, shuffled
from camoseg.evaluation.evidence import (
    Evidence,
    Measures,
    Shortfall,
    for_the_saved_model,
    summarise,
)
from camoseg.inference.presence import Calibration
from camoseg.labels.sample import Kind, Sample
from camoseg.recipes.auto.cross_validation import HeldOut
from camoseg.recipes.auto.plan import Plan
from camoseg.runs.summary import (
    ALL_LABELS,
    MASKS_ALONE,
    SELF_TRAINED,
    census,
    plain_evidence,
    scored_on,
)
from camoseg.training.presence import calibrate

CROSS_VALIDATED = "cross-validated"

_NEEDS: dict[str, Kind] = {"iou": "mask", "false_alarm_rate": "empty"}


def title(plan: Plan) -> str:
    return SELF_TRAINED if plan.pool else ALL_LABELS


def compared(plan: Plan, rounds: dict[str, Measures]) -> dict[str, Measures]:
    """The validation scores of the model from the masks alone, and of the last model."""
    measures = {MASKS_ALONE: rounds[MASKS_ALONE]} if plan.has_masks else {}
    return measures | ({title(plan): [*rounds.values()][-1]} if plan.weak or plan.pool else {})


def calibration(held_out: HeldOut) -> Calibration:
    """From one image of each scene. Background stands in if empty images are too few."""

    def peaks(name: str, *, are_empty: bool) -> list[float]:
        fitting = [s for s in held_out.scores if (s.kind == "empty") == are_empty]
        each = {s.group: held_out.scores[s].get(name) for s in shuffled(fitting, 0)}
        return [peak for peak in each.values() if peak is not None]

    empties = peaks("peak", are_empty=True)
    blanks = empties or peaks("background_peak", are_empty=False)
    return calibrate(peaks("peak", are_empty=False), blanks, are_crops=not empties)


def evidence(
    plan: Plan,
    rounds: dict[str, Measures],
    held_out: HeldOut,
    final: Sequence[Sample],
    *,
    fell_back: bool,
) -> Evidence:
    measures, curve = compared(plan, rounds), held_out.learning_curve
    found = plain_evidence(plan.validation, measures, final, rounds)
    if plan.validation and fell_back:
        found = found.with_details(measures[MASKS_ALONE])
    elif not plan.validation and held_out.scores:
        expected = for_the_saved_model(summarise(held_out.measures), curve, is_fine=plan.is_fine)
        found = replace(
            found,
            method="cross-validation",
            basis=scored_on(plan.scored, "by cross-validation"),
            scored=dict(Counter[str](sample.kind for sample in plan.scored)),
            scores={CROSS_VALIDATED: expected},
        ).with_details(held_out.measures)
    elif not plan.validation:
        basis = (
            f"No scores: cross-validation takes {FEWEST_TO_SCORE} masks or boxed images, of "
            "distinct scenes. Look at predictions before you trust them."
        )
        found = replace(found, basis=basis)
    if fell_back:
        shipped = (
            f"The {title(plan)} model was clearly worse, so the saved model was fitted again, on "
            f"{census(final)} alone."
        )
        found = replace(found, shipped=shipped, fell_back=True)
    return replace(
        found,
        missing=_missing(plan, found),
        learning_curve=curve,
        presence=calibration(held_out).held_out,
    )


def _missing(plan: Plan, found: Evidence) -> dict[str, Shortfall]:
    samples, needed = (plan.validation, 1) if plan.validation else (plan.labelled, FEWEST_TO_SCORE)
    return {
        name: Shortfall(kind, len(scenes(samples, kind)), needed)
        for name, kind in _NEEDS.items()
        if name not in found.expected
    }
