"""The student that a recipe trains: its settings, and how each network is built."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from camoseg.errors import CamosegError
from camoseg.networks import own
from camoseg.networks.dinov2 import PATCH, DinoEncoder
from camoseg.networks.fine_decoder import FineDecoder
from camoseg.networks.heads import Heads
from camoseg.networks.light_decoder import LightDecoder
from camoseg.networks.papers.fcl_cod import AttentionPart, FclCodNetwork
from camoseg.networks.papers.patch_pyramid import PatchPyramid
from camoseg.networks.papers.prnet import PrNet
from camoseg.networks.papers.st_sam import StSamNetwork
from camoseg.networks.pyramid import Pyramid
from camoseg.networks.timm_encoder import STRIDES, TimmEncoder
from camoseg.networks.tuned_dinov2 import TunedDino
from camoseg.runtime import hub
from camoseg.settings import Settings

CONVNEXT_TINY = "timm/convnext_tiny.fb_in22k_ft_in1k"
LONGEST_ASPECT = 7  # a longer view would have too few patches across it

Name = Literal[
    "dino", "pyramid", "st-sam", "prnet", "fcl-cod", "dino-st-sam", "dino-fcl-cod", "own"
]

_ON_DINO = "dino", "dino-st-sam", "dino-fcl-cod"
_NO_HEADS = Heads()
_EARLY_BLOCKS = 0.3, 0.6  # of the depth: the fine decoder also takes these, for their textures


class _Defaults(NamedTuple):
    encoder: str
    size: int
    multiple: int  # student.size must be a multiple of this


_DEFAULTS = {
    "dino": _Defaults("facebook/dinov2-base", 448, PATCH),
    "pyramid": _Defaults(CONVNEXT_TINY, 384, 1),
    "st-sam": _Defaults("timm/convnext_base.fb_in22k_ft_in1k_384", 384, 32),
    "prnet": _Defaults("timm/pvt_v2_b1.in1k", 384, 32),
    "fcl-cod": _Defaults("timm/pvt_v2_b4.in1k", 384, 64),
    "dino-st-sam": _Defaults("facebook/dinov2-base", 448, 56),
    "dino-fcl-cod": _Defaults("facebook/dinov2-base", 448, 112),
    "own": _Defaults("", 384, 1),
}


class StudentSettings(Settings):
    network: Name = "dino"
    encoder: str = _DEFAULTS["dino"].encoder  # a hub name or a folder
    size: int = Field(default=448, ge=32, le=2048)  # images are stretched to this square
    # dino only: a view's width over its height, at the same area; 1 unless a recipe chooses
    aspect: float | None = Field(default=None, ge=1 / LONGEST_ASPECT, le=LONGEST_ASPECT)
    blocks: tuple[PositiveInt, ...] = Field(default=(10,), min_length=1)  # of a DINOv2
    tuned_blocks: NonNegativeInt = 0  # dino only: how many learn, counting back from the last
    # dino only: light unless a recipe chooses; wide is the light decoder with more context
    decoder: Literal["auto", "light", "wide", "fine"] = "auto"
    # dino only: each view's brightness and contrast are evened out; off unless a recipe chooses
    evens_exposure: bool | None = None
    second_look: bool = False  # prediction looks again, at the mirror image and if it can close up
    pretrained: bool = True  # timm encoders: false starts from random weights
    frozen_stages: int = Field(default=0, ge=0, le=len(STRIDES))  # of a pretrained timm encoder
    attention: tuple[AttentionPart, ...] = get_args(AttentionPart)  # fcl-cod only
    width: int = Field(default=64, ge=4, le=256, multiple_of=4)  # of the two papers' decoders

    @classmethod
    def usual(cls, network: Name) -> "StudentSettings":
        encoder, size, _ = _DEFAULTS[network]
        return cls(network=network, encoder=encoder, size=size)

    def implied(self, changes: Mapping[str, object]) -> dict[str, object]:
        """Changing the network also changes the encoder, and to or from DINOv2 also the size."""
        network = str(changes.get("network"))
        if network not in _DEFAULTS or network == self.network:
            return {}
        encoder, size, multiple = _DEFAULTS[network]
        keeps_size = network not in _ON_DINO and not self.has_dino
        return {"encoder": encoder, "size": _nearest(self.size, multiple) if keeps_size else size}

    def ignored(self) -> dict[str, str]:
        has_effect = {
            "encoder": self.network != "own",
            "blocks": self.has_dino,
            "tuned_blocks": self.network == "dino",
            "aspect": self.network == "dino",
            "decoder": self.network == "dino",
            "evens_exposure": self.network == "dino",
            "pretrained": self.pretrained or self.network not in (*_ON_DINO, "own"),
            "frozen_stages": self.network not in (*_ON_DINO, "own"),
            "attention": self.network.endswith("fcl-cod"),
            "width": self.network.endswith(("st-sam", "fcl-cod")),
        }
        cause = f"student.network is {self.network}"
        ignored = {key: cause for key, is_used in has_effect.items() if not is_used}
        if not self.pretrained:
            ignored["frozen_stages"] = "student.pretrained is false"
        return ignored

    def untuned(self) -> "StudentSettings":
        return self.model_copy(update={"tuned_blocks": 0})

    @property
    def size_hw(self) -> tuple[int, int]:
        """The size to which each image is stretched."""
        if self.aspect is None:
            return self.size, self.size
        longer = math.sqrt(self.aspect)
        return _nearest(self.size / longer, PATCH), _nearest(self.size * longer, PATCH)

    @property
    def has_dino(self) -> bool:
        return self.network in _ON_DINO

    @property
    def has_frozen_encoder(self) -> bool:
        return self.has_dino and not self.tuned_blocks

    @property
    def has_cached_features(self) -> bool:
        """Whether some blocks are frozen, so that training sees their features and not pictures."""
        return self.has_dino and self.tuned_blocks < max(self.blocks)

    @property
    def has_fine_decoder(self) -> bool:
        return self.network == "dino" and self.decoder == "fine"


@dataclass(frozen=True)
class Student:
    """A frozen, cacheable part and a trainable part.

    `frozen` takes (B, 3, *size_hw) uint8 to named (B, C, h, w) maps, `pixels` among them. The
    trainable part takes those by name. It returns `logits`, (B, 1, h, w) at any size, and any
    named extras.
    """

    settings: StudentSettings
    frozen: nn.Module
    frozen_folder: Path | None  # where DINOv2's published weights lie; None for other students
    new_trainable: Callable[[], nn.Module]
    pretrained_parts: tuple[str, ...] = ()  # name prefixes of the pretrained, trainable weights

    def frozen_identity(self) -> str:
        settings = self.settings
        if self.frozen_folder is None or not settings.has_cached_features:
            return "pixels"
        fine = " fine" * settings.has_fine_decoder + " even" * bool(settings.evens_exposure)
        tuned = f" less {settings.tuned_blocks}" * bool(settings.tuned_blocks)
        return f"dino {hub.weights_digest(self.frozen_folder)} {settings.blocks}{fine}{tuned}"


class _PixelsOnly(nn.Module):
    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        return {"pixels": pixels}


def build_student(
    settings: StudentSettings, network: own.Network | None = None, heads: Heads = _NO_HEADS
) -> Student:
    """`network` is the user's own, for the `own` student. Only the `dino` student takes `heads`."""
    if settings.network == "own":
        if network is None:
            raise CamosegError("This student is your own class. Give it as network= in Python.")
        new = partial(own.OwnNetwork, network)
        return Student(settings, _PixelsOnly(), None, new, own.PRETRAINED_PARTS)
    if settings.network == "dino":
        return _dino_student(settings, heads)
    _require_multiple(settings.size, _DEFAULTS[settings.network].multiple)
    if settings.has_dino:
        return _paper_on_dino(settings.untuned())

    decoders: dict[str, Callable[[TimmEncoder], nn.Module]] = {
        "pyramid": Pyramid,
        "prnet": PrNet,
    }
    decoder = decoders.get(settings.network, partial(_paper_network, settings))
    architecture, weights = _find_timm_model(settings.encoder, pretrained=settings.pretrained)
    # A saved model includes the encoder's weights, so its settings name only the architecture.
    saved = settings.model_copy(update={"encoder": architecture, "pretrained": False})
    return Student(
        saved,
        _PixelsOnly(),
        None,
        lambda: decoder(_timm_encoder(architecture, weights, settings)),
        ("encoder.",) if weights else (),
    )


def _paper_network(settings: StudentSettings, encoder: TimmEncoder | PatchPyramid) -> nn.Module:
    if settings.network.endswith("st-sam"):
        return StSamNetwork(encoder, settings.width)
    return FclCodNetwork(encoder, settings.attention, settings.width)


def _paper_on_dino(settings: StudentSettings) -> Student:
    folder = hub.fetch(settings.encoder)
    dino = _dino(folder, settings)
    return Student(
        settings, dino, folder, lambda: _paper_network(settings, PatchPyramid(dino.channels))
    )


def _dino_student(settings: StudentSettings, heads: Heads) -> Student:
    folder = hub.fetch(settings.encoder)
    encoder = _dino(folder, settings)
    new_decoder: Callable[[], nn.Module] = (
        partial(FineDecoder, encoder.channels, heads)
        if settings.has_fine_decoder
        else partial(LightDecoder, encoder.channels, heads, is_wide=settings.decoder == "wide")
    )
    if not settings.tuned_blocks:
        return Student(settings, encoder, folder, new_decoder)

    def new_tuned() -> TunedDino:
        config = hub.read_config(folder)
        with hub.reading_weights(folder, f"{config['model_type']}.") as read:
            return TunedDino(config, read, encoder, new_decoder())

    frozen = encoder if settings.has_cached_features else _PixelsOnly()
    return Student(settings, frozen, folder, new_tuned, ("blocks.",))


def _dino(folder: Path, settings: StudentSettings) -> DinoEncoder:
    config = hub.read_config(folder)
    if config.get("model_type") not in ("dinov2", "dinov2_with_registers"):
        raise CamosegError(
            f"{settings.encoder} is not a DINOv2. For a timm encoder, set student.network=pyramid."
        )
    patch, depth, last = config["patch_size"], config["num_hidden_layers"], max(settings.blocks)
    if last > depth:
        raise CamosegError(f"{settings.encoder} has {depth} blocks. Set student.blocks=[{depth}].")
    if settings.tuned_blocks > last:
        raise CamosegError(f"Only {last} blocks are run. Set student.tuned_blocks={last} or fewer.")
    _require_multiple(settings.size, patch)
    blocks = set(settings.blocks)
    if settings.has_fine_decoder and len(blocks) == 1:
        blocks |= {max(round(last * share), 1) for share in _EARLY_BLOCKS}
    with hub.reading_weights(folder, f"{config['model_type']}.") as read:
        picture = (FineDecoder if settings.has_fine_decoder else LightDecoder).picture
        return DinoEncoder(
            config,
            read,
            sorted(blocks),
            settings.size,
            picture,
            settings.tuned_blocks,
            evens_exposure=bool(settings.evens_exposure),
        )


def _find_timm_model(name: str, *, pretrained: bool) -> tuple[str, Path | None]:
    """The architecture's name, and the folder with its weights."""
    import timm

    folder = hub.fetch(name) if pretrained else None
    named = name.removeprefix("timm/").partition(".")[0]
    architecture = hub.read_config(folder).get("architecture", "") if folder else named
    if not timm.is_model(architecture) or ":" in architecture:
        raise CamosegError(
            f"{name} is not a timm model. Set student.encoder to one, such as {CONVNEXT_TINY}."
        )
    return architecture, folder


def _timm_encoder(
    architecture: str, weights: Path | None, settings: StudentSettings
) -> TimmEncoder:
    try:
        with hub.loading(weights or Path(architecture)):
            encoder = TimmEncoder(architecture, weights, settings.size)
    except (AssertionError, IndexError):
        raise CamosegError(
            f"{architecture} cannot give {len(STRIDES)} levels of features at {settings.size} "
            "pixels. Set another student.encoder or student.size."
        ) from None
    encoder.freeze(settings.frozen_stages if weights else 0)
    return encoder


def _require_multiple(size: int, multiple: int) -> None:
    if size != (nearest := _nearest(size, multiple)):
        raise CamosegError(f"student.size must be a multiple of {multiple}, such as {nearest}.")


def _nearest(size: float, multiple: int) -> int:
    return max(round(size / multiple), 1) * multiple
