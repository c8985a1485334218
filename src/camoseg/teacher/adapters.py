"""Adapters on SAM's image encoder, and the small file that holds them."""

import json
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from camoseg.errors import CamosegError
from camoseg.networks.papers.fora import AdaptedQkv, ForaSettings
from camoseg.runtime.randomness import seeded
from camoseg.storage.paths import file_digest
from camoseg.storage.tensor_files import write_tensors
from camoseg.teacher.models import Encoder

ADAPTER_FILE = "adapter.safetensors"  # in a run's folder

_FORMAT = 1
_KEY = "camoseg-adapter"


def attach(encoder: Encoder, settings: ForaSettings) -> nn.ModuleList:
    """Add adapters to each block, and return them. They change nothing until they are trained."""
    for block in encoder.blocks:
        block.attn.qkv = AdaptedQkv(block.attn.qkv, settings)
    return nn.ModuleList(block.attn.qkv.adapters for block in encoder.blocks)


@dataclass(frozen=True)
class Adapter:
    weights: dict[str, Tensor]
    settings: ForaSettings
    model: str  # the SAM that it was trained on, by name and by digest
    model_digest: str

    def save(self, path: Path) -> None:
        about = {"format": _FORMAT, "fora": self.settings.model_dump()}
        about |= {"model": self.model, "model_digest": self.model_digest}
        write_tensors(path, self.weights, {_KEY: json.dumps(about)})

    @classmethod
    def load(cls, path: Path) -> "Adapter":
        try:
            with safe_open(path, "pt") as file:
                about = json.loads(file.metadata()[_KEY])
                if about["format"] > _FORMAT:
                    raise CamosegError(f"{path} is from a later release. Upgrade camoseg.")
                weights = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            return cls(
                weights, ForaSettings(**about["fora"]), about["model"], about["model_digest"]
            )
        except (SafetensorError, KeyError, TypeError, ValueError):
            raise CamosegError(
                f"{path} is damaged, or not an adapter. Give one that the fcl-cod recipe saved."
            ) from None


def find_adapter(name: str) -> Path:
    """The adapter's file, given the file or the run that holds it."""
    path = Path(name).expanduser()
    path = path / ADAPTER_FILE if path.is_dir() else path
    if not path.is_file():
        raise CamosegError(f"{path} does not exist. Set teacher.adapter to an fcl-cod run.")
    return path


def adapter_digest(name: str) -> str:
    return file_digest(find_adapter(name))


def apply_adapter(name: str, encoder: Encoder, model_digest: str) -> None:
    adapter = Adapter.load(path := find_adapter(name))
    if adapter.model_digest != model_digest:
        raise CamosegError(f"{path} adapts other weights. Set teacher.model={adapter.model}.")
    try:
        with seeded(0):  # initialising the weights must not use the host's generator
            adapters = attach(encoder, adapter.settings)
        adapters.load_state_dict(adapter.weights)
    except RuntimeError:
        raise CamosegError(f"{path} lacks some of its weights. Copy it again.") from None
