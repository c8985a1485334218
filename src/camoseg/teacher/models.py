"""What differs between SAM and SAM 2: resizing, and the shape of an image's embedding."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from camoseg.errors import CamosegError
from camoseg.imaging.images import ImageFile
from camoseg.imaging.tiles import Crop
from camoseg.imaging.views import View
from camoseg.networks.layers import normalise
from camoseg.runtime import hub
from camoseg.runtime.fast_paths import agrees_with_stock
from camoseg.teacher.hiera import HieraBlock

PATCH = 16

_TRIAL_SIZE = 64


class Encoder(nn.Module, ABC):
    """(B, 3, H, W) uint8 views to named maps. `image` is the main map, at stride 16."""

    size: int

    def view(self, image: ImageFile, crop_xyxy: Crop | None = None) -> View:
        left, top, right, bottom = crop_xyxy or (0, 0, *image.size_hw[::-1])
        return View(image, self.view_size((bottom - top, right - left)), crop_xyxy)

    @abstractmethod
    def view_size(self, size_hw: tuple[int, int]) -> tuple[int, int]: ...

    @property
    @abstractmethod
    def blocks(self) -> Any:
        """The list of transformer blocks, each with an `attn.qkv`."""

    @abstractmethod
    def embeddings(self, features: dict[str, Tensor]) -> Any:
        """The features in the form that the model takes as `image_embeddings`."""


class SamEncoder(Encoder):
    """SAM keeps an image's proportions and pads it to a square."""

    def __init__(self, model: Any, size: int) -> None:
        super().__init__()
        self.size, grid = size, size // PATCH
        self.vision = model.vision_encoder
        positions = self.vision.pos_embed.permute(0, 3, 1, 2)
        if positions.shape[2] != grid:
            positions = functional.interpolate(positions, (grid, grid), mode="bicubic")
            self.vision.pos_embed = nn.Parameter(positions.permute(0, 2, 3, 1))
        self.vision.patch_embed.image_size = (size, size)
        model.config.prompt_encoder_config.image_embedding_size = grid

    def view_size(self, size_hw: tuple[int, int]) -> tuple[int, int]:
        height, width = (max(round(side * self.size / max(size_hw)), 1) for side in size_hw)
        return height, width

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        padding = 0, self.size - pixels.shape[3], 0, self.size - pixels.shape[2]
        return {"image": self.vision(functional.pad(normalise(pixels), padding)).last_hidden_state}

    @property
    def blocks(self) -> Any:
        return self.vision.layers

    def embeddings(self, features: dict[str, Tensor]) -> Any:
        return features["image"]


class Sam2Encoder(Encoder):
    """SAM 2 stretches an image to a square, and its decoder also takes two finer levels."""

    def view_size(self, size_hw: tuple[int, int]) -> tuple[int, int]:
        return self.size, self.size

    def embeddings(self, features: dict[str, Tensor]) -> Any:
        return [features["stride_4"], features["stride_8"], features["image"]]


class StockSam2Encoder(Sam2Encoder):
    """The encoder as transformers runs it."""

    def __init__(self, model: Any, size: int) -> None:
        super().__init__()
        self.size = size
        self.vision, self.no_memory = model.vision_encoder, model.no_memory_embedding
        self.at_4, self.at_8 = model.mask_decoder.conv_s0, model.mask_decoder.conv_s1

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        stride_4, stride_8, stride_16 = self.vision(normalise(pixels)).fpn_hidden_states
        return {
            "stride_4": self.at_4(stride_4),
            "stride_8": self.at_8(stride_8),
            "image": stride_16 + self.no_memory.view(1, -1, 1, 1),
        }

    @property
    def blocks(self) -> Any:
        return self.vision.backbone.blocks


