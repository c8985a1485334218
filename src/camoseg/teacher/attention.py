"""SAM 2's attention. The one in transformers works out every map twice, and drops the first."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class HieraAttention(nn.Module):
    def __init__(self, stock: Any) -> None:
        super().__init__()
        self.qkv, self.proj = stock.qkv, stock.proj
        self.heads, self.query_stride = stock.num_attention_heads, stock.query_stride

    def forward(self, hidden_states: Tensor, **_: Any) -> Tensor:
        """(B, H, W, C) tokens. A block that opens a stage pools its queries."""
        query, key, value = self.qkv(hidden_states).chunk(3, dim=-1)
        if self.query_stride:
            pooled = functional.max_pool2d(query.permute(0, 3, 1, 2), self.query_stride)
            query = pooled.permute(0, 2, 3, 1)
        shape = query.shape
        query, key, value = (
            part.flatten(1, 2).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for part in (query, key, value)
        )
        if query.is_cpu and query.dtype == torch.bfloat16:  # where the fused kernel is slow
            attended = (query * query.shape[3] ** -0.5 @ key.mT).softmax(dim=3) @ value
        else:
            attended = functional.scaled_dot_product_attention(query, key, value)
        projected: Tensor = self.proj(attended.transpose(1, 2).reshape(shape))
        return projected
