"""Targets from the user's labels, and from the student and teacher together."""

from collections.abc import Iterator, Sequence

import numpy as np

from camoseg.data.masks import OBJECT
from camoseg.data.sample import Sample
from camoseg.data.views import resize_map
from camoseg.inference.prediction import enlarge
from camoseg.labelling.correction import Probs, own_doubt, second_opinion
from camoseg.labelling.weak import complete_all
from camoseg.progress import track
from camoseg.teacher.teacher import Teacher
from camoseg.training.learner import Learner
from camoseg.training.run_folder import RunFolder
from camoseg.training.targets import Target

GIVEN = "given"  # the stage whose targets come from the user's labels

Doubts = dict[str, float]  # by sample name


def label_given(
    samples: Sequence[Sample], learner: Learner, teacher: Teacher | None, folder: RunFolder
) -> Doubts:
    doubts = {}
    for sample, label in complete_all(samples, teacher):
        Target.from_mask(label.mask, learner.size_hw).save(folder.target(GIVEN, sample))
        folder.write_label(sample, label.mask == OBJECT)
        doubts[sample.name] = label.doubt
    return doubts


def label_pool(
    asked: Sequence[Sample], learner: Learner, teacher: Teacher, folder: RunFolder, stage: str
) -> Doubts:
    """Prompt the teacher from each prediction, and take its answer as the target."""
    teacher.encodings.fill([teacher.view(sample.image) for sample in asked], "Teacher is looking")
    doubts = {}
    for sample, probs in _predicted(asked, learner, "Correcting"):
        if opinion := second_opinion(probs, sample.image, teacher):
            Target(opinion.probs, np.ones_like(probs)).save(folder.target(stage, sample))
            doubts[sample.name] = opinion.doubt
    return doubts


def write_pool_labels(
    pool: Sequence[Sample], checked: Doubts, learner: Learner, folder: RunFolder, stage: str
) -> Doubts:
    """Save each label at full size. One that the teacher never saw is the student's own."""
    doubts = {}
    for sample, probs in _predicted(pool, learner, "Saving labels"):
        if sample.name in checked:
            label, doubt = Target.load(folder.target(stage, sample)).mask, checked[sample.name]
        else:
            label, doubt = probs, own_doubt(probs)
        doubts[sample.name] = doubt
        folder.write_label(sample, resize_map(label, sample.image.size_hw) > 0.5)
    return doubts


def _predicted(
    samples: Sequence[Sample], learner: Learner, description: str
) -> Iterator[tuple[Sample, Probs]]:
    all_logits = track(learner.logits([s.image for s in samples]), description, len(samples))
    for logits, sample in zip(all_logits, samples, strict=True):
        yield sample, enlarge(logits, learner.size_hw)
