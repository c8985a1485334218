"""The settings of `fcl-cod`, and its presets. The defaults are the paper's."""

from typing import Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from camoseg.networks.papers.fora import ForaSettings
from camoseg.runs.recipe import RecipeSettings
from camoseg.settings import Settings, Share, with_values
from camoseg.students.building import CONVNEXT_TINY, StudentSettings
from camoseg.teacher.teacher import TeacherSettings
from camoseg.training.optimiser import FitSettings, Optimiser


class AdaptationSettings(Settings):
    """Stage 1, which takes one picture a step."""

    steps: NonNegativeInt | None = None  # None: one pass over the boxed images
    warm_steps: PositiveInt = 250
    learning_rate: PositiveFloat = 1e-4
    weight_decay: NonNegativeFloat = 1e-4
    gradient_checkpointing: bool = True
    focal_gamma: NonNegativeFloat = 2  # Eq. 1
    student_anchor_weight: NonNegativeFloat = 1  # Eq. 3
    teacher_anchor_weight: NonNegativeFloat = 1
    anchor_weight: NonNegativeFloat = 0.5  # this weight and the next two are Eq. 13's
    contrast_weight: NonNegativeFloat = 1
    focal_weight: NonNegativeFloat = 20


class ContrastSettings(Settings):
    kind: Literal["gradient-aware", "plain", "none"] = "gradient-aware"
    temperature: PositiveFloat = 0.3
    positives_in_denominator: bool = False  # without them, as in Eq. 12, the loss never saturates


class DetectorSettings(FitSettings):
    """Stage 2."""

    optimiser: Optimiser = "sgd"
    learning_rate: PositiveFloat = 1e-3
    encoder_rate_share: NonNegativeFloat = 1
    weight_decay: NonNegativeFloat = 5e-4
    largest_gradient: NonNegativeFloat = 0

    epochs: PositiveInt = 60
    warm_share: Share = 0  # of the steps
    uncertainty_ramp: Literal["falling", "rising"] = "falling"  # Eq. 18
    uncertainty_weight: NonNegativeFloat = 1  # at the top of that ramp


class FclCodSettings(RecipeSettings):
    teacher: TeacherSettings = TeacherSettings(
        model="facebook/sam-vit-huge", zoom=False, clip=False, swap_unsure=False
    )
    student: StudentSettings = StudentSettings.usual("fcl-cod")
    fora: ForaSettings = ForaSettings()
    adaptation: AdaptationSettings = AdaptationSettings()
    contrast: ContrastSettings = ContrastSettings()
    fit: DetectorSettings = DetectorSettings()


_ON_A_CPU = with_values(
    FclCodSettings(),
    {
        "teacher.model": TeacherSettings().model,
        "adaptation": {"steps": 100, "warm_steps": 10, "learning_rate": 5e-4},
        "adaptation.gradient_checkpointing": False,
        "fit.warm_share": 0.05,
    },
)
# A short run leaves the background hazy, so the rate is high, and the uncertainty loss is strong.
_SHORT_FIT = {
    "optimiser": "adamw",
    "learning_rate": 5e-3,
    "weight_decay": 0.05,
    "uncertainty_ramp": "rising",
    "uncertainty_weight": 3,
}

PRESETS = {
    "paper": FclCodSettings(),
    "small": with_values(
        _ON_A_CPU,
        {
            "student": {"encoder": CONVNEXT_TINY, "size": 192, "width": 16, "frozen_stages": 2},
            "fit": _SHORT_FIT | {"epochs": 7, "encoder_rate_share": 0.02},
        },
    ),
    "cached": with_values(
        _ON_A_CPU,
        {
            "adaptation.steps": 0,  # an adapted teacher could not use the cached features
            "student": {"network": "dino-fcl-cod", "width": 16},
            "fit": _SHORT_FIT | {"epochs": 5},
        },
    ),
}

EARLIER_PRESETS = {
    "small": with_values(
        _ON_A_CPU,
        {
            "student": {"encoder": CONVNEXT_TINY, "size": 192},
            "fit": {"optimiser": "adam", "weight_decay": 0, "encoder_rate_share": 0.1},
            "fit.batch_size": 4,
            "fit.epochs": 3,
        },
    )
}
