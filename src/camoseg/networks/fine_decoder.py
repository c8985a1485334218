"""A decoder of DINOv2's features for objects that are thin, tiny or intricate."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from camoseg.networks.heads import ClassHead, DroppedProjection, Heads, PresenceHead
from camoseg.networks.layers import BatchNorm, conv, conv_block, deviations, resize
from camoseg.networks.light_decoder import SHARPENING

_WIDTH = 16  # at half the picture's size; twice that at a quarter, and three times at an eighth
_FIRST_LOGIT = -2  # such objects cover little of a picture
_CORE_BLUR = 7  # pixels
_SURE_LOGIT, _SURE_PATCHES = 3, 9  # see `_without_faint_marks`


class FineDecoder(nn.Module):
    """A small U-Net on the whole picture, with the patch features added at its deepest level.

    It gives a logit for every pixel. All its layers are local, so it can learn from crops.
    """

    def __init__(self, channels: int, heads: Heads, width: int = 64, dropout: float = 0.3) -> None:
        super().__init__()
        one, two, three = _WIDTH, 2 * _WIDTH, 3 * _WIDTH
        self.project = DroppedProjection(channels, width, dropout)
        self.context = conv_block(width, width)
        self.narrow = conv(width, three, 1)
        self.down_2 = nn.Sequential(
            nn.Conv2d(3, one, 4, stride=2, padding=1, bias=False), BatchNorm(one), nn.ReLU()
        )
        self.down_4 = nn.Sequential(conv_block(one, two, stride=2), conv_block(two, two))
        self.down_8 = nn.Sequential(conv_block(two, three, stride=2), conv_block(three, three))
        self.up_8 = conv_block(three, two)
        self.up_4 = nn.Sequential(conv_block(two, two), conv_block(two, one, 1))
        self.up_2 = conv_block(one, one)
        maps = 1 + heads.cores
        self.coarse, self.fine = conv(width, maps, 1), conv(one, 4 * maps)
        nn.init.constant_(self.fine.get_parameter("bias"), _FIRST_LOGIT)
        self.presence, self.rival_share = PresenceHead(channels), heads.rival_share
        self.classes = self.fine_classes = None
        if heads.classes > 1:
            self.classes = ClassHead(channels, width, heads.classes, dropout)
            self.fine_classes = conv(two, heads.classes, 1)

    @staticmethod
    def picture(pixels: Tensor, _: Sequence[int]) -> Tensor:
        """The picture in standard deviations from its own mean, so that exposure matters little."""
        return deviations(pixels)

    def forward(self, pixels: Tensor, patches: Tensor) -> dict[str, Tensor]:
        patches = patches.float()
        grid = functional.gelu(self.project(patches))
        grid = grid + self.context(grid)
        at_2 = self.down_2(pixels.float().contiguous(memory_format=torch.channels_last))
        at_4 = self.down_4(at_2)
        at_8 = self.up_8(_add(self.down_8(at_4), self.narrow(grid)))
        at_2 = self.up_2(_add(at_2, self.up_4(_add(at_4, at_8))))
        maps = _add(functional.pixel_shuffle(self.fine(at_2), 2).float(), self.coarse(grid).float())

        outputs = dict(zip(("logits", "cores"), maps.split(1, dim=1), strict=False))
        if self.classes is not None and self.fine_classes is not None:
            outputs["classes"] = _add(self.fine_classes(at_8), self.classes(patches, grid))
        if not self.training:
            patch = pixels.shape[2] // patches.shape[2]
            logits = _without_faint_marks(outputs["logits"], patch, self.rival_share)
            outputs |= self.presence(logits * SHARPENING, patches)
            if "cores" in outputs:
                outputs["cores"] = _blurred(outputs["cores"])
        return outputs


def _add(finer: Tensor, coarser: Tensor) -> Tensor:
    return finer + resize(coarser, finer.shape[2:])


def _blurred(cores: Tensor) -> Tensor:
    """A ragged core would fall into pieces, and split its object with it."""
    return functional.avg_pool2d(cores, _CORE_BLUR, stride=1, padding=_CORE_BLUR // 2)


def _without_faint_marks(logits: Tensor, patch: int, rival_share: float) -> Tensor:
    """Take a pixel below one half unless some pixel within a few patches is a sure object.

    Like the hysteresis of an edge detector, this drops specks and keeps an object's faint parts.
    A sure logit is also at least `rival_share` of the highest in the picture.
    """
    peaks = functional.max_pool2d(logits, patch)
    nearby = functional.max_pool2d(peaks, _SURE_PATCHES, stride=1, padding=_SURE_PATCHES // 2)
    sure = (rival_share * peaks.amax(dim=(2, 3), keepdim=True)).clamp_min(_SURE_LOGIT)
    return torch.minimum(logits, resize(nearby, logits.shape[2:]) - sure)
