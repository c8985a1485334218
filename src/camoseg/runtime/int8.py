"""8-bit linear layers for x86 processors without bfloat16."""

import torch
from torch import Tensor, nn

_NARROWEST = 256  # below this, rounding the input takes longer than the product saves
_WEIGHT_STEPS = 63  # AVX2 adds pairs of products in 16 bits, which 8-bit weights would overflow


class Int8Linear(nn.Module):
    """Weights have a scale for each output and inputs one for each token.

    A few of a vision transformer's tokens are many times larger than the rest, so one scale for
    the whole input would round the others away. It also makes results independent of the batch.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight = linear.weight.detach()
        self.scales = weight.abs().amax(dim=1).clamp_min(1e-12) / _WEIGHT_STEPS
        rounded = (weight / self.scales[:, None]).round().to(torch.int8)
        self.packed = torch.ops.onednn.qlinear_prepack(rounded, None)
        self.zero_points = torch.zeros(len(weight), dtype=torch.long)
        self.offset = (
            torch.zeros(len(weight)) if linear.bias is None else linear.bias.detach().clone()
        )

    def forward(self, inputs: Tensor) -> Tensor:
        tokens = inputs.reshape(-1, inputs.shape[-1])
        peaks = torch.maximum(tokens.amax(dim=1, keepdim=True), -tokens.amin(dim=1, keepdim=True))
        steps = peaks.clamp_min_(1e-12) / 127
        # The cast truncates, so adding a half beyond the zero point of 128 rounds.
        rounded = (tokens * steps.reciprocal()).add_(128.5).to(torch.uint8)
        products = torch.ops.onednn.qlinear_pointwise(
            rounded, 1.0, 128, self.packed, self.scales, self.zero_points,
            None, 1.0, 0, torch.float32, "none", [], "",
        )  # fmt: skip
        torch.addcmul(self.offset, products, steps, out=products)
        outputs: Tensor = products.view(*inputs.shape[:-1], -1)
        return outputs


def quantise(network: nn.Module) -> None:
    for name, layer in list(network.named_modules()):
        if type(layer) is nn.Linear and layer.in_features >= _NARROWEST:
            network.set_submodule(name, Int8Linear(layer))
