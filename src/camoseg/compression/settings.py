"""The settings of `compress`, whose defaults follow the original's decoder."""

from pydantic import Field, PositiveInt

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


# The two cost about the same on an image. Whole animals need the late blocks, whose features tell
# what a thing is. Cracks and cells need pixels more than depth.
_DEEP = CompressSettings(
    student=StudentSettings(
        encoder=_ENCODER, size=280, blocks=(10,), tuned_blocks=2, decoder="wide"
    ),
    fit=RoundSettings(epochs=3, min_steps=400, max_steps=1200, augmentation="flip"),
)
_SHARP = CompressSettings(
    student=StudentSettings(
        encoder=_ENCODER, size=392, blocks=(4,), tuned_blocks=2, decoder="fine"
    ),
    fit=RoundSettings(epochs=3, min_steps=800, max_steps=1200, augmentation="flip"),
)


def usual_settings(original: StudentSettings) -> CompressSettings:
    usual = _SHARP if original.has_fine_decoder else _DEEP
    return with_values(
        usual, {"student": original.model_dump(include={"aspect", "evens_exposure"})}
    )
