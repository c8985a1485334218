"""How good the proposals now are, and which images get none."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean

from camoseg.annotation.store import Record

UNAIDED_EVERY = 10  # images

_RECENT = 10
_LEAST_GAIN = 0.02  # in IoU, from one group of recent images to the next
_NEARLY_PERFECT = 0.97
_CHARTED = 40


@dataclass(frozen=True)
class Quality:
    """Each proposal is scored before its image's label is learned.

    People accept outlines that they would not have drawn, so accepted proposals flatter the model.
    `unaided_overlap` does not, since it comes from images whose proposal was hidden.
    """

    unaided_overlap: float | None  # the mean IoU of recent hidden proposals and their labels
    unaided: int  # how many images that rests on
    accepted: int  # of the recent proposals, how many were accepted unchanged
    shown: int
    history: list[tuple[float, bool]]  # each image's IoU, and whether it was drawn unaided
    advice: str

    @classmethod
    def of(cls, history: Sequence[Record]) -> "Quality":
        """From the saved records, oldest first."""
        scored = [(r.overlap, not r.is_aided) for r in history if r.overlap is not None]
        overlaps = [overlap for overlap, _ in scored]
        unaided = [overlap for overlap, is_unaided in scored if is_unaided][-_RECENT:]
        shown = [r for r in history if r.is_aided and r.overlap is not None][-_RECENT:]
        return cls(
            mean(unaided) if unaided else None,
            len(unaided),
            sum(record.saved == "accepted" for record in shown),
            len(shown),
            scored[-_CHARTED:],
            _advice(overlaps),
        )


def is_unaided_due(history: Sequence[Record]) -> bool:
    """Whether the next image should be labelled without a proposal."""
    recent = history[1 - UNAIDED_EVERY :]
    return len(recent) == UNAIDED_EVERY - 1 and all(record.is_aided for record in recent)


def _advice(overlaps: Sequence[float]) -> str:
    if not overlaps:
        return "The model learns from each image that you save. Its scores will appear here."
    if len(overlaps) >= _RECENT and mean(overlaps[-_RECENT:]) >= _NEARLY_PERFECT:
        return "Proposals now need hardly any change. This is a good time to train."
    if len(overlaps) < 2 * _RECENT:
        return "Keep labelling. It is too early to tell whether proposals have levelled off."
    if mean(overlaps[-_RECENT:]) > mean(overlaps[-2 * _RECENT : -_RECENT]) + _LEAST_GAIN:
        return "Proposals are still improving, so more labels should help."
    return "Proposals have levelled off. This is a good time to train."
