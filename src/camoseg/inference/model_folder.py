"""The saved model: a description, the trained weights and the frozen encoder's."""

import shutil
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from camoseg.data.outputs import RECORD, read_versioned, replacing, write_json
from camoseg.errors import CamosegError
from camoseg.networks.own import Network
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
        save_file(storable(trainable.state_dict()), partial)
    settings = student.settings.model_dump() | (
        {"encoder": ENCODER} if student.frozen_folder else {}
    )
    write_json(folder / DESCRIPTION, {"format": FORMAT, "student": settings})


def storable(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Plain copies on the CPU, since safetensors refuses weights that are tied or strided."""
    layout = torch.contiguous_format
    return {k: v.detach().to("cpu", copy=True, memory_format=layout) for k, v in tensors.items()}


def find_model(path: Path) -> Path:
    """The model's folder, given it or its run."""
    for folder in (path / "model", path):
        if (folder / DESCRIPTION).is_file():
            return folder
    if (path / RECORD).exists():
        raise CamosegError(f"{path} has no model yet. Repeat its `camoseg train` to finish it.")
    raise CamosegError(f"{path} is not a model. Give the folder that `camoseg train` wrote.")


def load_model(folder: Path, network: Network | None = None) -> tuple[Student, nn.Module]:
    description = read_versioned(folder / DESCRIPTION, FORMAT)
    with hub.loading(folder):
        settings = StudentSettings.model_validate(description.get("student"))
    if (settings.network == "own") != (network is not None):
        raise CamosegError(
            f"{folder} was trained on a class of your own. Open it in Python, with "
            "camoseg.load(run, network=...)."
            if network is None
            else f"{folder} holds one of camoseg's own networks. Load it without network=."
        )
    changes: dict[str, object] = {"pretrained": False}
    if settings.network == "dino":
        if not (folder / ENCODER).is_dir():
            raise CamosegError(f"{folder} has lost its {ENCODER} folder. Copy the whole model.")
        changes["encoder"] = str(folder / ENCODER)
    student = build_student(settings.model_copy(update=changes), network)
    trainable = student.new_trainable()
    with hub.loading(folder):
        trainable.load_state_dict(load_file(folder / WEIGHTS))
    return student, trainable
