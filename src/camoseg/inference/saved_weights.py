"""A saved model's weights: only those that it runs, at the precision that they need."""

import re
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from camoseg.runtime import hub
from camoseg.runtime.rounding import Rounded, is_worth_rounding
from camoseg.storage.outputs import write_json
from camoseg.storage.tensor_files import write_tensors

_USED = re.compile(r"embeddings\.(?!mask_token)|encoder\.layer\.(?P<block>\d+)\.")
_FEWEST_HALVED = 2**17  # values in a tensor; smaller tensors add little to a file
_HALVING_ERROR = 1e-3  # relative; float16 does worse only on values beyond its range


def save_encoder(folder: Path, published: Path, depth: int, tuned: Mapping[str, Tensor]) -> None:
    """Save DINOv2's first `depth` blocks, with the wide layers rounded as int8 rounds them.

    Every precision then starts from the same weights. They keep their published names, which never
    change, unlike those inside a library.
    """
    config = hub.read_config(published)
    prefix = f"{config['model_type']}."
    weights: dict[str, Tensor] = {}
    with hub.reading_weights(published, prefix) as read:
        for name in (name.removeprefix(prefix) for name in hub.weight_names(published)):
            if (used := _USED.match(name)) and int(used["block"] or 0) < depth:
                weight = tuned[name].cpu() if name in tuned else read(name)
                if is_worth_rounding(weight):
                    weights |= dict(zip(hub.rounded_names(name), Rounded.of(weight), strict=True))
                else:
                    weights[name] = weight
    write_tensors(folder / "model.safetensors", weights)
    write_json(folder / "config.json", config | {"num_hidden_layers": depth})


def save_trained(file: Path, weights: Mapping[str, Tensor]) -> None:
    """Large tensors are saved in float16, which `load_state_dict` widens again."""
    write_tensors(file, {name: _halved(values) for name, values in weights.items()})


def _halved(values: Tensor) -> Tensor:
    if values.dtype != torch.float32 or values.numel() < _FEWEST_HALVED:
        return values
    half = values.half()
    return half if (half - values).norm() <= _HALVING_ERROR * values.norm() else values
