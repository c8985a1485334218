"""The settings of `auto`, and its presets."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from camoseg.runs.recipe import RecipeSettings
from camoseg.settings import Settings, Share
from camoseg.students.building import StudentSettings
from camoseg.training.optimiser import FitSettings

_Off = Annotated[int, Field(ge=0, le=0)]


class RoundSettings(FitSettings):
    """Each round makes `epochs` passes over its examples, within the limits on steps."""

    epochs: PositiveFloat = 5
    min_steps: PositiveInt = 200
    max_steps: PositiveInt = 3000

    def steps(self, examples: int, longer: float = 1) -> float:
        usual = max(self.epochs * examples / self.batch_size, self.min_steps)
        return min(longer * usual, self.max_steps)


class SelfTrainingSettings(Settings):
    rounds: NonNegativeInt = 2
    pool: PositiveInt = 2000  # the most unlabelled images to consider
    asked_share: float = Field(default=0.3, gt=0, le=1)  # of the pool, shown to the teacher
    min_asked: NonNegativeInt = 200  # unless the pool is smaller
    max_doubt: Share = 0.3  # past this, a pseudo-label is not learned from


class RevisionSettings(Settings):
    """How many times the teacher draws again, with the student's help."""

    boxes: NonNegativeInt = 1
    clicks: NonNegativeInt = 1


class EmptySettings(Settings):
    check: bool = True  # whether a whole map may be rejected as not an object
    crops: NonNegativeInt = 50  # labelled images that give a crop of background
    most: PositiveInt = 1000  # of the user's empty images, to learn from


class TileSettings(Settings):
    side: Annotated[int, Field(ge=32)] | _Off | None = None
    most: PositiveInt = 1500  # to learn from


class AutoSettings(RecipeSettings):
    fit: RoundSettings = RoundSettings()
    self_training: SelfTrainingSettings = SelfTrainingSettings()
    revisions: RevisionSettings = RevisionSettings()
    empty: EmptySettings = EmptySettings()
    tiles: TileSettings = TileSettings()

    def ignored(self) -> dict[str, str]:
        ignored = super().ignored()
        if self.student.network != "dino":
            cause = "only the dino student has a presence head"
            is_asked_for = {"empty.check": self.empty.check, "empty.crops": self.empty.crops > 0}
            ignored |= {key: cause for key, is_on in is_asked_for.items() if is_on}
        return ignored


PRESETS = {
    "fast": AutoSettings(),
    "accurate": AutoSettings(student=StudentSettings(second_look=True)),
}

_LARGE = StudentSettings(encoder="facebook/dinov2-with-registers-large", blocks=(20,))
EARLIER_PRESETS = {"accurate": AutoSettings(student=_LARGE)}
