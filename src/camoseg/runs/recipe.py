"""What a recipe is given, and what it must provide."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from pydantic import Field

from camoseg.dataset.loading import Dataset
from camoseg.evaluation.evidence import Evidence
from camoseg.inference.separation import ObjectRules
from camoseg.networks.own import Network
from camoseg.runs.folder import RunFolder
from camoseg.runtime import hub
from camoseg.runtime.cache import Cache
from camoseg.runtime.hardware import Hardware
from camoseg.students.building import StudentSettings, build_student
from camoseg.teacher.teacher import Teacher, TeachingSettings
from camoseg.training.learner import Learner
from camoseg.training.loop import Log
from camoseg.training.losses import MapLoss
from camoseg.training.optimiser import FitSettings


class RecipeSettings(TeachingSettings):
    seed: int = Field(default=0, ge=0)
    student: StudentSettings = StudentSettings()
    fit: FitSettings

    def ignored(self) -> dict[str, str]:
        ignored = super().ignored()
        if self.student.has_cached_features and self.fit.augmentation != "flip":
            ignored["fit.augmentation"] = "the dino student's cached features can only be flipped"
        if self.student.has_frozen_encoder:
            ignored["fit.encoder_rate_share"] = "the dino student's encoder is frozen"
        elif not self.student.pretrained and self.student.network != "own":
            ignored["fit.encoder_rate_share"] = "student.pretrained is false"
        return ignored

    def fingerprints(self) -> dict[str, str]:
        return hub.fingerprints(self.student.encoder) | self.teacher.fingerprints()


S = TypeVar("S", bound=RecipeSettings)


@dataclass(frozen=True)
class Job(Generic[S]):
    dataset: Dataset
    settings: S
    folder: RunFolder
    hardware: Hardware
    cache: Cache
    network: Network | None = None  # the user's own, and likewise their loss
    loss: MapLoss | None = None
    log: Log | None = None

    def new_learner(
        self,
        tile: int | None = None,
        chosen: StudentSettings | None = None,
        rules: ObjectRules | None = None,
    ) -> Learner:
        """`chosen` replaces the student's settings, for a recipe that fills some in."""
        rules = rules or ObjectRules()
        student = build_student(chosen or self.settings.student, self.network, rules.heads)
        fit, seed = self.settings.fit, self.settings.seed
        return Learner(student, fit, self.hardware, self.cache, seed, tile, self.log, rules)

    def new_teacher(self) -> Teacher:
        return Teacher(self.settings.teacher, self.hardware, self.cache)


@dataclass(frozen=True)
class Recipe(Generic[S]):
    """`train` saves the model and the labels in the job's folder, and may be called again there."""

    presets: Mapping[str, S]  # the first is the default
    train: Callable[[Job[S]], Evidence]
    # A run whose record lacks the setting named by `since` was begun by an earlier release. Such a
    # run continues with these presets, as that release defined them.
    earlier_presets: Mapping[str, S] = field(default_factory=dict)
    since: str = "student.width"
