"""Pieces that several networks share."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)


def normalise(pixels: Tensor) -> Tensor:
    """(B, 3, H, W), 0-255, to the ImageNet statistics that pretrained encoders expect."""
    values = pixels.float()
    mean, std = (values.new_tensor(v)[:, None, None] * 255 for v in (_IMAGENET_MEAN, _IMAGENET_STD))
    return (values - mean) / std


def resize(maps: Tensor, size_hw: Sequence[int]) -> Tensor:
    return functional.interpolate(maps, size=tuple(size_hw), mode="bilinear")


def conv_block(inputs: int, outputs: int, kernel: int = 3) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )
