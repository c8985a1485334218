"""Targets from the user's labels, and the labels that a run leaves for its pool."""

from collections.abc import Iterator, Sequence

from torch import Tensor

from camoseg.data.masks import OBJECT
from camoseg.data.sample import Sample
from camoseg.data.views import resize_map
from camoseg.inference.prediction import enlarge
from camoseg.labelling.correction import own_doubt
from camoseg.labelling.weak import complete_all
from camoseg.progress import track
from camoseg.teacher.teacher import Teacher
from camoseg.training.learner import Learner
from camoseg.training.run_folder import RunFolder
from camoseg.training.targets import Target

GIVEN = "given"  # the stage whose targets come from the user's labels
HOPELESS = 0.9  # a box or click with this much doubt gave the teacher nothing to draw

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


def write_pool_labels(
    pool: Sequence[Sample], known: Doubts, learner: Learner, folder: RunFolder, stage: str
) -> Doubts:
    """Save each label at full size: its target in `stage` if `known`, or else the student's own."""
    doubts = dict(known)
    for sample in track([s for s in pool if s.name in known], "Saving labels", len(known)):
        label = Target.load(folder.target(stage, sample)).mask
        folder.write_label(sample, resize_map(label, sample.image.size_hw) > 0.5)
    rest = [sample for sample in pool if sample.name not in known]
    for sample, logits in predicted(rest, learner, "Labelling the rest"):
        label = enlarge(logits, learner.size_hw)
        doubts[sample.name] = own_doubt(label)
        folder.write_label(sample, resize_map(label, sample.image.size_hw) > 0.5)
    return doubts


def predicted(
    samples: Sequence[Sample], learner: Learner, description: str
) -> Iterator[tuple[Sample, Tensor]]:
    all_logits = track(learner.logits([s.image for s in samples]), description, len(samples))
    return zip(samples, all_logits, strict=True)
