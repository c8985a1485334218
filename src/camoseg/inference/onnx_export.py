"""A model as one ONNX file."""

import contextlib
import copy
import io
import json
import logging
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from camoseg.errors import CamosegError
from camoseg.inference.model_folder import Model
from camoseg.inference.onnx_layers import OnnxInt8Linear, plain_attention
from camoseg.inference.prediction import stacked_logits
from camoseg.inference.second_look import second_look
from camoseg.inference.separation import ObjectRules
from camoseg.runtime.rounding import wide_layers


class _Graph(nn.Module):
    """(N, H, W, 3) uint8 RGB to the maps that `output_names` lists."""

    def __init__(self, model: Model, *, int8: bool) -> None:
        super().__init__()
        self.frozen, self.trainable = model.student.frozen, model.trainable
        if int8:
            self.frozen = copy.deepcopy(self.frozen)
            for name, layer in wide_layers(self.frozen).items():
                self.frozen.set_submodule(name, OnnxInt8Linear(layer))
        self.settings, self.rules = model.student.settings, model.rules

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        def picture(size_hw: tuple[int, int]) -> Tensor:
            pixels = images.permute(0, 3, 1, 2).float()
            # Across and then down, rounding after each, as Pillow does.
            for step_hw in ((images.shape[1], size_hw[1]), size_hw):
                pixels = functional.interpolate(pixels, step_hw, mode="bicubic", antialias=True)
                pixels = pixels.round().clamp(0, 255)
            return pixels

        logits = self.look(picture(self.settings.size_hw))
        if self.settings.second_look:
            logits = second_look(logits, picture, self.look, self.settings)
        return output_maps(logits, images.shape[1:3], self.rules)

    def look(self, pixels: Tensor) -> Tensor:
        return stacked_logits(self.trainable(**self.frozen(pixels)))


def output_names(rules: ObjectRules) -> list[str]:
    """(N, H, W) `probabilities`, then any (N, C, H, W) `classes` and any (N, H, W) `cores`."""
    return [
        "probabilities",
        *["classes"] * (len(rules.class_names) > 1),
        *["cores"] * rules.has_cores,
    ]


def output_maps(logits: Tensor, size_hw: Sequence[int], rules: ObjectRules) -> tuple[Tensor, ...]:
    """From `stacked_logits`, with each map enlarged as `predict` does."""

    def enlarged(maps: Tensor) -> Tensor:
        return functional.interpolate(maps, size_hw, mode="bilinear")

    maps = [enlarged(logits[:, :1]).sigmoid()[:, 0]]
    if len(rules.class_names) > 1:
        maps.append(enlarged(logits[:, 1 + rules.has_cores :].softmax(dim=1)))
    if rules.has_cores:
        maps.append(enlarged(logits[:, 1:2].sigmoid())[:, 0])
    return tuple(maps)


def write_onnx(model: Model, path: Path, *, int8: bool) -> None:
    """With `int8`, the frozen part's wide layers are in 8 bits, as in `predict` on most CPUs."""
    free = torch.export.Dim.DYNAMIC
    attention: Any = {torch.ops.aten.scaled_dot_product_attention.default: plain_attention}
    try:
        with _quiet():
            program = torch.onnx.export(
                _Graph(model, int8=int8).eval().requires_grad_(False),
                (torch.zeros(2, 97, 131, 3, dtype=torch.uint8),),
                input_names=["images"],
                output_names=output_names(model.rules),
                dynamic_shapes=({0: free, 1: free, 2: free},),
                custom_translation_table=attention if model.student.frozen_folder else None,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise CamosegError(f"PyTorch cannot export this network: {cause}") from error
    assert program is not None
    for value in (*program.model.graph.inputs, *program.model.graph.outputs):
        axes = (0, 2, 3) if value.name == "classes" else (0, 1, 2)
        for axis, name in zip(axes, "NHW", strict=True):
            value.shape[axis] = name  # type: ignore[index]
    program.model.metadata_props["tile"] = str(model.tile or 0)
    program.model.metadata_props["class_names"] = json.dumps(model.rules.class_names)
    program.model.metadata_props["object_rules"] = model.rules.model_dump_json(
        exclude={"class_names"}
    )
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of this installation
    path.write_bytes(program.model_proto.SerializeToString())


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Silence the exporter's logs, warnings and prints."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(before)
