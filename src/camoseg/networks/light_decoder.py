"""The default student's trainable part: a light decoder of DINOv2's features."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from camoseg.networks.layers import conv_block, normalise, resize

_FINE_WIDTH = 16
_FAINTEST = -12  # of the logits that weight a mean, lest all the weights round to zero
_STEEP = 10  # on the side of presence, so that a map that passes is left all but unchanged
_SHARPENING = 1.5  # of the logits in use: it clears faint haze from a map, and changes no mask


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
        self.presence = Presence(channels)

    def forward(self, pixels: Tensor, patches: Tensor) -> dict[str, Tensor]:
        grid = functional.gelu(self._projected(patches.float()))
        grid = grid + self.context(grid)
        detail = self.detail(normalise(pixels).contiguous(memory_format=torch.channels_last)).relu()
        size_hw = detail.shape[2:]
        middle = self.middle(resize(self.narrow(grid), [side // 2 for side in size_hw]))
        correction = self.fine(torch.cat([resize(middle, size_hw), detail], dim=1))
        logits = resize(self.coarse(grid), size_hw) + correction
        if self.training:
            return {"logits": logits}
        logits, summary = self.presence(logits.float() * _SHARPENING, patches.float())
        return {"logits": logits, "summary": summary}

    def _projected(self, patches: Tensor) -> Tensor:
        """Dropping a channel's weights equals dropping its features, which are far more."""
        kept = self.dropout(torch.ones_like(patches[:, :, :1, :1])).flatten(2)
        weights = kept * self.project.weight.flatten(1).T
        tokens = patches.flatten(2).mT @ weights + self.project.bias
        return torch.unflatten(tokens.mT, 2, patches.shape[2:])


class Presence(nn.Module):
    """Lowers a map whose highest part does not look like an object. It passes all until it is set.

    The decoder sees a few patches at a time, and in a blank picture it marks whatever stands out.
    The direction of the mean feature under its mark tells such things from objects far better.
    """

    line: Tensor  # a weight for each channel, and a bias

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("line", torch.zeros(channels + 1))
        self.set([])

    def set(self, line: Sequence[float]) -> None:
        self.line.copy_(torch.tensor(line or [0.0] * (len(self.line) - 1) + [_STEEP]))

    def forward(self, logits: Tensor, patches: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of the map's probabilities times that of presence, and (B, C) directions."""
        cell = logits.shape[2] // patches.shape[2]
        marked = functional.avg_pool2d(logits.clamp_min(_FAINTEST).sigmoid(), cell)
        summary = functional.normalize((patches * marked).sum(dim=(2, 3)))
        score = ((summary * self.line[:-1]).sum(dim=1) + self.line[-1])[:, None, None, None]
        present = torch.maximum(score, _STEEP * score)
        odds_against = torch.stack(torch.broadcast_tensors(-logits, -present, -logits - present))
        return -odds_against.logsumexp(dim=0), summary
