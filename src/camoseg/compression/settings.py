"""The settings of `compress`, whose defaults follow the original model."""

from pydantic import Field, PositiveInt

from camoseg.inference.model_folder import Model
from camoseg.recipes.auto.settings import RoundSettings
from camoseg.runtime.hardware import PrecisionChoice
from camoseg.settings import Settings, with_values
from camoseg.students.building import StudentSettings

_ENCODER = "facebook/dinov2-small"


class LessonSettings(Settings):
    images: PositiveInt = 2000  # the most to learn from
    views: PositiveInt = 4000  # to encode in all: whole images, mirror images, crops and tiles


class CompressSettings(Settings):
    seed: int = Field(default=0, ge=0)
    precision: PrecisionChoice = "auto"
    student: StudentSettings
    lessons: LessonSettings = LessonSettings()
    fit: RoundSettings


# Whole animals need the late blocks, whose features tell what a thing is. On CAMO's validation
# images, a tuned MobileNetV3 was far worse, and matching the original's features added nothing.
_DEEP = CompressSettings(
    student=StudentSettings(
        encoder=_ENCODER, size=280, blocks=(10,), tuned_blocks=2, decoder="wide"
    ),
    # Small batches save time, and scored no worse than crops or one tuned block.
    fit=RoundSettings(batch_size=4, epochs=3, min_steps=600, max_steps=1500, augmentation="flip"),
)
# Cracks and cells need pixels more than depth. This student costs about the same on an image.
_SHARP = CompressSettings(
    student=StudentSettings(encoder=_ENCODER, size=392, blocks=(4,), decoder="fine"),
    lessons=LessonSettings(views=600),
    fit=RoundSettings(epochs=3, min_steps=800, max_steps=800, augmentation="flip"),
)
# Telling small objects from each other, or from harmless marks, needs both, at twice that cost.
_SHARP_AND_DEEPER = with_values(
    _SHARP, {"student": {"size": 448, "blocks": (6,)}, "lessons.views": 1200}
)


def usual_settings(original: Model) -> CompressSettings:
    student, held_out = original.student.settings, original.calibration.held_out
    knows_empties = bool(held_out.empties) and not held_out.empties_are_crops
    if not student.has_fine_decoder:
        usual = _DEEP
    elif len(original.rules.class_names) > 1 or knows_empties:
        usual = _SHARP_AND_DEEPER
    else:
        usual = _SHARP
    return with_values(usual, {"student": student.model_dump(include={"aspect", "evens_exposure"})})
