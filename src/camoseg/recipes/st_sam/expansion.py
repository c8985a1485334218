"""One expansion of the training set: filter and rank the pool (EDF), then correct it (DPC)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from camoseg.imaging.views import resize_map, scaled_down
from camoseg.inference.prediction import enlarge
from camoseg.labelling.correction import fuse, second_opinion
from camoseg.labelling.doubt import Probs, own_doubt
from camoseg.labelling.entropy import entropy_map, entropy_weighted, uncertain_share
from camoseg.labels.sample import Sample
from camoseg.recipes.st_sam.settings import FilteringSettings, StSamSettings
from camoseg.runs.folder import RunFolder
from camoseg.runs.labels import Doubts, judge_each, pool_target
from camoseg.teacher.teacher import Teacher
from camoseg.training.learner import Learner

ADMITTED = "admitted"  # all expansions share one stage, since a target is never remade


def is_retained(probs: Probs, filtering: FilteringSettings) -> bool:
    """Eq. 5, and a floor on the object's area."""
    is_large = np.mean(probs > 0.5) >= filtering.min_area
    return bool(is_large and uncertain_share(probs, filtering.window) < filtering.threshold)


def ranked(entropies: Mapping[str, float], order: str, random: np.random.Generator) -> list[str]:
    """Names in the order of admission. Ties go by name."""
    names = sorted(entropies)
    if order == "random":
        return [names[index] for index in random.permutation(len(names))]
    return sorted(names, key=entropies.__getitem__, reverse=order == "high-entropy")


@dataclass(frozen=True)
class Expansion:
    learner: Learner
    teacher: Teacher | None
    folder: RunFolder
    settings: StSamSettings

    def choose(self, pool: Sequence[Sample], count: int, number: int) -> list[Sample]:
        """The `count` best-ranked samples among those whose predictions pass the filter."""
        filtering = self.settings.filtering

        def mean_entropy(sample: Sample, logits: Tensor) -> float | None:
            if not is_retained(probs := self._probs(sample, logits), filtering):
                return None
            weighted = entropy_weighted(probs, filtering.window, filtering.decay)
            return float(entropy_map(weighted, filtering.window).mean())

        entropies = judge_each(pool, self.learner, mean_entropy, "Filtering")
        random = np.random.default_rng((self.settings.seed, number))
        chosen = set(ranked(entropies, filtering.order, random)[:count])
        return [sample for sample in pool if sample.name in chosen]

    def admit(self, samples: Sequence[Sample]) -> Doubts:
        """Weight each prediction, fuse it with the teacher's mask, and save the target."""
        filtering, correction = self.settings.filtering, self.settings.correction
        teacher = self.teacher if correction.enabled else None
        if teacher:
            teacher.encodings.fill(
                [teacher.view(s.image) for s in samples], "Encoding images for the teacher"
            )

        def label(sample: Sample, logits: Tensor) -> float:
            doubt = own_doubt(probs := self._probs(sample, logits))
            if filtering.enabled:
                probs = entropy_weighted(probs, filtering.window, filtering.decay)
            opinion = teacher and second_opinion(probs, sample.image, teacher, correction.prompt)
            if opinion:
                probs, doubt = fuse(probs, opinion.probs > 0.5, correction.fusion), opinion.doubt
            mask = resize_map(probs, self.learner.size_hw).clip(0, 1)
            pool_target(sample, mask).save(self.folder.target(ADMITTED, sample))
            return doubt

        return judge_each(samples, self.learner, label, "Correcting" if teacher else "Labelling")

    def _probs(self, sample: Sample, logits: Tensor) -> Probs:
        scale = self.settings.filtering.max_side / max(sample.image.size_hw)
        return enlarge(logits, scaled_down(sample.image.size_hw, scale))
