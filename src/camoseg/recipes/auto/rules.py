"""Choose how a student's maps become objects, by trying the choices on the user's labels."""

from collections.abc import Mapping

import numpy as np
from torch import Tensor

from camoseg.evaluation.objects import matches
from camoseg.inference.prediction import enlarge
from camoseg.inference.separation import ObjectRules, separate
from camoseg.labels.objects import Objects
from camoseg.labels.sample import Sample
from camoseg.training.learner import Learner

# The first candidate wins unless another beats its object F1 by more than the margin. The student
# has learned these very images, so it breaks their objects into pieces less often than it will on
# others. Where an image typically holds one object, joining pieces therefore gets a wide margin.
_CORE_LEVELS = 0.5, 0.35, None
_FOR_ONE_OBJECT = (0.1, 0.05, 0.02, 0), 0.1  # the gaps, and the margin
_FOR_MANY_OBJECTS = (0.02, 0, 0.05, 0.1), 0.005


def best_rules(
    learner: Learner, labels: Mapping[Sample, Objects], *, are_many: bool
) -> ObjectRules:
    """`labels` may be at a reduced size."""
    rules, (gaps, margin) = learner.rules, _FOR_MANY_OBJECTS if are_many else _FOR_ONE_OBJECT
    candidates = [
        rules.model_copy(update={"core_level": level, "splits_classes": splits, "gap": gap})
        for level in (_CORE_LEVELS if rules.has_cores else [None])
        for splits in (False, True)[: len(rules.class_names)]
        for gap in gaps
    ]

    def score(sample: Sample, logits: Tensor) -> list[float]:
        true = labels[sample]
        height, width = true.numbers.shape
        mask = enlarge(logits, (height, width)) > 0.5
        tile = learner.tile and round(learner.tile * height / sample.image.size_hw[0])
        return [_f1(separate(mask, logits, candidate, tile), true) for candidate in candidates]

    each_image = learner.on_each(list(labels), score, "Choosing how objects separate")
    scores = np.mean(each_image or [[0]], axis=0)
    return candidates[int(np.argmax(scores >= scores.max() - margin))]


def _f1(found: Objects, true: Objects) -> float:
    return 2 * len(matches(found.numbers, true.numbers)) / (len(found) + len(true))
