"""The layers that an exported graph has in another form, all from ONNX's standard operators."""

from typing import Any

import torch
from torch import Tensor, nn

from camoseg.runtime.rounding import ZERO_POINT, Rounded, rotated, token_steps


class OnnxInt8Linear(nn.Module):
    """The arithmetic of `Int8Linear`. It gives values only once it has been exported."""

    integers: Tensor
    scales: Tensor
    zero_point: Tensor

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        integers, scales = Rounded.of(linear.weight)
        self.register_buffer("integers", integers.T.contiguous())
        self.register_buffer("scales", scales)
        self.register_buffer("zero_point", torch.tensor(ZERO_POINT, dtype=torch.uint8))
        self.bias = linear.bias

    def forward(self, inputs: Tensor) -> Tensor:
        tokens = rotated(inputs.flatten(0, -2))
        steps = token_steps(tokens)
        rounded = torch.onnx.ops.symbolic(
            "QuantizeLinear",
            (tokens * steps.reciprocal(), torch.tensor(1.0), self.zero_point),
            dtype=torch.uint8,
            shape=tokens.shape,
        )
        products = torch.onnx.ops.symbolic(
            "MatMulInteger",
            (rounded, self.integers, self.zero_point),
            dtype=torch.int32,
            shape=(tokens.shape[0], self.scales.shape[0]),
        )
        outputs = products.float() * self.scales * steps
        outputs = outputs if self.bias is None else outputs + self.bias
        return outputs.view(*inputs.shape[:-1], self.scales.shape[0])


def plain_attention(query: Any, key: Any, value: Any) -> Any:
    """For DINOv2, which has no mask. The exporter's own form searches all the scores for NaN."""
    import onnxscript

    op: Any = onnxscript.opset18
    scaled = op.Mul(query, op.Constant(value_float=query.shape[3] ** -0.5))
    scores = op.MatMul(scaled, op.Transpose(key, perm=[0, 1, 3, 2]))
    return op.MatMul(op.Softmax(scores, axis=3), value)
