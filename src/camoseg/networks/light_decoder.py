"""The default student's trainable part: a light decoder of DINOv2's features."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from camoseg.networks.layers import conv_block, normalise, resize

_FINE_WIDTH = 16
_SHARPENING = 1.25  # of the logits in use: it clears faint haze from a map, and changes no mask


class LightDecoder(nn.Module):
    """Finds the object among the patches, then corrects its outline from the pixels."""

    def __init__(self, channels: int, width: int = 64, dropout: float = 0.3) -> None:
        super().__init__()
        self.dropout = nn.Dropout2d(dropout)  # whole channels, or neighbours would fill the gaps
        self.project = nn.Conv2d(channels, width, 1)
        self.context = conv_block(width, width)
        self.coarse = nn.Conv2d(width, 1, 1)
        self.narrow = conv_block(width, 2 * _FINE_WIDTH, 1)
        self.middle = conv_block(2 * _FINE_WIDTH, _FINE_WIDTH)
        self.detail = nn.Conv2d(3, _FINE_WIDTH, 4, stride=2, padding=1)
        self.fine = nn.Sequential(
            conv_block(2 * _FINE_WIDTH, _FINE_WIDTH), nn.Conv2d(_FINE_WIDTH, 1, 3, padding=1)
        )

    def forward(self, pixels: Tensor, patches: Tensor) -> dict[str, Tensor]:
        grid = functional.gelu(self.project(self.dropout(patches.float())))
        grid = grid.contiguous(memory_format=torch.channels_last)
        grid = grid + self.context(grid)
        detail = self.detail(normalise(pixels).contiguous(memory_format=torch.channels_last)).relu()
        size_hw = detail.shape[2:]
        middle = self.middle(resize(self.narrow(grid), [side // 2 for side in size_hw]))
        correction = self.fine(torch.cat([resize(middle, size_hw), detail], dim=1))
        logits = resize(self.coarse(grid), size_hw) + correction
        return {"logits": logits if self.training else logits * _SHARPENING}
