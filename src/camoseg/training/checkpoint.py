"""A module, its optimiser and a position in training, in one safetensors file."""

from collections import defaultdict
from pathlib import Path

import torch
from torch import Tensor, nn

from camoseg.errors import CamosegError
from camoseg.progress import say
from camoseg.storage.tensor_files import read_checked, write_checked

Position = tuple[int, int]  # the round, and the steps done in it


def save(
    file: Path, module: nn.Module, optimiser: torch.optim.Optimizer, position: Position
) -> None:
    tensors = {f"module/{name}": value for name, value in module.state_dict().items()}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": value for name, value in state.items()}
    tensors["loop/position"] = torch.tensor(position)
    if file.exists():
        file.replace(_earlier(file))
    write_checked(file, tensors)


def restore(file: Path, module: nn.Module, optimiser: torch.optim.Optimizer) -> Position:
    """Load the checkpoint, or the previous one if it is damaged. With neither, return (0, 0)."""
    tensors = read_checked(file)
    if tensors is None and (tensors := read_checked(_earlier(file))) is not None and file.exists():
        say(f"{file} is damaged. Going on from the checkpoint before it.")
        file.unlink(missing_ok=True)
    if tensors is None:
        if file.exists() or _earlier(file).exists():
            raise CamosegError(
                f"{file} is damaged. Delete {file.parent} and repeat the command; the cache makes "
                "that quick."
            )
        return 0, 0
    parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, value in tensors.items():
        part, name = key.split("/", 1)
        parts[part][name] = value
    module.load_state_dict(parts.pop("module"))
    round_number, steps = parts.pop("loop")["position"].tolist()
    state = {int(index): values for index, values in parts.items()}
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return round_number, steps


def _earlier(file: Path) -> Path:
    return file.with_suffix(".earlier")
