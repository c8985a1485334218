"""Any timm model as the encoder of a fully trained student."""

from pathlib import Path

import torch
from torch import Tensor, nn

from camoseg.networks.layers import resize

STRIDES = (4, 8, 16, 32)


class TimmEncoder(nn.Module):
    """Normalised (B, 3, H, W) to four (B, C, h, w) levels at `STRIDES`, for any model."""

    def __init__(self, architecture: str, weights: Path | None, size: int) -> None:
        import timm

        super().__init__()
        defaults = timm.get_pretrained_cfg(architecture)
        # Some transformers take one size only, which is fixed when they are built.
        self.only_size = size if defaults and defaults.fixed_input_size else None
        self.model = timm.create_model(
            architecture,
            pretrained=weights is not None,
            pretrained_cfg_overlay={"file": str(weights / "model.safetensors")}
            if weights
            else None,
            features_only=True,
            out_indices=tuple(range(-len(STRIDES), 0)),
            img_size=self.only_size,
        )
        self.channels: list[int] = self.model.feature_info.channels()  # type: ignore[union-attr,operator]
        self.is_channels_last = getattr(self.model, "output_fmt", "NCHW") == "NHWC"

    def freeze(self, stages: int) -> None:
        """Fix the weights that make the first `stages` levels, so no gradient goes through them."""
        levels = self.model.feature_info.module_name()[:stages]  # type: ignore[union-attr,operator]
        # timm's wrappers spell a module such as stages.0 as stages_0.
        prefixes = [f".{level}.".replace("_", ".") for level in levels]
        is_frozen = False  # true from the last weight of those levels back to the stem
        for name, weight in reversed([*self.model.named_parameters(prefix="model")]):
            is_frozen |= any(prefix in name.replace("_", ".") for prefix in prefixes)
            weight.requires_grad_(not is_frozen)

    def forward(self, images: Tensor) -> list[Tensor]:
        height, width = images.shape[2:]
        images = resize(images, (self.only_size,) * 2) if self.only_size else images
        levels = self.model(images.contiguous(memory_format=torch.channels_last))
        return [
            resize(
                level.permute(0, 3, 1, 2) if self.is_channels_last else level,
                (height // stride, width // stride),
            ).contiguous(memory_format=torch.channels_last)
            for level, stride in zip(levels, STRIDES, strict=True)
        ]
