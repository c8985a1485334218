"""A model as one ONNX file, which is checked against the model itself."""

import contextlib
import io
import json
import logging
import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from scipy.special import logit
from torch import Tensor, nn
from torch.nn import functional

from camoseg.errors import CamosegError
from camoseg.imaging.scenes import scene
from camoseg.imaging.views import stretch
from camoseg.inference.model_folder import Model
from camoseg.inference.prediction import enlarge, stacked_logits
from camoseg.inference.segmenter import Segmenter
from camoseg.inference.separation import ObjectRules

_TRIALS = 3
_PROBABILITY_MARGIN = 1e-5  # float32 cannot tell apart probabilities nearer to 0 or 1
# The graph's resizing rounds differently from Pillow's, so the mean gap in logits may reach a
# constant plus a share of the logits' standard deviation.
_TOLERANCE, _TOLERANCE_SHARE = 0.02, 0.05


class _Graph(nn.Module):
    """(N, H, W, 3) uint8 RGB to the maps that `output_names` lists."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.frozen, self.trainable = model.student.frozen, model.trainable
        self.size_hw = model.student.settings.size_hw
        self.rules = model.rules

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        pixels = images.permute(0, 3, 1, 2).float()
        # Across and then down, rounding after each, as Pillow does.
        for size_hw in ((images.shape[1], self.size_hw[1]), self.size_hw):
            pixels = functional.interpolate(pixels, size_hw, mode="bicubic", antialias=True)
            pixels = pixels.round().clamp(0, 255)
        logits = stacked_logits(self.trainable(**self.frozen(pixels)))
        return _output_maps(logits, images.shape[1:3], self.rules)


def output_names(rules: ObjectRules) -> list[str]:
    """(N, H, W) `probabilities`; and if the model has them, (N, C, H, W) `classes` and `cores`."""
    return [
        "probabilities",
        *["classes"] * (len(rules.class_names) > 1),
        *["cores"] * rules.has_cores,
    ]


def _output_maps(logits: Tensor, size_hw: Sequence[int], rules: ObjectRules) -> tuple[Tensor, ...]:
    """From `stacked_logits`, with each map enlarged as `predict` does."""

    def enlarged(maps: Tensor) -> Tensor:
        return functional.interpolate(maps, size_hw, mode="bilinear")

    maps = [enlarged(logits[:, :1]).sigmoid()[:, 0]]
    if len(rules.class_names) > 1:
        maps.append(enlarged(logits[:, 1 + rules.has_cores :].softmax(dim=1)))
    if rules.has_cores:
        maps.append(enlarged(logits[:, 1:2].sigmoid())[:, 0])
    return tuple(maps)


def write_onnx(model: Model, path: Path) -> None:
    free = torch.export.Dim.DYNAMIC
    try:
        with _quiet():
            program = torch.onnx.export(
                _Graph(model).eval().requires_grad_(False),
                (torch.zeros(2, 97, 131, 3, dtype=torch.uint8),),
                input_names=["images"],
                output_names=output_names(model.rules),
                dynamic_shapes=({0: free, 1: free, 2: free},),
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
def _without_telemetry() -> Iterator[None]:
    """ONNX Runtime reads this variable when it starts. The host's environment is then restored."""
    name = "ORT_DISABLE_TELEMETRY"
    before, os.environ[name] = os.environ.get(name), "1"
    try:
        yield
    finally:
        if before is None:
            del os.environ[name]
        else:
            os.environ[name] = before


@_without_telemetry()
def check_onnx(path: Path, segmenter: Segmenter, size_hw: tuple[int, int]) -> float:
    """The largest difference in probability from `predict`, on several pictures in one batch."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    pictures = np.stack([stretch(Image.fromarray(scene(n)[0]), size_hw) for n in range(_TRIALS)])
    pictures ^= np.random.default_rng(0).integers(0, 16, pictures.shape, np.uint8)  # fine grain
    try:
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        outputs = session.run(None, {"images": pictures})
    except Exception as error:  # its errors have no base class of their own
        raise CamosegError(
            f"ONNX Runtime cannot run the graph, so it was not saved: {error}"
        ) from None
    largest = 0.0
    for number, pixels in enumerate(pictures):
        (logits,) = segmenter.logits([segmenter.prepare(pixels)])
        _, *others = (maps[0].numpy() for maps in _output_maps(logits, size_hw, segmenter.rules))
        for batch, expected in zip(outputs, [enlarge(logits, size_hw), *others], strict=True):
            _refuse_if_far(batch[number], expected)
            largest = max(largest, float(np.abs(batch[number] - expected).max()))
    return largest


def _refuse_if_far(found: NDArray[np.float32], expected: NDArray[np.float32]) -> None:
    gap = np.abs(_logits(found) - _logits(expected)).mean()
    if not gap <= _TOLERANCE + _TOLERANCE_SHARE * _logits(expected).std():
        raise CamosegError(
            f"The exported graph's logits are {gap:.3f} from the model's on average, so it "
            "was not saved. Try other versions of torch, onnxscript and onnxruntime."
        )


def _logits(probs: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(logit(probs.clip(_PROBABILITY_MARGIN, 1 - _PROBABILITY_MARGIN)))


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
