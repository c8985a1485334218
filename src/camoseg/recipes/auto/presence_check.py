"""The presence head of a run's student, and the background that stands in for empty images."""

from collections.abc import Callable, Mapping, Sequence, Set
from pathlib import Path
from typing import cast

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from camoseg.imaging.tiles import Crop, window
from camoseg.imaging.views import View, resize_map
from camoseg.labels.sample import Sample
from camoseg.networks.heads import PresenceHead
from camoseg.recipes.auto.background import background_crops
from camoseg.recipes.auto.plan import Plan
from camoseg.recipes.auto.settings import AutoSettings
from camoseg.training.examples import Example
from camoseg.training.learner import Learner
from camoseg.training.presence import DEVIATIONS, Sightings, find_sightings
from camoseg.training.targets import Target

_MARGIN = 1 / 16  # of a view's side: so near an object, a high logit is no false alarm
# The background that is cut beside a click may hold part of the object, so the check is milder.
_DEVIATIONS_WITH_CLICKS = 3


class PresenceCheck:
    """`target` gives the file of a sample's newest target, for one of its parts."""

    def __init__(
        self,
        learner: Learner,
        plan: Plan,
        settings: AutoSettings,
        target: Callable[[Sample, Crop | None], Path],
    ) -> None:
        self._learner, self._plan, self._target, self._seed = learner, plan, target, settings.seed
        # The fine decoder learns from crops of background itself.
        self._wanted = settings.empty.crops * (plan.has_presence_head and not plan.is_fine)
        outlined = [s for s in plan.labelled if s.kind != "empty" and not s.clicks]
        self._crops = background_crops(outlined, self._wanted, self._seed)
        self._examples: Mapping[Sample, Sequence[Example]] = {}
        self._unsure: Set[Sample] = set()
        self._sightings: Sightings | None = None

    def first_views(self) -> list[View]:
        """The crops that are known before the teacher has drawn anything."""
        return [view for sample in self._crops for view in self._pair(sample)]

    def show(self, examples: Mapping[Sample, Sequence[Example]], unsure: Set[Sample]) -> None:
        """Take the examples of the newest fit. Clicked images make up any shortage of crops.

        The `unsure` images hold an object, but their targets do not say where background begins.
        """
        self._examples, self._unsure, self._sightings = examples, unsure, None
        clicked = [s for s in examples if s.clicks and s not in unsure and s not in self._crops]
        shortage = self._wanted - len(self._crops)
        self._crops |= background_crops(clicked, shortage, self._seed, self._marks)

    def line(self, without: Set[int] = frozenset()) -> list[float]:
        """The head's weights, fitted on what the student marks in all but some groups."""
        if not self._plan.has_presence_head:
            return []
        if self._sightings is None:
            pairs = [self._pair(sample) for sample in self._examples if sample in self._crops]
            self._learner.encodings.fill([v for pair in pairs for v in pair], "Encoding crops")
            examples = [example for its in self._examples.values() for example in its]
            groups = {sample.image: sample.group for sample in self._examples}
            self._sightings = find_sightings(self._learner, examples, groups, pairs)
        has_clicks = any(sample.clicks for sample in self._crops)
        return self._sightings.line(without, _DEVIATIONS_WITH_CLICKS if has_clicks else DEVIATIONS)

    def set(self, line: Sequence[float], learner: Learner | None = None) -> None:
        if self._plan.has_presence_head:
            cast(PresenceHead, (learner or self._learner).module.presence).set(line)

    def background_peaks(self, learner: Learner, samples: Sequence[Sample]) -> dict[Sample, float]:
        """The highest logit in each image's crop of background, or else away from its objects."""
        if self._crops:
            cropped = [sample for sample in samples if sample in self._crops]
            return dict(
                zip(cropped, learner.peaks([self._pair(s)[0] for s in cropped]), strict=True)
            )
        outlined = self._examples.keys() - self._unsure
        known = [s for s in samples if s.kind != "empty" and s in outlined]
        peaks = learner.on_each(known, self._peak_away_from_objects, "Scoring the background")
        return {s: peak for s, peak in zip(known, peaks, strict=True) if np.isfinite(peak)}

    def _pair(self, sample: Sample) -> list[View]:
        return [self._learner.view(sample.image, crop) for crop in self._crops[sample]]

    def _peak_away_from_objects(self, sample: Sample, logits: Tensor) -> float:
        values = logits[0, 0].numpy()
        margin = round(_MARGIN * (self._learner.tile or max(values.shape)))
        near = ndimage.maximum_filter(resize_map(self._marks(sample), values.shape), 2 * margin + 1)
        return float(values.max(where=near <= 0, initial=-np.inf))

    def _marks(self, sample: Sample) -> NDArray[np.bool_]:
        """A click does not say where its object ends, so the teacher's mask is added."""
        marked = sample.marked()
        for crop in self._plan.parts[sample] if sample.clicks else []:
            target, part = Target.load(self._target(sample, crop)), marked[window(crop)]
            part |= resize_map(np.maximum(target.mask, 1 - target.weight), part.shape) > 0.5
        return marked
