"""What `auto` chooses from its study of the labels, and how it tells the user."""

from collections.abc import Sequence
from dataclasses import dataclass

from camoseg.inference.separation import ObjectRules
from camoseg.recipes.auto.study import Findings
from camoseg.students.building import LONGEST_ASPECT, StudentSettings

# SAM redraws animals, nuclei and tile defects at an IoU of about .85, leafy plants at .6 and
# cracks at .2. Below this, its answers would be worse labels than the student's own.
_HELPFUL_IOU = 0.72
# SAM scores its own answers to boxes at about .9 for animals, plants and tile defects, and at .7
# for cracks, which it draws as blobs.
_SURE_SCORE = 0.8
# Where images hold one object, a second mark that is far fainter than the first is mostly false.
_RIVAL_SHARE = 0.6
_LOW_CONTRAST = 40  # grey levels. The encoder was trained on photographs of about 57
_STRIP = 2  # an aspect from which images are not squeezed into a square


@dataclass(frozen=True)
class Design:
    student: StudentSettings
    rules: ObjectRules  # the student's heads; how its maps become objects is chosen after each fit
    teacher_helps: bool  # otherwise, a pseudo-label is checked against the mirrored image
    learns_from_boxes: bool  # the student draws the boxed objects, since SAM cannot
    has_many_objects: bool  # in a typical image
    remarks: Sequence[str]  # the choices and their reasons, for the user

    @property
    def restyles(self) -> bool:
        """Not with several classes, since a shift between scenes might change an object's class."""
        is_wide = self.student.decoder == "wide" and self.student.has_cached_features
        return is_wide and len(self.rules.class_names) == 1


def choose_design(
    findings: Findings, student: StudentSettings, *, is_mostly_boxed: bool = True
) -> Design:
    remarks, names = [], findings.class_names
    has_heads = student.network == "dino"
    learns_from_boxes = findings.box_score is not None and findings.box_score < _SURE_SCORE
    if learns_from_boxes:
        remarks.append(
            f"SAM is unsure of the objects in your boxes (it expects an IoU of "
            f"{findings.box_score:.2f}), so the student learns to draw them from the boxes alone."
        )
    if learns_from_boxes and is_mostly_boxed:  # most shapes that the study saw came from SAM
        findings = findings.model_copy(update={"are_fine": True, "touch": False})
    if has_heads and student.aspect is None and not 1 / _STRIP < findings.aspect < _STRIP:
        aspect = min(max(findings.aspect, 1 / LONGEST_ASPECT), LONGEST_ASPECT)
        student = student.model_copy(update={"aspect": round(aspect, 2)})
        height, width = student.size_hw
        remarks.append(f"The images are long strips, so the student sees them at {width}x{height}.")
    if has_heads and student.decoder == "auto":
        decoder = {True: "fine", False: "wide", None: "light"}[findings.are_fine]
        student = student.model_copy(update={"decoder": decoder})
        if findings.are_fine:
            remarks.append("The objects are thin, tiny or intricate, so the fine decoder is used.")
    is_faint = findings.contrast is not None and findings.contrast < _LOW_CONTRAST
    if student.has_fine_decoder and student.evens_exposure is None and is_faint:
        student = student.model_copy(update={"evens_exposure": True})
        remarks.append("The images have little contrast, so each image's exposure is evened out.")

    if len(names) > 1 and has_heads:
        remarks.append(f"Learning {len(names)} classes: {', '.join(names)}.")
    elif len(names) > 1:
        remarks.append(
            f"The {student.network} student learns one class, so your {len(names)} are merged. "
            "The default student learns them all."
        )
        names = ()
    if has_cores := has_heads and findings.touch:
        remarks.append("Some objects touch, so the student learns to separate them.")

    teacher_helps = not learns_from_boxes
    if findings.teacher_iou is not None:
        teacher_helps = findings.teacher_iou >= _HELPFUL_IOU
        remarks.append(
            f"From their boxes, SAM redraws your masks with an IoU of {findings.teacher_iou:.2f}, "
            + (
                "so it will correct the student's labels."
                if teacher_helps
                else "so the student's labels are checked on mirrored images instead."
            )
        )
    rules = ObjectRules(
        class_names=names or ObjectRules().class_names,
        has_cores=has_cores,
        rival_share=_RIVAL_SHARE * (student.has_fine_decoder and findings.are_single),
    )
    return Design(student, rules, teacher_helps, learns_from_boxes, findings.are_many, remarks)
