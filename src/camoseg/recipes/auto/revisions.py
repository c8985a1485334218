"""Have the teacher draw boxed and clicked objects again, guided by the student's predictions."""

from collections.abc import Mapping, Sequence

import numpy as np
from torch import Tensor

from camoseg.dataset.holdout import varied
from camoseg.imaging.geometry import box_fit
from camoseg.imaging.tiles import Crop
from camoseg.inference.prediction import enlarge
from camoseg.labelling.weak import complete
from camoseg.labels.sample import Sample
from camoseg.runs.folder import RunFolder
from camoseg.runs.labels import GIVEN, Doubts, judge_each, keep_label
from camoseg.teacher.teacher import Teacher
from camoseg.training.learner import Learner
from camoseg.training.targets import Target

_MEASURED = 200  # boxed images


def box_fill(samples: Sequence[Sample], learner: Learner, folder: RunFolder) -> float:
    """How fully the teacher's first masks typically span their boxes, as an IoU of boxes."""

    def fill(sample: Sample) -> float:
        view, mask = learner.view(sample.image), Target.load(folder.target(GIVEN, sample)).mask
        corners = [view.place(np.array(box.xyxy)).tolist() for box in sample.boxes]
        return box_fit(mask > 0.5, [(x0, y0, x1, y1) for (x0, y0), (x1, y1) in corners])

    boxed = varied([sample for sample in samples if sample.boxes], _MEASURED, 0)
    return float(np.median([*map(fill, boxed)] or [1]))


def revise_labels(
    samples: Sequence[Sample],
    learner: Learner,
    teacher: Teacher,
    folder: RunFolder,
    stage: str,
    crops: Mapping[Sample, Sequence[Crop | None]],
) -> Doubts:
    """Have the teacher draw boxed and clicked objects again, guided by each prediction."""

    def revise(sample: Sample, logits: Tensor) -> float:
        label = complete(sample, teacher, enlarge(logits, learner.size_hw))
        return keep_label(sample, label, learner, folder, stage, crops[sample])

    return judge_each(samples, learner, revise, "Revising")
