"""A faster block for SAM 2's encoder, which shares the weights of transformers' block.

The stock block computes every attention map twice. It also projects the padding of its windows,
which at 512 pixels is two fifths of the tokens.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from camoseg.networks.layers import attend
from camoseg.networks.papers.fora import AdaptedQkv


class HieraBlock(nn.Module):
    def __init__(self, stock: Any) -> None:
        super().__init__()
        self.attn, self.window = stock.attn, stock.window_size  # a window of 0 is the whole map
        self.stride = stock.query_stride[0] if stock.query_stride else 1
        self.norms = nn.ModuleList([stock.layer_norm1, stock.layer_norm2])
        self.shortcut = getattr(stock, "proj", None)  # only in the first block of a stage
        self.widen, self.narrow = nn.Sequential(stock.mlp.proj_in, nn.GELU()), stock.mlp.proj_out

    def forward(self, tokens: Tensor) -> Tensor:
        """(B, H, H, C) tokens."""
        normed, side = self.norms[0](tokens), self.window or tokens.shape[1]
        if self.shortcut is not None:
            tokens = self._pooled(self.shortcut(normed))
        query, key, value = self._projected(normed, side).chunk(3, dim=3)
        query = self._pooled(query)
        heads = self.attn.num_attention_heads
        attended = attend(query.flatten(1, 2), key.flatten(1, 2), value.flatten(1, 2), heads)
        tokens = tokens + self.attn.proj(
            _merge_windows(attended.view(query.shape), tokens.shape[1])
        )
        return torch.add(tokens, self.narrow(self.widen(self.norms[1](tokens))))

    def _projected(self, tokens: Tensor, side: int) -> Tensor:
        qkv, zero = self.attn.qkv, tokens.new_zeros(1, tokens.shape[3])
        if isinstance(qkv, AdaptedQkv):  # adapters mix the tokens of a window
            return qkv.forward(_split_windows(tokens, side, zero))
        return _split_windows(qkv(tokens), side, qkv(zero))

    def _pooled(self, tokens: Tensor) -> Tensor:
        if self.stride == 1:
            return tokens
        return functional.max_pool2d(tokens.permute(0, 3, 1, 2), self.stride).permute(0, 2, 3, 1)


def _split_windows(tokens: Tensor, side: int, padding: Tensor) -> Tensor:
    """(B, H, H, C) to (B x windows, side, side, C), padded with a (1, C) token."""
    batch, size, _, channels = tokens.shape
    across = -(-size // side)
    if across * side > size:
        padded = padding.repeat(batch, across * side, across * side, 1)
        padded[:, :size, :size] = tokens
        tokens = padded
    return tokens.reshape(batch, across, side, across, side, channels).transpose(2, 3).flatten(0, 2)


def _merge_windows(windows: Tensor, size: int) -> Tensor:
    _, side, _, channels = windows.shape
    across = -(-size // side)
    whole = windows.view(-1, across, across, side, side, channels).transpose(2, 3)
    return whole.reshape(-1, across * side, across * side, channels)[:, :size, :size]
