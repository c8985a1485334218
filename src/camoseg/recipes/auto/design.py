"""What `auto` chooses from its study of the labels, and how it tells the user."""

from collections.abc import Sequence
from dataclasses import dataclass

from camoseg.inference.separation import ObjectRules
from camoseg.recipes.auto.study import Findings
from camoseg.students.building import StudentSettings

# SAM redraws animals, nuclei and tile defects at an IoU of about .85, leafy plants at .6 and
# cracks at .2. Below this, its answers would be worse labels than the student's own.
_HELPFUL_IOU = 0.72


@dataclass(frozen=True)
class Design:
    student: StudentSettings
    rules: ObjectRules  # the student's heads; how its maps become objects is chosen after each fit
    teacher_helps: bool  # otherwise, a pseudo-label is checked against the mirrored image
    has_many_objects: bool  # in a typical image
    remarks: Sequence[str]  # the choices and their reasons, for the user


def choose_design(findings: Findings, student: StudentSettings) -> Design:
    remarks, names = [], findings.class_names
    has_heads = student.network == "dino"
    if has_heads and student.decoder == "auto":
        student = student.model_copy(update={"decoder": "fine" if findings.are_fine else "light"})
        if findings.are_fine:
            remarks.append("The objects are thin, tiny or intricate, so the fine decoder is used.")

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

    teacher_helps = findings.teacher_iou is None or findings.teacher_iou >= _HELPFUL_IOU
    if findings.teacher_iou is not None:
        remarks.append(
            f"From their boxes, SAM redraws your masks with an IoU of {findings.teacher_iou:.2f}, "
            + (
                "so it will correct the student's labels."
                if teacher_helps
                else "so the student's labels are checked on mirrored images instead."
            )
        )
    rules = ObjectRules(class_names=names or ObjectRules().class_names, has_cores=has_cores)
    return Design(student, rules, teacher_helps, findings.are_many, remarks)
