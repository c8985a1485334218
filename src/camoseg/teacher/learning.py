"""SAM with trainable adapters. With the adapters switched off, it is the original SAM."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from camoseg.networks.papers.fora import AdaptedQkv, ForaSettings
from camoseg.runtime import hub
from camoseg.runtime.frozen import Features, lower_precision
from camoseg.runtime.hardware import Hardware
from camoseg.teacher.adapters import Adapter, attach
from camoseg.teacher.models import PATCH, load_sam
from camoseg.teacher.teacher import TeacherSettings

_MASK_STRIDE = 4


@dataclass(frozen=True)
class Branch:
    """SAM's outputs for one picture."""

    logits: Tensor  # (boxes, h/4, w/4), without padding
    embedding: Tensor  # (1, C, side/16, side/16) as the decoder took it, with padding
    grid_hw: tuple[int, int]

    def unpadded(self, maps: Tensor) -> Tensor:
        """(C, h/16, w/16) from maps like `embedding`."""
        return maps[0, :, : self.grid_hw[0], : self.grid_hw[1]]


class LearningSam:
    def __init__(
        self, teacher: TeacherSettings, fora: ForaSettings, hardware: Hardware, *, recompute: bool
    ) -> None:
        """`recompute` is gradient checkpointing: less memory for more time."""
        self._folder, self._name, self._fora = hub.fetch(teacher.model), teacher.model, fora
        self.model, self.encoder = load_sam(self._folder, teacher.size)
        both = nn.ModuleList([self.model, self.encoder]).eval().requires_grad_(False)
        # Otherwise SAM 2 replaces an unstable mask with another head's, and the loss would train
        # that head.
        self.model.mask_decoder.dynamic_multimask_via_stability = False
        self.adapters = attach(self.encoder, fora)
        if hardware.precision != "float16":  # training in float16 would need loss scaling
            lower_precision(self.encoder, hardware, passes_gradients=True)
        if recompute:
            for number, block in enumerate(self.encoder.blocks):
                self.encoder.blocks[number] = _Checkpointed(block)
        both.to(hardware.device)

    def predict(self, pixels: Tensor, boxes_xyxy: Tensor) -> list[Branch]:
        """A branch for each of (B, 3, H, W) pictures, all with the same (N, 4) boxes."""
        features = self.encoder(pixels)
        each = (
            {name: maps[index, None].float() for name, maps in features.items()}
            for index in range(len(pixels))
        )
        with torch.autocast(pixels.device.type, enabled=False):
            return [self._decode(one, boxes_xyxy, *pixels.shape[2:]) for one in each]

    @contextmanager
    def original(self) -> Iterator[None]:
        layers = [layer for layer in self.encoder.modules() if isinstance(layer, AdaptedQkv)]
        try:
            for layer in layers:
                layer.is_on = False
            with torch.no_grad():
                yield
        finally:
            for layer in layers:
                layer.is_on = True

    def adapter(self) -> Adapter:
        digest = hub.weights_digest(self._folder)
        return Adapter(self.adapters.state_dict(), self._fora, self._name, digest)

    def _decode(self, features: Features, boxes_xyxy: Tensor, height: int, width: int) -> Branch:
        output = self.model(
            image_embeddings=self.encoder.embeddings(features),
            input_boxes=boxes_xyxy[None] - 0.5,  # SAM takes pixel indices
            multimask_output=False,
        )
        rows, columns = math.ceil(height / _MASK_STRIDE), math.ceil(width / _MASK_STRIDE)
        grid_hw = math.ceil(height / PATCH), math.ceil(width / PATCH)
        return Branch(output.pred_masks[0, :, 0, :rows, :columns], features["image"], grid_hw)


class _Checkpointed(nn.Module):
    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.block = block

    def forward(self, *arguments: Any, **options: Any) -> Any:
        return checkpoint(self.block, *arguments, use_reentrant=False, **options)
