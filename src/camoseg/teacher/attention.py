"""SAM 2's attention. The one in transformers works out every map twice, and drops the first."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from camoseg.networks.layers import attend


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
        attended = attend(query.flatten(1, 2), key.flatten(1, 2), value.flatten(1, 2), self.heads)
        projected: Tensor = self.proj(attended.view(query.shape))
        return projected
