"""Targets from the user's labels, and the labels that a run leaves for its pool."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from camoseg.imaging.tiles import Crop, window
from camoseg.imaging.views import resize_map
from camoseg.inference.prediction import enlarge
from camoseg.inference.separation import separate
from camoseg.labelling.doubt import Probs, on_the_scale_of, own_doubt
from camoseg.labelling.weak import HOPELESS, Completed, complete_all
from camoseg.labels.masks import IGNORE
from camoseg.labels.sample import Sample
from camoseg.runs.folder import RunFolder
from camoseg.runs.summary import nothing_to_learn
from camoseg.teacher.teacher import Teacher
from camoseg.training.learner import Learner
from camoseg.training.targets import Target

GIVEN = "given"  # the stage whose targets come from the user's labels

Doubts = dict[str, float]  # by sample name


def worth_learning(samples: Sequence[Sample], doubts: Doubts) -> list[Sample]:
    usable = [sample for sample in samples if doubts[sample.name] <= HOPELESS]
    if all(sample.kind == "empty" for sample in usable):
        raise nothing_to_learn()
    return usable


def label_given(
    samples: Sequence[Sample],
    learner: Learner,
    teacher: Teacher | None,
    folder: RunFolder,
    stage: str = GIVEN,
    crops: Mapping[Sample, Sequence[Crop | None]] | None = None,
) -> Doubts:
    """Make a target of each whole image, or of each of its `crops`."""

    def keep(sample: Sample, label: Completed) -> float:
        return keep_label(sample, label, learner, folder, stage, crops[sample] if crops else [None])

    return _by_name(samples, complete_all(samples, teacher, keep))


def keep_label(
    sample: Sample,
    label: Completed,
    learner: Learner,
    folder: RunFolder,
    stage: str,
    crops: Sequence[Crop | None],
) -> float:
    """Save a label as the student's targets and as the user's mask, and give its doubt."""
    for crop in crops:
        target = Target.from_mask(label.mask[window(crop)], learner.size_hw)
        objects = replace(label.objects, numbers=label.objects.numbers[window(crop)])
        target.with_objects(objects, learner.rules).save(folder.target(stage, sample, crop))
    folder.write_label(sample, label.mask, label.doubt, label.objects)
    return label.doubt


def pool_target(sample: Sample, probs: Probs) -> Target:
    """A target from a model's map, with no weight where the user marked an area to ignore."""
    if not sample.ignored:
        return Target(probs, np.ones_like(probs))
    return Target(probs, Target.from_mask(sample.mask(), (probs.shape[0], probs.shape[1])).weight)


def write_pool_labels(
    pool: Sequence[Sample],
    known: Doubts,
    learner: Learner,
    folder: RunFolder,
    stage: str,
    *,
    are_typical: bool = False,
    expects_blanks: bool = False,
) -> Doubts:
    """Save each label at full size: its target in `stage` if `known`, or else the student's own.

    If the known samples `are_typical` of the pool, the other doubts are put on their scale.
    """

    def keep(sample: Sample, logits: Tensor) -> tuple[float, bool]:
        if sample.name in known:
            probs = Target.load(folder.target(stage, sample)).mask
        else:
            probs = enlarge(logits, learner.size_hw)
        is_ignored = sample.mask() == IGNORE
        found = (resize_map(probs, sample.image.size_hw) > 0.5) & ~is_ignored
        objects = separate(found, logits, learner.rules, learner.tile)
        folder.write_label(sample, np.where(is_ignored, np.uint8(IGNORE), found), objects=objects)
        return own_doubt(probs, expects_blanks=expects_blanks), bool(probs.max() > 0.5)

    own = dict(zip(pool, learner.on_each(pool, keep, "Saving labels"), strict=True))
    rest = [sample for sample in pool if sample.name not in known]
    doubts = {sample.name: own[sample][0] for sample in rest}
    found = [sample for sample in rest if own[sample][1]]
    scale = [known[sample.name] for sample in pool if are_typical and sample.name in known]
    return known | doubts | _by_name(found, on_the_scale_of(scale, [doubts[s.name] for s in found]))


def judge_each(
    samples: Sequence[Sample],
    learner: Learner,
    judge: Callable[[Sample, Tensor], float | None],
    description: str,
) -> dict[str, float]:
    """Call `judge` on each prediction. Gives the results by sample name, without the Nones."""
    return _by_name(samples, learner.on_each(samples, judge, description))


def _by_name(samples: Sequence[Sample], values: Sequence[float | None]) -> dict[str, float]:
    return {s.name: value for s, value in zip(samples, values, strict=True) if value is not None}
