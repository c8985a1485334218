"""Targets for unlabelled images: the student's prediction, checked by a second opinion."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from camoseg.imaging.geometry import mask_iou
from camoseg.inference.prediction import enlarge
from camoseg.inference.separation import separate
from camoseg.labelling.correction import Opinion, object_opinions, second_opinion
from camoseg.labelling.doubt import own_doubt
from camoseg.labels.objects import Objects
from camoseg.labels.sample import Sample
from camoseg.runs.folder import RunFolder
from camoseg.runs.labels import Doubts, judge_each, pool_target
from camoseg.teacher.teacher import Teacher
from camoseg.training.learner import Learner


@dataclass(frozen=True)
class PoolLabeller:
    learner: Learner
    teacher: Teacher | None  # None where SAM does not help
    folder: RunFolder
    has_many_objects: bool
    keeps_blanks: bool  # whether a prediction of nothing may become a target

    def label(self, samples: Sequence[Sample], stage: str) -> Doubts:
        """Save a target for each sample that has a prediction, and give those samples' doubts."""
        if self.keeps_blanks:
            samples = self._without_the_fainter_marks(samples)
        if teacher := self.teacher:
            views = [teacher.view(sample.image) for sample in samples]
            teacher.encodings.fill(views, "Encoding images for the teacher")

        def keep(sample: Sample, logits: Tensor) -> float | None:
            if (checked := self._checked(sample, logits)) is None:
                return None
            opinion, objects = checked
            target = pool_target(sample, opinion.probs).with_objects(objects, self.learner.rules)
            target.save(self.folder.target(stage, sample))
            return opinion.doubt

        return judge_each(samples, self.learner, keep, "Checking pseudo-labels")

    def _without_the_fainter_marks(self, samples: Sequence[Sample]) -> list[Sample]:
        """Where images may be empty, a mark may be false, and a second opinion rarely says so."""
        peaks = self.learner.peaks([self.learner.view(sample.image) for sample in samples])
        middle = statistics.median([peak for peak in peaks if peak > 0] or [0])
        return [s for s, peak in zip(samples, peaks, strict=True) if not 0 < peak < middle]

    def _checked(self, sample: Sample, logits: Tensor) -> tuple[Opinion, Objects] | None:
        size_hw, rules = self.learner.size_hw, self.learner.rules
        probs = enlarge(logits, size_hw)
        if not (mask := probs > 0.5).any():
            blank = Opinion(probs * 0, own_doubt(probs, expects_blanks=True))
            return (blank, Objects.of_regions(mask)) if self.keeps_blanks else None
        opinion: Opinion | None
        if self.teacher is None:
            mirrored = self.learner.mirrored_logits(sample.image)
            doubt = 1 - mask_iou(mask, enlarge(mirrored, size_hw) > 0.5)
            logits = (logits + mirrored) / 2
            opinion = Opinion(enlarge(logits, size_hw), doubt)
        elif (is_fine := self.learner.student.settings.has_fine_decoder) or self.has_many_objects:
            # SAM's outlines are coarser than the fine decoder's, but SAM weeds out false objects.
            objects = separate(mask, logits, rules)
            return object_opinions(objects, sample.image, self.teacher, keeps_outlines=is_fine)
        else:
            opinion = second_opinion(probs, sample.image, self.teacher)
        return (opinion, separate(opinion.probs > 0.5, logits, rules)) if opinion else None
