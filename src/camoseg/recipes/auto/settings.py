"""The settings of `auto`, and its presets."""

from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from camoseg.settings import Settings
from camoseg.training.optimiser import FitSettings
from camoseg.training.recipe import RecipeSettings


class RoundSettings(FitSettings):
    """Each round makes `epochs` passes over its examples, within the limits on steps."""

    epochs: PositiveFloat = 5
    min_steps: PositiveInt = 200
    max_steps: PositiveInt = 3000


class SelfTrainingSettings(Settings):
    rounds: int = Field(default=2, ge=0)
    pool: PositiveInt = 2000  # the most unlabelled images to consider
    asked_share: float = Field(
        default=0.3, gt=0, le=1
    )  # of the pool, shown to the teacher by the end
    min_asked: int = Field(default=200, ge=0)  # unless the pool is smaller
    max_doubt: float = Field(
        default=0.3, ge=0, le=1
    )  # past this, a pseudo-label is not learned from


class TileSettings(Settings):
    side: Annotated[int, Field(ge=32)] | Annotated[int, Field(ge=0, le=0)] | None = (
        None  # 0: no tiles
    )
    most: PositiveInt = 1500  # to learn from


class AutoSettings(RecipeSettings):
    fit: RoundSettings = RoundSettings()
    self_training: SelfTrainingSettings = SelfTrainingSettings()
    tiles: TileSettings = TileSettings()


PRESETS = {"fast": AutoSettings()}
