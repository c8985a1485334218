"""Score every label with a student that has not learned from it, for little more than one fit.

The scenes lie in four folds. A student learns from two folds, and is scored on the other two. Two
copies of that student then each learn briefly from a third fold too, and are scored on the fourth.
The same is done from the other two folds. The copies give the scores, and their gain over the
first students gives the learning curve. None of these students sees a pseudo-label, since the model
that drew the pseudo-labels had learned from every fold.
"""

import copy
import statistics
from collections import Counter
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

from camoseg.dataset.holdout import FOLDS, assign_folds
from camoseg.evaluation.evidence import (
    CurvePoint,
    LearningCurve,
    Measures,
    paired_gain,
    summarise,
)
from camoseg.evaluation.intervals import Estimate
from camoseg.labels.sample import Sample
from camoseg.recipes.auto.presence_check import PresenceCheck
from camoseg.runs.folder import RunFolder
from camoseg.runs.validation import Scores, as_measures, score_each
from camoseg.training.learner import Learner
from camoseg.training.loop import Schedule

Fit = Callable[[Learner, int, Sequence[Sample], Schedule, str], None]
"""Takes a learner, the round's number, the samples, the schedule and a description."""

_HALVES = (0, 1), (2, 3)


class HeldOut(NamedTuple):
    """Each scored image's results under students that had not learned from its scene."""

    scores: dict[Sample, Scores]
    learning_curve: LearningCurve | None
    self_training_gain: Estimate | None = None  # in IoU

    @property
    def measures(self) -> Measures:
        return as_measures(self.scores)


@dataclass(frozen=True)
class CrossValidation:
    learner: Learner  # the finished student, which is left as it is
    folder: RunFolder
    every: Sequence[Sample]  # with the unlabelled, whose content also places a scene in its fold
    learned: Sequence[Sample]
    scored: Sequence[Sample]
    fit: Fit
    schedules: Sequence[Schedule]  # on two folds, and then on three
    check: PresenceCheck

    def run(self, pseudo_labelled: Sequence[Sample]) -> HeldOut:
        first: dict[str, Scores] = {}
        last: dict[str, Scores] = {}
        for half in _HALVES:
            name = f"without-{half[0]}-{half[1]}"
            results = self.folder.once(f"scores-{name}", partial(self._hold_out, name, half))
            self.folder.drop_checkpoints(f"{name}*")
            first, last = first | results["first"], last | results["last"]
        before, after = ({s: its.get(s.name, {}) for s in self.scored} for its in (first, last))
        curve = self._curve(as_measures(before), as_measures(after))
        return HeldOut(after, curve, self._gain(pseudo_labelled, before))

    def _gain(self, added: Sequence[Sample], before: Mapping[Sample, Scores]) -> Estimate | None:
        """What pseudo-labels add to the first student, when it is fitted again with them.

        The pseudo-labels owe a little to the held folds, so this can show harm but proves no gain.
        """
        name, held = "with-pseudo-labels", set(_HALVES[0])
        masks = [sample for sample in self._in(self.scored, held) if sample.kind == "mask"]
        if not (masks and added):
            return None
        fitting = partial(self._fit_and_score, name, 0, held, added)
        after = self.folder.once(f"scores-{name}", fitting)
        self.folder.drop_checkpoints(f"{name}*")
        both = {s: before[s] for s in masks}, {s: after[s.name] for s in masks}
        return paired_gain(*(as_measures(scores)["iou"] for scores in both))

    @cached_property
    def _fold_of(self) -> Mapping[int, int]:
        return assign_folds(self.every, {s.group for s in self.learned if s.kind != "empty"})

    def _in(self, samples: Sequence[Sample], folds: Set[int]) -> list[Sample]:
        return [sample for sample in samples if self._fold_of[sample.group] in folds]

    def _hold_out(self, name: str, half: tuple[int, int]) -> dict[str, dict[str, Scores]]:
        first = self._fit_and_score(name, 0, set(half))
        last: dict[str, Scores] = {}
        for fold in half:
            self.folder.branch_checkpoint(name, branch := f"{name}-then-{fold}")
            last |= self._fit_and_score(branch, 1, {fold})
        return {"first": first, "last": last}

    def _fit_and_score(
        self, name: str, number: int, held: Set[int], added: Sequence[Sample] = ()
    ) -> dict[str, Scores]:
        if not (scored := self._in(self.scored, held)):
            return {}
        learner, others = copy.copy(self.learner), set(range(FOLDS)) - held
        learner.begin(self.folder.checkpoint(name))
        folds = " and ".join(str(fold + 1) for fold in sorted(held))
        description = f"Cross-validating without fold {folds}"
        description += ", with pseudo-labels" * bool(added)
        samples = [*self._in(self.learned, others), *added]
        self.fit(learner, number, samples, self.schedules[number], description)
        unseen = {group for group, fold in self._fold_of.items() if fold in held}
        self.check.set(self.check.line(without=unseen), learner)
        scores = score_each(learner, scored, overlap_only=not number)
        if number:
            for sample, peak in self.check.background_peaks(learner, scored).items():
                scores[sample]["background_peak"] = peak
        return {sample.name: its for sample, its in scores.items()}

    def _curve(self, before: Measures, after: Measures) -> LearningCurve | None:
        if (name := next((n for n in ("iou", "box_iou") if n in after), None)) is None:
            return None
        sizes = Counter(self._fold_of[s.group] for s in self.learned if s.kind != "empty")
        folds = [self._fold_of[group] for _, group in after[name]]
        held = [sum(sizes[n] for n in _HALVES[f // 2]) for f in folds], [sizes[f] for f in folds]
        points = tuple(
            CurvePoint(round(sizes.total() - statistics.mean(counts)), summarise(its)[name])
            for counts, its in zip(held, (before, after), strict=True)
        )
        return LearningCurve(name, points, paired_gain(before[name], after[name]))
