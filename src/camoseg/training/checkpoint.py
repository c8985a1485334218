"""A module, its optimiser and a position in training, in one safetensors file."""

from collections import defaultdict
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save_file
from torch import Tensor, nn

from camoseg.data.outputs import replacing
from camoseg.errors import CamosegError
from camoseg.inference.model_folder import storable

Position = tuple[int, int]  # the round, and the steps done in it


def save(
    file: Path, module: nn.Module, optimiser: torch.optim.Optimizer, position: Position
) -> None:
    tensors = {f"module/{name}": value for name, value in module.state_dict().items()}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": value for name, value in state.items()}
    tensors["loop/position"] = torch.tensor(position)
    with replacing(file) as partial:
        save_file(storable(tensors), partial)


def restore(file: Path, module: nn.Module, optimiser: torch.optim.Optimizer) -> Position:
    parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
    try:
        for key, value in load(file.read_bytes()).items():
            part, name = key.split("/", 1)
            parts[part][name] = value
    except SafetensorError as error:
        raise CamosegError(
            f"{file} is damaged ({error}). Train into a new --out; the cache makes that quick."
        ) from None
    module.load_state_dict(parts.pop("module"))
    round_number, steps = parts.pop("loop")["position"].tolist()
    state = {int(index): values for index, values in parts.items()}
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return round_number, steps
