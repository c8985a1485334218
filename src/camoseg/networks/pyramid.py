"""A fully trained student: any timm encoder under a plain feature pyramid."""

from torch import Tensor, nn

from camoseg.networks.layers import conv, conv_block, normalise, resize
from camoseg.networks.timm_encoder import TimmEncoder


class Pyramid(nn.Module):
    def __init__(self, encoder: TimmEncoder, width: int = 32) -> None:
        super().__init__()
        self.encoder = encoder
        self.sides = nn.ModuleList(conv_block(count, width, 1) for count in encoder.channels)
        self.merges = nn.ModuleList(conv_block(width, width) for _ in encoder.channels[1:])
        self.head = conv(width, 1)

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        levels = self.encoder(normalise(pixels))
        *finer, state = (side(level) for side, level in zip(self.sides, levels, strict=True))
        for merge, level in zip(self.merges, reversed(finer), strict=True):
            state = merge(level + resize(state, level.shape[2:]))
        return {"logits": self.head(state)}
