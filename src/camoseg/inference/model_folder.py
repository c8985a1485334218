"""The saved model: a description, the trained weights and the frozen encoder's."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import Field, PositiveInt
from safetensors.torch import load_file
from torch import nn

from camoseg.errors import CamosegError
from camoseg.evaluation.evidence import EVIDENCE_FILE
from camoseg.imaging.scaling import DEFAULT_SCALING, Scaling
from camoseg.inference.presence import Calibration
from camoseg.inference.saved_weights import save_encoder, save_trained
from camoseg.inference.separation import ObjectRules
from camoseg.networks.own import Network
from camoseg.networks.tuned_dinov2 import TunedDino
from camoseg.runtime import hub
from camoseg.runtime.downloads import download
from camoseg.runtime.randomness import seeded
from camoseg.settings import Settings
from camoseg.storage.outputs import RECORD, read_versioned, write_json
from camoseg.storage.paths import PathLike
from camoseg.students.building import Student, StudentSettings, build_student

FORMAT = 3

DESCRIPTION, WEIGHTS, ENCODER = "model.json", "student.safetensors", "encoder"

_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*")


@dataclass(frozen=True)
class Model:
    student: Student
    trainable: nn.Module
    image_hw: tuple[int, int]  # of a typical training image
    tile: int | None = None  # a tile's side in image pixels; None to take each image whole
    scaling: Scaling = DEFAULT_SCALING  # of images with more than 8 bits a channel
    rules: ObjectRules = field(default_factory=ObjectRules)
    calibration: Calibration = field(default_factory=Calibration)


class _Description(Settings):
    format: int = FORMAT
    student: StudentSettings
    image_hw: tuple[PositiveInt, PositiveInt]
    tile: int | None = Field(default=None, ge=16)
    scaling: Scaling = Scaling("bits")  # format 1 has no such field, and used this rule
    objects: ObjectRules = ObjectRules()
    presence: Calibration = Calibration()


def save_model(folder: Path, model: Model) -> None:
    settings, frozen = model.student.settings, model.student.frozen_folder
    trainable, tuned = model.trainable, {}
    if isinstance(trainable, TunedDino):  # once saved, tuned blocks are as frozen as the others
        tuned, trainable = trainable.published(), trainable.decoder
    if frozen:
        save_encoder(folder / ENCODER, frozen, max(settings.blocks), tuned)
        settings = settings.untuned().model_copy(update={"encoder": ENCODER})
    save_trained(folder / WEIGHTS, trainable.state_dict())
    description = _Description(
        student=settings,
        image_hw=model.image_hw,
        tile=model.tile,
        scaling=model.scaling,
        objects=model.rules,
        presence=model.calibration,
    )
    write_json(folder / DESCRIPTION, description.model_dump())


def run_file(model: Path, name: str) -> Path | None:
    """The file of that name in the model's run, or None if the model has left its run."""
    file = model.parent / name
    return file if model.name == "model" and file.exists() else None


def find_model(name: PathLike) -> Path:
    """Find the model folder. `name` is that folder, its run, or a hub repository of either."""
    path = Path(name).expanduser()
    # Only OWNER/NAME is sent to the hub, and only if it does not look like a mistyped path.
    is_named = isinstance(name, str) and _REPOSITORY.fullmatch(name) and path.name != "model"
    if is_named and not path.parent.exists():
        files = [DESCRIPTION, WEIGHTS, *(f"{ENCODER}/{pattern}" for pattern in hub.MODEL_FILES)]
        path = download(path.as_posix(), [*files, *(f"model/{f}" for f in files)], _is_whole)
    if folder := _model_in(path):
        return folder
    if (path / EVIDENCE_FILE).exists():
        raise CamosegError(f"{name} has lost its model. Put it back, or train with a new --out.")
    if (path / RECORD).exists():
        raise CamosegError(f"{name} has no model yet. Repeat the command that began it.")
    raise CamosegError(f"{name} is not a model. Give the folder that `camoseg train` wrote.")


def load_model(folder: Path, network: Network | None = None) -> Model:
    description = _describe(folder)
    settings = description.student
    if (settings.network == "own") != (network is not None):
        raise CamosegError(
            f"{folder} was trained on a class of your own. Open it in Python, with "
            "camoseg.load(run, network=...)."
            if network is None
            else f"{folder} holds one of camoseg's own networks. Load it without network=."
        )
    changes: dict[str, object] = {"pretrained": False}
    if settings.has_dino:
        if not (folder / ENCODER).is_dir():
            raise CamosegError(f"{folder} has lost its {ENCODER} folder. Copy the whole model.")
        changes["encoder"] = str(folder / ENCODER)
    student = build_student(settings.model_copy(update=changes), network, description.objects.heads)
    with seeded(0):  # the initial weights are overwritten, but must not use the host's generator
        trainable = student.new_trainable()
    with hub.loading(folder):
        trainable.load_state_dict(load_file(folder / WEIGHTS))
    return Model(
        student,
        trainable,
        description.image_hw,
        description.tile,
        description.scaling,
        description.objects,
        description.presence,
    )


def _model_in(path: Path) -> Path | None:
    return next((f for f in (path / "model", path) if (f / DESCRIPTION).is_file()), None)


def _is_whole(path: Path) -> bool:
    if (folder := _model_in(path)) is None or not (folder / WEIGHTS).is_file():
        return False
    return _describe(folder).student.encoder != ENCODER or hub.is_whole(folder / ENCODER)


def _describe(folder: Path) -> _Description:
    content = read_versioned(folder / DESCRIPTION, FORMAT)
    with hub.loading(folder):
        return _Description.model_validate(content)
