"""What differs between SAM and SAM 2: resizing, and the shape of an image's embedding."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from camoseg.errors import CamosegError
from camoseg.networks.layers import normalise
from camoseg.runtime import hub

_PATCH = 16


class SamEncoder(nn.Module):
    """SAM keeps an image's proportions and pads it to a square."""

    def __init__(self, model: Any, size: int) -> None:
        super().__init__()
        self.size, grid = size, size // _PATCH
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

    @staticmethod
    def embeddings(features: dict[str, Tensor]) -> Any:
        return features["image"]


class Sam2Encoder(nn.Module):
    """SAM 2 stretches an image to a square, and its decoder also takes two finer levels."""

    def __init__(self, model: Any, size: int) -> None:
        super().__init__()
        self.size = size
        self.vision, self.no_memory = model.vision_encoder, model.no_memory_embedding
        self.narrow_4, self.narrow_8 = model.mask_decoder.conv_s0, model.mask_decoder.conv_s1

    def view_size(self, size_hw: tuple[int, int]) -> tuple[int, int]:
        return self.size, self.size

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        stride_4, stride_8, stride_16 = self.vision(normalise(pixels)).fpn_hidden_states
        return {
            "stride_4": self.narrow_4(stride_4),
            "stride_8": self.narrow_8(stride_8),
            "image": stride_16 + self.no_memory.view(1, -1, 1, 1),
        }

    @staticmethod
    def embeddings(features: dict[str, Tensor]) -> Any:
        return [features["stride_4"], features["stride_8"], features["image"]]


def load_sam(folder: Path, size: int | None) -> tuple[Any, SamEncoder | Sam2Encoder]:
    """The transformers model, set up for images of `size`, and its image encoder.

    SAM 2 is as good at 512 pixels as at the 1024 it was trained on, so that is its default.
    """
    from transformers import Sam2Model, SamModel

    family = hub.read_config(folder).get("model_type")
    encoder: SamEncoder | Sam2Encoder
    if family == "sam":
        model = hub.load_pretrained(SamModel, folder)
        encoder = SamEncoder(model, size or model.config.vision_config.image_size)
    elif family in ("sam2", "sam2_video"):
        model = hub.load_pretrained(Sam2Model, folder)
        encoder = Sam2Encoder(model, size or 512)
    else:
        raise CamosegError(f"{folder} holds a {family} model. The teacher must be SAM or SAM 2.")
    model.prompt_encoder.input_image_size = encoder.size
    model.prompt_encoder.image_embedding_size = (encoder.size // _PATCH,) * 2
    return model, encoder
