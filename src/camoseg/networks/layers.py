"""Pieces that several networks share."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)
_HEADS_TOGETHER = 4
_USUAL_GREY, _USUAL_SPREAD = 115, 57  # of ImageNet's photographs
_LEAST_SPREAD = 10  # grey levels: the noise of a flat picture is not stretched


def normalise(pixels: Tensor) -> Tensor:
    """(B, 3, H, W), 0-255, to the ImageNet statistics that pretrained encoders expect."""
    statistics = torch.tensor([_IMAGENET_MEAN, _IMAGENET_STD])[..., None, None] * 255
    # A blocking copy would wait for all the work that is queued on the GPU.
    mean, std = statistics.to(pixels.device, non_blocking=pixels.is_cuda).unbind()
    return (pixels.float() - mean) / std


def deviations(pixels: Tensor) -> Tensor:
    """Each (3, H, W) picture in standard deviations from its own mean."""
    centred = (values := pixels.float()) - values.mean(dim=(1, 2, 3), keepdim=True)
    return centred / (centred.square().mean(dim=(1, 2, 3), keepdim=True).sqrt() + _LEAST_SPREAD)


def evenly_exposed(pixels: Tensor) -> Tensor:
    """(B, 3, H, W), 0-255, with the brightness and contrast of an ordinary photograph."""
    return (_USUAL_GREY + _USUAL_SPREAD * deviations(pixels)).clamp(0, 255)


def resize(maps: Tensor, size_hw: Sequence[int], *, align_corners: bool = False) -> Tensor:
    if maps.shape[2:] == tuple(size_hw):
        return maps
    return functional.interpolate(
        maps, size=tuple(size_hw), mode="bilinear", align_corners=align_corners
    )


def attend(query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
    """Attention among (B, N, C) tokens."""
    query, key, value = (t.unflatten(2, (heads, -1)).transpose(1, 2) for t in (query, key, value))
    if not (query.is_cpu and torch.is_autocast_enabled("cpu")):
        return functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
    # The CPU's fused kernel is slow in bfloat16. A few heads at a time keep the scores small.
    key = key - key.mean(dim=2, keepdim=True)  # the same weights, from scores that round less
    parts = (t.split(_HEADS_TOGETHER, dim=1) for t in (query * query.shape[3] ** -0.5, key, value))
    attended = [(q @ k.mT).softmax(dim=3) @ v for q, k, v in zip(*parts, strict=True)]
    return torch.cat([part.transpose(1, 2) for part in attended], dim=2).flatten(2)


class BatchNorm(nn.BatchNorm2d):
    """Uses its running statistics on a single pooled pixel, so that a batch of one can train."""

    def forward(self, maps: Tensor) -> Tensor:
        if maps.numel() > self.num_features:
            return super().forward(maps)
        return functional.batch_norm(
            maps, self.running_mean, self.running_var, self.weight, self.bias
        )


def conv_block(
    inputs: int,
    outputs: int,
    kernel: int | tuple[int, int] = 3,
    *,
    stride: int = 1,
    dilation: int = 1,
) -> nn.Sequential:
    """A convolution that keeps the size (over `stride`), batch normalisation and ReLU."""
    rows, columns = (kernel, kernel) if isinstance(kernel, int) else kernel
    padding = dilation * (rows // 2), dilation * (columns // 2)
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False),
        BatchNorm(outputs),
        nn.ReLU(inplace=True),
    )


def conv(inputs: int, outputs: int, kernel: int = 3, *, bias: bool = True) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=bias)
