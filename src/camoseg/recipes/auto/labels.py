"""Targets from the student and the teacher together."""

from collections.abc import Sequence

import numpy as np

from camoseg.data.sample import Sample
from camoseg.inference.prediction import enlarge
from camoseg.labelling.correction import second_opinion
from camoseg.teacher.teacher import Teacher
from camoseg.training.labels import Doubts, predicted
from camoseg.training.learner import Learner
from camoseg.training.run_folder import RunFolder
from camoseg.training.targets import Target


def label_pool(
    asked: Sequence[Sample], learner: Learner, teacher: Teacher, folder: RunFolder, stage: str
) -> Doubts:
    """Prompt the teacher from each prediction, and take its answer as the target."""
    teacher.encodings.fill([teacher.view(sample.image) for sample in asked], "Teacher is looking")
    doubts = {}
    for sample, logits in predicted(asked, learner, "Correcting"):
        probs = enlarge(logits, learner.size_hw)
        if opinion := second_opinion(probs, sample.image, teacher):
            Target(opinion.probs, np.ones_like(probs)).save(folder.target(stage, sample))
            doubts[sample.name] = opinion.doubt
    return doubts
