"""Put a run's scores, and what its model learned from, into words."""

from collections import Counter
from collections.abc import Mapping, Sequence

from camoseg.errors import CamosegError
from camoseg.evaluation.evidence import Evidence, Measures, iou_gain, summarise
from camoseg.labels.sample import Sample
from camoseg.progress import counted, say

MASKS_ALONE, SELF_TRAINED, ALL_LABELS = "masks alone", "self-trained", "all labels"

_NOUNS = {
    "mask": "mask",
    "empty": "empty image",
    "box": "boxed image",
    "click": "clicked image",
    "model": "model-drawn mask",
    "unlabelled": "pseudo-label",
}


def plain_evidence(
    scored: Sequence[Sample],
    measures: Mapping[str, Measures],
    final: Sequence[Sample],
    rounds: Mapping[str, Measures],
) -> Evidence:
    """For a run that held nothing out, and saved its last model."""
    basis = (
        scored_on(scored, "in your validation set")
        if scored
        else "No scores: this recipe holds no labels out. To have some, give --val-images."
    )
    scores, by_round = (
        {title: summarise(its) for title, its in models.items() if its}
        for models in (measures, rounds)
    )
    shipped = f"The saved model learned from {census(final)}."
    return Evidence(
        basis,
        scores,
        shipped,
        by_round,
        gain=iou_gain(measures),
        method="validation" if scored else "none",
        scored=dict(Counter[str](sample.kind for sample in scored)),
    ).with_details([*measures.values()][-1])


def scored_on(samples: Sequence[Sample], origin: str) -> str:
    return f"Scores on {census(samples)} {origin}, with 95% intervals:"


def census(samples: Sequence[Sample]) -> str:
    counts = Counter[str](sample.kind for sample in samples)
    return ", ".join(counted(counts[kind], noun) for kind, noun in _NOUNS.items() if counts[kind])


def say_one_class(recipe: str, class_names: Sequence[str]) -> None:
    """For a paper's recipe, which cannot tell classes apart."""
    if len(class_names) > 1:
        say(
            f"The labels have {len(class_names)} classes, and {recipe} learns them as one, as in "
            "its paper. To tell them apart, use the auto recipe."
        )


def nothing_to_learn() -> CamosegError:
    return CamosegError(
        "No object was found in any box or at any click. Check that the labels belong to these "
        "images, or draw a few masks."
    )
