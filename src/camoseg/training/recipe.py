"""What a recipe is given, and what it must provide."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from pydantic import Field

from camoseg.data.dataset import Dataset
from camoseg.evaluation.evidence import Evidence
from camoseg.networks.student import StudentSettings
from camoseg.runtime.cache import Cache
from camoseg.runtime.hardware import Hardware
from camoseg.teacher.teacher import TeachingSettings
from camoseg.training.run_folder import RunFolder


class RecipeSettings(TeachingSettings):
    seed: int = Field(default=0, ge=0)
    student: StudentSettings = StudentSettings()


S = TypeVar("S", bound=RecipeSettings)


@dataclass(frozen=True)
class Job(Generic[S]):
    dataset: Dataset
    settings: S
    folder: RunFolder
    hardware: Hardware
    cache: Cache


@dataclass(frozen=True)
class Recipe(Generic[S]):
    """`train` saves the model and the labels in the job's folder, and may be called again there."""

    presets: Mapping[str, S]  # the first is the default
    train: Callable[[Job[S]], Evidence]
