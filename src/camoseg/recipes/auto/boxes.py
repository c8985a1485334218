"""Masks from boxes without SAM, for fields in which SAM cannot draw the objects.

The student first learns from the boxes themselves, with `box_loss`. Its own mask inside each box
then becomes that object's label.
"""

from collections.abc import Mapping, Sequence

from torch import Tensor

from camoseg.imaging.tiles import Crop
from camoseg.inference.prediction import enlarge
from camoseg.labelling.weak import complete_from_mask
from camoseg.labels.sample import Sample
from camoseg.runs.folder import RunFolder
from camoseg.runs.labels import Doubts, judge_each, keep_label
from camoseg.training.learner import Learner


def label_in_boxes(
    samples: Sequence[Sample],
    stage: str,
    *,
    learner: Learner,
    folder: RunFolder,
    crops: Mapping[Sample, Sequence[Crop | None]],
    fills_boxes: bool,
) -> Doubts:
    """Each object is the student's mask inside its box, or with `fills_boxes` the whole box."""

    def keep(sample: Sample, logits: Tensor) -> float:
        mask = enlarge(logits, sample.image.size_hw) > 0.5
        mask |= fills_boxes
        label = complete_from_mask(sample, mask)
        return keep_label(sample, label, learner, folder, stage, crops[sample])

    return judge_each(samples, learner, keep, "Labelling")
