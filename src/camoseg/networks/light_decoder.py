"""A light decoder of DINOv2's features, for objects that span many patches."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from camoseg.networks.heads import ClassHead, DroppedProjection, Heads, PresenceHead
from camoseg.networks.layers import conv, conv_block, normalise, resize

SHARPENING = 1.5  # of the logits in prediction: it clears faint haze, and changes no mask

_FINE_WIDTH = 16
_DILATIONS = 2, 4
_CENTRING = 0.5  # the share of the image's mean feature that is taken from each patch
_PIXELS_PER_PATCH = 8  # along a side, in the reduced picture


class LightDecoder(nn.Module):
    """Finds the object among the patches, then corrects its outline from the pixels.

    With `is_wide`, a patch is judged beside the whole image's mean feature and the 15 x 15 patches
    round it. Otherwise it is judged beside its neighbours alone.
    """

    def __init__(
        self,
        channels: int,
        heads: Heads,
        width: int = 64,
        dropout: float = 0.3,
        *,
        is_wide: bool = False,
    ) -> None:
        super().__init__()
        self.project = DroppedProjection(channels, width, dropout)
        self.context = conv_block(width, width)
        self.wider = nn.ModuleList(
            conv_block(width, width, dilation=d) for d in _DILATIONS * is_wide
        )
        self.coarse = nn.Conv2d(width, 1, 1)
        self.narrow = conv_block(width, 2 * _FINE_WIDTH, 1)
        self.middle = conv_block(2 * _FINE_WIDTH, _FINE_WIDTH)
        self.detail = nn.Conv2d(3, _FINE_WIDTH, 4, stride=2, padding=1)
        self.fine = nn.Sequential(conv_block(2 * _FINE_WIDTH, _FINE_WIDTH), conv(_FINE_WIDTH, 1))
        self.presence = PresenceHead(channels)
        self.cores = conv(2 * _FINE_WIDTH, 1) if heads.cores else None
        self.classes = (
            ClassHead(channels, width, heads.classes, dropout) if heads.classes > 1 else None
        )

    @staticmethod
    def picture(pixels: Tensor, grid_hw: Sequence[int]) -> Tensor:
        """The picture at a reduced size, as uint8."""
        size_hw = [_PIXELS_PER_PATCH * patches for patches in grid_hw]
        reduced = functional.interpolate(pixels.float(), size_hw, mode="bilinear", antialias=True)
        return reduced.round().to(torch.uint8)

    def forward(self, pixels: Tensor, patches: Tensor) -> dict[str, Tensor]:
        patches = patches.float()
        grid = self.project(patches)
        if self.wider:
            grid = grid - _CENTRING * grid.mean(dim=(2, 3), keepdim=True)
        grid = functional.gelu(grid)
        for layer in (self.context, *self.wider):
            grid = grid + layer(grid)
        detail = self.detail(normalise(pixels).contiguous(memory_format=torch.channels_last)).relu()
        size_hw = detail.shape[2:]
        middle = self.middle(resize(self.narrow(grid), [side // 2 for side in size_hw]))
        joined = torch.cat([resize(middle, size_hw), detail], dim=1)
        correction = self.fine(joined)
        outputs = {"logits": resize(self.coarse(grid), size_hw) + correction}
        if self.cores is not None:
            outputs["cores"] = self.cores(joined)
        if self.classes is not None:
            outputs["classes"] = self.classes(patches, grid)
        if not self.training:
            outputs |= self.presence(outputs["logits"].float() * SHARPENING, patches)
        return outputs
