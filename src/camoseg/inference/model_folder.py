"""The saved model: a description, the trained weights and the frozen encoder's."""

import shutil
from pathlib import Path

from safetensors.torch import load_file, save_file
from torch import nn

from camoseg.data.outputs import RECORD, read_versioned, replacing, write_json
from camoseg.errors import CamosegError
from camoseg.networks.student import Student, StudentSettings, build_student
from camoseg.runtime import hub

FORMAT = 1

DESCRIPTION, WEIGHTS, ENCODER = "model.json", "student.safetensors", "encoder"


def save_model(folder: Path, student: Student, trainable: nn.Module) -> None:
    # The encoder stays in the form it was published in, which its library goes on reading even
    # when it renames its own parameters.
    for file in hub.model_files(student.frozen_folder) if student.frozen_folder else []:
        with replacing(folder / ENCODER / file.name) as partial:
            shutil.copyfile(file, partial)
    with replacing(folder / WEIGHTS) as partial:
        save_file({k: v.cpu().contiguous() for k, v in trainable.state_dict().items()}, partial)
    settings = student.settings.model_dump() | (
        {"encoder": ENCODER} if student.frozen_folder else {}
    )
    write_json(folder / DESCRIPTION, {"format": FORMAT, "student": settings})


def find_model(path: Path) -> Path:
    """The model's folder, given it or its run."""
    for folder in (path / "model", path):
        if (folder / DESCRIPTION).is_file():
            return folder
    if (path / RECORD).exists():
        raise CamosegError(f"{path} has no model yet. Repeat its `camoseg train` to finish it.")
    raise CamosegError(f"{path} is not a model. Give the folder that `camoseg train` wrote.")


def load_model(folder: Path) -> tuple[Student, nn.Module]:
    description = read_versioned(folder / DESCRIPTION, FORMAT)
    with hub.loading(folder):
        settings = StudentSettings.model_validate(description.get("student"))
    changes: dict[str, object] = {"pretrained": False}
    if settings.network == "dino":
        if not (folder / ENCODER).is_dir():
            raise CamosegError(f"{folder} has lost its {ENCODER} folder. Copy the whole model.")
        changes["encoder"] = str(folder / ENCODER)
    student = build_student(settings.model_copy(update=changes))
    trainable = student.new_trainable()
    with hub.loading(folder):
        trainable.load_state_dict(load_file(folder / WEIGHTS))
    return student, trainable
