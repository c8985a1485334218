"""What every recipe trains, and how each kind is built."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, PositiveInt
from torch import Tensor, nn

from camoseg.errors import CamosegError
from camoseg.networks.dino import DinoEncoder, LightDecoder
from camoseg.networks.pyramid import Pyramid
from camoseg.runtime import hub
from camoseg.settings import Settings


class StudentSettings(Settings):
    network: Literal["dino", "pyramid"] = "dino"
    encoder: str = "facebook/dinov2-base"  # a hub name or a folder
    size: int = Field(default=448, ge=32, le=2048)  # images are stretched to this square
    blocks: tuple[PositiveInt, ...] = Field(
        default=(10,), min_length=1
    )  # dino: whose output is used
    pretrained: bool = True  # timm encoders: false starts from random weights


@dataclass(frozen=True)
class Student:
    """A frozen, cacheable part and a trainable part.

    `frozen` takes (B, 3, size, size) uint8 to named (B, C, h, w) maps, `pixels` among them. The
    trainable part takes those by name. It returns `logits`, (B, 1, h, w) at any size, and any
    named extras.
    """

    settings: StudentSettings
    frozen: nn.Module
    frozen_folder: Path | None  # where the frozen weights lie; None if there are none
    new_trainable: Callable[[], nn.Module]
    pretrained_parts: tuple[str, ...] = ()  # of the trainable part, as prefixes of names

    def frozen_identity(self) -> str:
        if self.frozen_folder is None:
            return "pixels"
        return f"dino {hub.weights_digest(self.frozen_folder)} {self.settings.blocks}"


class _JustPixels(nn.Module):
    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        return {"pixels": pixels}


def build_student(settings: StudentSettings) -> Student:
    if settings.network == "dino":
        folder = hub.fetch(settings.encoder)
        encoder = _dino(folder, settings)
        return Student(settings, encoder, folder, partial(LightDecoder, encoder.channels))
    architecture, weights = _timm_source(settings)
    # A saved model has these weights among its own, so it need only name the architecture.
    saved = settings.model_copy(update={"encoder": architecture, "pretrained": False})
    return Student(
        saved,
        _JustPixels(),
        None,
        lambda: Pyramid(_timm_encoder(architecture, weights)),
        ("encoder.",) if weights else (),
    )


def _dino(folder: Path, settings: StudentSettings) -> DinoEncoder:
    from transformers import AutoModel

    config = hub.read_config(folder)
    if config.get("model_type") not in ("dinov2", "dinov2_with_registers"):
        raise CamosegError(
            f"{settings.encoder} is not a DINOv2. For a timm encoder, set student.network=pyramid."
        )
    patch, depth, last = config["patch_size"], config["num_hidden_layers"], max(settings.blocks)
    if last > depth:
        raise CamosegError(f"{settings.encoder} has {depth} blocks. Set student.blocks=[{depth}].")
    if settings.size % patch:
        nearest = round(settings.size / patch) * patch
        raise CamosegError(f"student.size must be a multiple of {patch}, such as {nearest}.")
    model = hub.load_pretrained(AutoModel, folder)
    del model.encoder.layer[last:]
    return DinoEncoder(model, sorted(set(settings.blocks)))


def _timm_source(settings: StudentSettings) -> tuple[str, Path | None]:
    """The architecture's name, and the folder with its weights."""
    import timm

    folder = hub.fetch(settings.encoder) if settings.pretrained else None
    named = settings.encoder.removeprefix("timm/").partition(".")[0]
    architecture = hub.read_config(folder).get("architecture", "") if folder else named
    if not timm.is_model(architecture) or ":" in architecture:
        raise CamosegError(
            f"{settings.encoder} is not a timm model. Set student.encoder to one, such as "
            "timm/convnext_tiny.fb_in22k_ft_in1k."
        )
    return architecture, folder


def _timm_encoder(architecture: str, weights: Path | None) -> Any:
    import timm

    source = {"file": str(weights / "model.safetensors")} if weights else None
    with hub.loading(weights or Path(architecture)):
        return timm.create_model(
            architecture,
            pretrained=weights is not None,
            pretrained_cfg_overlay=source,
            features_only=True,
            out_indices=(-4, -3, -2, -1),
        )