class FastSam2Encoder(Sam2Encoder):
    """The same weights and outputs, with less work. It relies on transformers' internals."""

    positions: Tensor

    def __init__(self, model: Any, size: int) -> None:
        super().__init__()
        backbone = model.vision_encoder.backbone
        self.size, self.no_memory = size, model.no_memory_embedding
        self.patch_embed, self.stage_ends = backbone.patch_embed, backbone.stage_ends
        self.fast_blocks = nn.ModuleList(map(HieraBlock, backbone.blocks))
        self.at_32, self.at_16, at_8, at_4 = model.vision_encoder.neck.convs
        self.at_4 = _fuse_convolutions(at_4, model.mask_decoder.conv_s0)
        self.at_8 = _fuse_convolutions(at_8, model.mask_decoder.conv_s1)
        # The stock backbone computes the position embedding again for each image.
        whole = functional.interpolate(backbone.pos_embed, size // 4, mode="bicubic")
        window = backbone.pos_embed_window
        positions = (whole + window.tile([size // 4 // window.shape[2]] * 2)).detach()
        self.register_buffer("positions", positions.permute(0, 2, 3, 1).contiguous())

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        """The backbone and the neck, without the position maps that only videos need."""
        tokens = self.patch_embed(normalise(pixels)).contiguous() + self.positions
        levels = []
        for number, block in enumerate(self.blocks):
            tokens = block(tokens)
            if number in self.stage_ends:
                levels.append(tokens.permute(0, 3, 1, 2))
        stride_4, stride_8, stride_16, stride_32 = levels
        coarse = functional.interpolate(self.at_32(stride_32), scale_factor=2)
        return {
            "stride_4": self.at_4(stride_4),
            "stride_8": self.at_8(stride_8),
            "image": self.at_16(stride_16) + coarse + self.no_memory.view(1, -1, 1, 1),
        }

    @property
    def blocks(self) -> Any:
        return self.fast_blocks


def _sam2_encoder(model: Any, size: int) -> Sam2Encoder:
    """The fast encoder, unless it differs from the stock encoder on a small random image."""

    def trial() -> tuple[Tensor, Tensor]:
        pixels = torch.randint(256, (1, 3, _TRIAL_SIZE, _TRIAL_SIZE), dtype=torch.uint8)
        fast, stock = (k(model, _TRIAL_SIZE)(pixels) for k in (FastSam2Encoder, StockSam2Encoder))
        # Each level is scaled to a norm of 1, so that an error in any level shows.
        fast_flat, stock_flat = (
            torch.cat([(maps[name] / stock[name].norm()).flatten() for name in stock])
            for maps in (fast, stock)
        )
        return fast_flat, stock_flat

    if not agrees_with_stock("SAM 2's fast encoder", "transformers", trial, tolerance=1e-3):
        return StockSam2Encoder(model, size)
    encoder = FastSam2Encoder(model, size)
    # The stock blocks would keep the float32 weights in memory after they are quantised.
    model.vision_encoder.backbone.blocks = encoder.blocks
    return encoder


@torch.no_grad()
def _fuse_convolutions(first: Any, second: Any) -> nn.Module:
    """One 1x1 convolution that equals two in a row, and skips the wide map between them."""
    inner, outer = first.weight.flatten(1), second.weight.flatten(1)
    both: nn.Module = nn.utils.skip_init(nn.Conv2d, first.in_channels, second.out_channels, 1)
    weights = {"weight": (outer @ inner)[..., None, None], "bias": outer @ first.bias + second.bias}
    both.load_state_dict(weights)
    return both


def load_sam(folder: Path, size: int | None) -> tuple[Any, Encoder]:
    """The transformers model, set up for images of `size`, and its image encoder.

    SAM 2 is as good at 512 pixels as at the 1024 it was trained on, so that is its default.
    """
    from transformers import Sam2Model, SamModel

    family = hub.read_config(folder).get("model_type")
    encoder: Encoder
    if family == "sam":
        model = hub.load_pretrained(SamModel, folder)
        encoder = SamEncoder(model, size or model.config.vision_config.image_size)
    elif family in ("sam2", "sam2_video"):
        model = hub.load_pretrained(Sam2Model, folder)
        encoder = _sam2_encoder(model, size or 512)
    else:
        raise CamosegError(f"{folder} holds a {family} model. The teacher must be SAM or SAM 2.")
    model.prompt_encoder.input_image_size = encoder.size
    model.prompt_encoder.image_embedding_size = (encoder.size // PATCH,) * 2
    model.prompt_encoder.mask_input_size = (encoder.size // 4,) * 2
    return model, encoder
