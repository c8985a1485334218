"""The settings of `st-sam`, and its presets. The defaults are the paper's."""

from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from camoseg.labelling.correction import Fusion, PromptKind
from camoseg.runs.recipe import RecipeSettings
from camoseg.settings import Settings, Share, with_values
from camoseg.students.building import CONVNEXT_TINY, StudentSettings
from camoseg.teacher.teacher import TeacherSettings
from camoseg.training.augmentation import Strength
from camoseg.training.optimiser import FitSettings, Optimiser


def _odd(side: int) -> int:
    if side % 2 == 0:
        raise ValueError("a window's side must be odd")
    return side


Window = Annotated[int, Field(ge=1, le=255), AfterValidator(_odd)]


class PhaseSettings(FitSettings):
    optimiser: Optimiser = "adam"
    learning_rate: PositiveFloat = 1e-4
    encoder_rate_share: NonNegativeFloat = 1
    weight_decay: NonNegativeFloat = 0
    largest_gradient: NonNegativeFloat = 0
    augmentation: Strength = "strong"

    lowest_rate: NonNegativeFloat = 1e-7
    warm_epochs: NonNegativeInt = 10
    first_epochs: PositiveInt = 150  # of the first phase, on the given labels alone
    epochs: PositiveInt = 300  # of both phases together
    expand_every: PositiveInt = 20

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if not self.warm_epochs < self.first_epochs <= self.epochs:
            raise ValueError(
                f"warm_epochs ({self.warm_epochs}) must be under first_epochs "
                f"({self.first_epochs}), and that at most epochs ({self.epochs})"
            )
        return self


class FilteringSettings(Settings):
    """Entropy-based dynamic filtering. If disabled, the whole pool is admitted at once."""

    enabled: bool = True
    window: Window = 7  # Eq. 1
    threshold: Share = 0.3  # Eq. 5
    decay: NonNegativeFloat = 1  # Eq. 6
    min_area: float = Field(default=0.01, gt=0, le=1)  # an empty map would pass, and rank first
    growth: Literal["growing", "equal-ratio", "one-shot"] = "growing"
    ratio: float = Field(default=0.2, gt=0, le=1)  # of the pool, for equal-ratio
    order: Literal["low-entropy", "high-entropy", "random"] = "low-entropy"
    max_side: int = Field(default=2048, ge=32)  # maps are at their image's size, up to this


class CorrectionSettings(Settings):
    """Domain prompt-guided mutual correction."""

    enabled: bool = True
    prompt: PromptKind = "hybrid"
    fusion: Fusion = "equal"


class LossSettings(Settings):
    kind: Literal["paper", "bce-iou"] = "paper"
    window: Window = 31  # pixels within this window of an outline get more weight
    edge_weight: NonNegativeFloat = 4  # Eq. 12's alpha
    uncertainty_weight: NonNegativeFloat = 2  # Eq. 12's beta
    uncertainty_ramp: Literal["sawtooth", "learning-rate"] = "sawtooth"


class StSamSettings(RecipeSettings):
    teacher: TeacherSettings = TeacherSettings(model="facebook/sam-vit-huge")
    student: StudentSettings = StudentSettings.usual("st-sam")
    fit: PhaseSettings = PhaseSettings()
    filtering: FilteringSettings = FilteringSettings()
    correction: CorrectionSettings = CorrectionSettings()
    loss: LossSettings = LossSettings()

    def ignored(self) -> dict[str, str]:
        ignored = super().ignored()
        if self.loss.edge_weight and not self.student.network.endswith(("st-sam", "own")):
            ignored["loss.edge_weight"] = f"the {self.student.network} student predicts no edges"
        return ignored


_ON_A_CPU = with_values(
    StSamSettings(), {"teacher.model": TeacherSettings().model, "filtering.max_side": 448}
)

PRESETS = {
    "paper": StSamSettings(),
    "small": with_values(
        _ON_A_CPU,
        {
            "student": {"encoder": CONVNEXT_TINY, "size": 256, "width": 16, "frozen_stages": 2},
            "fit": {"learning_rate": 2e-3, "encoder_rate_share": 0.05},
            "fit.warm_epochs": 3,
            "fit.first_epochs": 60,
            "fit.epochs": 76,
            "fit.expand_every": 2,
            "loss.window": 21,
            "filtering.decay": 0.25,  # maps this small are blurred, and Eq. 6 would erode them
        },
    ),
    "cached": with_values(
        _ON_A_CPU,
        {
            "student": {"network": "dino-st-sam", "width": 16},
            "fit": {"optimiser": "adamw", "learning_rate": 4e-3, "weight_decay": 0.05},
            "fit.warm_epochs": 3,
            "fit.first_epochs": 30,
            "fit.epochs": 37,
            "fit.expand_every": 1,
            "loss.window": 21,
        },
    ),
}

EARLIER_PRESETS = {
    "small": with_values(
        PRESETS["small"],
        {
            "student": {"size": 160, "width": 64, "frozen_stages": 0},
            "fit": {"batch_size": 4, "learning_rate": 1e-3, "encoder_rate_share": 0.1},
            "fit.first_epochs": 40,
            "fit.epochs": 48,
            "fit.expand_every": 1,
            "loss.window": 13,
        },
    ),
    "cached": with_values(
        PRESETS["cached"],
        {
            "student": {"network": "dino", "width": 64},
            "fit": {"encoder_rate_share": 0.025, "epochs": 42, "expand_every": 2},
            "loss.window": 11,
        },
    ),
}
