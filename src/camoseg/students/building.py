"""What every recipe trains, and how each kind is built."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from pydantic import Field, PositiveInt
from torch import Tensor, nn

from camoseg.errors import CamosegError
from camoseg.networks import own
from camoseg.networks.dinov2 import DinoEncoder
from camoseg.networks.light_decoder import LightDecoder
from camoseg.networks.papers.fcl_cod import AttentionPart, FclCodNetwork
from camoseg.networks.papers.prnet import PrNet
from camoseg.networks.papers.st_sam import StSamNetwork
from camoseg.networks.pyramid import Pyramid
from camoseg.networks.timm_encoder import STRIDES, TimmEncoder
from camoseg.runtime import hub
from camoseg.settings import Settings

CONVNEXT_TINY = "timm/convnext_tiny.fb_in22k_ft_in1k"

Name = Literal["dino", "pyramid", "st-sam", "prnet", "fcl-cod", "own"]


class _Usual(NamedTuple):
    encoder: str
    size: int
    multiple: int  # what any size must divide by


_USUAL = {
    "dino": _Usual("facebook/dinov2-base", 448, 14),
    "pyramid": _Usual(CONVNEXT_TINY, 384, 1),
    "st-sam": _Usual("timm/convnext_base.fb_in22k_ft_in1k_384", 384, 32),
    "prnet": _Usual("timm/pvt_v2_b1.in1k", 384, 32),
    "fcl-cod": _Usual("timm/pvt_v2_b4.in1k", 384, 64),
    "own": _Usual("", 384, 1),
}


class StudentSettings(Settings):
    network: Name = "dino"
    encoder: str = _USUAL["dino"].encoder  # a hub name or a folder
    size: int = Field(default=448, ge=32, le=2048)  # images are stretched to this square
    blocks: tuple[PositiveInt, ...] = Field(default=(10,), min_length=1)  # dino: those used
    pretrained: bool = True  # timm encoders: false starts from random weights
    attention: tuple[AttentionPart, ...] = get_args(AttentionPart)  # fcl-cod: the parts used

    @classmethod
    def usual(cls, network: Name) -> "StudentSettings":
        encoder, size, _ = _USUAL[network]
        return cls(network=network, encoder=encoder, size=size)

    def implied(self, changes: Mapping[str, object]) -> dict[str, object]:
        """Another network brings its own encoder. Only to or from `dino` does the size change."""
        network = str(changes.get("network"))
        if network not in _USUAL or network == self.network:
            return {}
        encoder, size, multiple = _USUAL[network]
        is_alike = "dino" not in (network, self.network)
        return {"encoder": encoder, "size": _nearest(self.size, multiple) if is_alike else size}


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


def build_student(settings: StudentSettings, network: own.Network | None = None) -> Student:
    """`network` is the user's own, where the settings call for that."""
    if settings.network == "own":
        if network is None:
            raise CamosegError("This student is your own class. Give it as network= in Python.")
        new = partial(own.OwnNetwork, network)
        return Student(settings, _JustPixels(), None, new, own.PRETRAINED_PARTS)
    if settings.network == "dino":
        folder = hub.fetch(settings.encoder)
        encoder = _dino(folder, settings)
        return Student(settings, encoder, folder, partial(LightDecoder, encoder.channels))

    decoders: dict[str, Callable[[TimmEncoder], nn.Module]] = {
        "pyramid": Pyramid,
        "st-sam": StSamNetwork,
        "prnet": PrNet,
        "fcl-cod": partial(FclCodNetwork, parts=settings.attention),
    }
    decoder = decoders[settings.network]
    _require_multiple(settings.size, _USUAL[settings.network].multiple)
    architecture, weights = _find_timm_model(settings.encoder, pretrained=settings.pretrained)
    # A saved model has these weights among its own, so it need only name the architecture.
    saved = settings.model_copy(update={"encoder": architecture, "pretrained": False})
    return Student(
        saved,
        _JustPixels(),
        None,
        lambda: decoder(_timm_encoder(architecture, weights, settings.size)),
        ("encoder.",) if weights else (),
    )


def _dino(folder: Path, settings: StudentSettings) -> DinoEncoder:
    config = hub.read_config(folder)
    if config.get("model_type") not in ("dinov2", "dinov2_with_registers"):
        raise CamosegError(
            f"{settings.encoder} is not a DINOv2. For a timm encoder, set student.network=pyramid."
        )
    patch, depth, last = config["patch_size"], config["num_hidden_layers"], max(settings.blocks)
    if last > depth:
        raise CamosegError(f"{settings.encoder} has {depth} blocks. Set student.blocks=[{depth}].")
    _require_multiple(settings.size, patch)
    with hub.reading_weights(folder, f"{config['model_type']}.") as read:
        return DinoEncoder(config, read, sorted(set(settings.blocks)), settings.size)


def _find_timm_model(name: str, *, pretrained: bool) -> tuple[str, Path | None]:
    """The architecture's name, and the folder with its weights."""
    import timm

    folder = hub.fetch(name) if pretrained else None
    named = name.removeprefix("timm/").partition(".")[0]
    architecture = hub.read_config(folder).get("architecture", "") if folder else named
    if not timm.is_model(architecture) or ":" in architecture:
        raise CamosegError(
            f"{name} is not a timm model. Set student.encoder to one, such as "
            "timm/convnext_tiny.fb_in22k_ft_in1k."
        )
    return architecture, folder


def _timm_encoder(architecture: str, weights: Path | None, size: int) -> TimmEncoder:
    try:
        with hub.loading(weights or Path(architecture)):
            return TimmEncoder(architecture, weights, size)
    except (AssertionError, IndexError):
        raise CamosegError(
            f"{architecture} cannot give {len(STRIDES)} levels of features at {size} pixels. "
            "Set another student.encoder or student.size."
        ) from None


def _require_multiple(size: int, multiple: int) -> None:
    if size != (nearest := _nearest(size, multiple)):
        raise CamosegError(f"student.size must be a multiple of {multiple}, such as {nearest}.")


def _nearest(size: int, multiple: int) -> int:
    return max(round(size / multiple), 1) * multiple
