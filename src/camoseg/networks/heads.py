"""What DINOv2's decoders predict besides the mask: classes, cores and presence."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

_LOWEST_LOGIT = -12  # in the weights of a mean, so that they do not all round to zero
_STEEP = 10  # multiplies a positive score, so that a map that passes is almost unchanged
_LINEAR_SHARE = 0.1  # the patches have many channels, which would otherwise learn too fast


class Heads(NamedTuple):
    """The extra outputs that a decoder is built with, and how it treats faint marks."""

    classes: int = 1  # with several, it returns `classes`: (B, classes, h, w) logits
    cores: bool = False  # it returns `cores`: (B, 1, h, w) logits of the depth inside an object
    rival_share: float = 0  # the fine decoder drops a mark under this share of the highest logit


class ClassHead(nn.Module):
    """Class logits for each patch, from the encoder's features and the decoder's."""

    def __init__(self, channels: int, width: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.linear = DroppedProjection(channels, classes, dropout)
        self.from_grid = nn.Conv2d(width, classes, 1)
        nn.init.zeros_(self.linear.weight)

    def forward(self, patches: Tensor, grid: Tensor) -> Tensor:
        return torch.add(self.from_grid(grid), self.linear(patches), alpha=_LINEAR_SHARE)


class DroppedProjection(nn.Conv2d):
    """A 1x1 convolution that drops whole input channels in training.

    Dropping single values would do little, since neighbouring patches are so alike.
    """

    def __init__(self, inputs: int, outputs: int, dropout: float) -> None:
        super().__init__(inputs, outputs, 1)
        self.dropout = nn.Dropout2d(dropout)

    def forward(self, patches: Tensor) -> Tensor:
        # Dropping a channel's weights equals dropping its features, and there are fewer of them.
        kept = self.dropout(torch.ones_like(patches[:, :, :1, :1])).flatten(2)
        tokens = patches.flatten(2).mT @ (kept * self.weight.flatten(1).T) + self.bias
        return torch.unflatten(tokens.mT, 2, patches.shape[2:])


class PresenceHead(nn.Module):
    """Lowers a whole map when the part that it marks does not look like an object.

    A decoder sees a few patches at a time, so in a blank picture it marks whatever stands out. A
    linear classifier of the mean feature under the mark tells such things from objects far better.
    Every map passes until `set` is given that classifier.
    """

    line: Tensor  # a weight for each channel, and then a bias

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("line", torch.zeros(channels + 1))
        self.set([])

    @property
    def is_set(self) -> bool:
        return bool(self.line[:-1].any())

    def set(self, line: Sequence[float]) -> None:
        self.line.copy_(torch.tensor(line or [0.0] * (len(self.line) - 1) + [_STEEP]))

    def forward(self, logits: Tensor, patches: Tensor) -> dict[str, Tensor]:
        """`logits` of the map's probabilities times the chance of presence, and `summary`.

        The summary is the (B, C) mean feature under the mark, at unit length.
        """
        cell = logits.shape[2] // patches.shape[2]
        marked = functional.avg_pool2d(logits.clamp_min(_LOWEST_LOGIT).sigmoid(), cell)
        summary = functional.normalize((patches * marked).sum(dim=(2, 3)))
        score = ((summary * self.line[:-1]).sum(dim=1) + self.line[-1])[:, None, None, None]
        present = torch.maximum(score, _STEEP * score)
        odds_against = torch.stack(torch.broadcast_tensors(-logits, -present, -logits - present))
        return {"logits": -odds_against.logsumexp(dim=0), "summary": summary}
