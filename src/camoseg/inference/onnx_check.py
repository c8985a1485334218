"""Run an ONNX file beside `predict`, and measure how well the two agree."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.special import logit

from camoseg.errors import CamosegError
from camoseg.imaging.geometry import mask_iou
from camoseg.imaging.scenes import scene
from camoseg.imaging.views import stretch
from camoseg.inference.model_folder import run_file
from camoseg.inference.onnx_export import output_maps
from camoseg.inference.segmenter import Segmenter
from camoseg.labels.index import INDEX, read_index
from camoseg.storage.attempts import attempt
from camoseg.storage.problems import BadFile

_SCENES, _PHOTOS, _BATCH = 3, 6, 3
_PROBABILITY_MARGIN = 1e-5  # float32 cannot tell apart probabilities nearer to 0 or 1
# The graph's resizing rounds differently from Pillow's, so the mean gap in logits may reach a
# constant plus a share of the logits' standard deviation.
_TOLERANCE, _TOLERANCE_SHARE = 0.02, 0.05


@dataclass(frozen=True)
class Agreement:
    ious: tuple[float, ...]  # of each picture's masks
    largest_difference: float  # in probability
    is_close: bool  # in the logits of every output, so that even empty masks are compared


def run_photos(segmenter: Segmenter, size_hw: tuple[int, int]) -> list[NDArray[np.uint8]]:
    """A few images of the model's run, or their middle tiles. A model may have left its run."""
    rows = read_index(segmenter.folder.parent) if run_file(segmenter.folder, INDEX) else []
    paths = [Path(row.path) for row in rows[:: -max(len(rows) // _PHOTOS, 1)]]
    found = []
    for image in (attempt(path, segmenter.prepare, path) for path in paths[:_PHOTOS]):
        if not isinstance(image, BadFile):
            picture = _middle(image.picture, segmenter.tile) if segmenter.tile else image.picture
            found.append(stretch(picture, size_hw))
    return found


def generated_pictures(size_hw: tuple[int, int]) -> list[NDArray[np.uint8]]:
    pictures = np.stack([stretch(Image.fromarray(scene(n)[0]), size_hw) for n in range(_SCENES)])
    pictures ^= np.random.default_rng(0).integers(0, 16, pictures.shape, np.uint8)  # fine grain
    return list(pictures)


def _middle(picture: Image.Image, side: int) -> Image.Image:
    left, top = (max(length - side, 0) // 2 for length in picture.size)
    return picture.crop((left, top, picture.width - left, picture.height - top))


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
def run_onnx(path: Path, pictures: list[NDArray[np.uint8]]) -> list[list[NDArray[np.float32]]]:
    """Each picture's outputs. The batches have another size than the graph was traced with."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    try:
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        batches = [
            session.run(None, {"images": np.stack(pictures[start : start + _BATCH])})
            for start in range(0, len(pictures), _BATCH)
        ]
    except Exception as error:  # its errors have no base class of their own
        raise CamosegError(
            f"ONNX Runtime cannot run the graph, so it was not saved: {error}"
        ) from None
    return [list(maps) for outputs in batches for maps in zip(*outputs, strict=True)]


def agreement(
    outputs: list[list[NDArray[np.float32]]],
    segmenter: Segmenter,
    pictures: list[NDArray[np.uint8]],
) -> Agreement:
    ious, largest, is_close = [], 0.0, True
    for found, pixels in zip(outputs, pictures, strict=True):
        (logits,) = segmenter.logits([segmenter.prepare(pixels)])
        expected = [m[0].numpy() for m in output_maps(logits, pixels.shape[:2], segmenter.rules)]
        ious.append(mask_iou(found[0] > 0.5, expected[0] > 0.5))
        for theirs, ours in zip(found, expected, strict=True):
            largest = max(largest, float(np.abs(theirs - ours).max()))
            is_close &= _is_close(_logits(theirs), _logits(ours))
    return Agreement(tuple(ious), largest, is_close)


def _is_close(found: NDArray[np.float32], expected: NDArray[np.float32]) -> bool:
    return bool(np.abs(found - expected).mean() <= _TOLERANCE + _TOLERANCE_SHARE * expected.std())


def _logits(probs: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(logit(probs.clip(_PROBABILITY_MARGIN, 1 - _PROBABILITY_MARGIN)))
