"""Export a model as ONNX."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from statistics import mean
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from camoseg.errors import CamosegError, require_choice
from camoseg.inference import onnx_check
from camoseg.inference.model_folder import find_model, load_model
from camoseg.inference.onnx_export import write_onnx
from camoseg.inference.segmenter import Segmenter, load
from camoseg.networks.own import Network
from camoseg.progress import counted, say
from camoseg.runtime.rounding import wide_layers
from camoseg.storage.outputs import replacing
from camoseg.storage.paths import PathLike

ExportPrecision = Literal["auto", "float32"]

_NEEDED = ("onnx", "onnxscript", "onnxruntime")


@dataclass(frozen=True)
class Exported:
    """The figures compare the file with `predict` at its default precision and device."""

    file: Path
    checked_hw: tuple[int, int]
    largest_difference: float  # in probability
    tile: int | None
    precision: Literal["int8", "float32"]  # of the file's wide layers
    ious: tuple[float, ...]  # of the masks of each picture
    checked_on: str  # which pictures, and how `predict` ran
    learned_deep_images: bool  # of over 8 bits

    def __str__(self) -> str:
        said = (
            f"Saved {self.file}, in {self.precision}. On {self.checked_on}, the masks have a mean "
            f"IoU of {mean(self.ious):.3f} (least {min(self.ious):.3f}), and single pixels differ "
            f"in probability by up to {self.largest_difference:.3f}."
        )
        if self.tile:
            said += f"\nThis graph takes one tile: cut images into squares of {self.tile} pixels."
        if self.learned_deep_images:
            said += (
                "\nThis model learned from images of over 8 bits, which converting to RGB would "
                "clip. Scale each array with `camoseg.load(MODEL).scaling.to_8_bits`, "
                "and repeat a grey frame in three channels."
            )
        return said


def export(
    model: PathLike,
    *,
    out: PathLike,
    precision: ExportPrecision = "auto",
    network: Network | None = None,
) -> Exported:
    """Write one ONNX file, from `images` (N, H, W, 3) uint8 RGB to `probabilities` (N, H, W).

    A model with several classes also gives `classes`, and one that parts touching objects `cores`.
    The file is saved only once its graph has given the same answers as the model. DINOv2 is in
    int8 if it passes that check, which suits a CPU. For a GPU, give `precision="float32"`.
    """
    file = Path(out).expanduser()
    if file.suffix.lower() != ".onnx":
        raise CamosegError(f"{file} must end in .onnx. To export masks, add --format.")
    if file.exists():
        raise CamosegError(f"{file} exists already. Remove it, or choose a new --out.")
    require_choice("precision", precision, get_args(ExportPrecision))
    if missing := [name for name in _NEEDED if not find_spec(name)]:
        raise CamosegError(f"Exporting needs more. Run `pip install {' '.join(missing)}`.")
    folder = find_model(model)
    saved, usual = load_model(folder, network), load(folder, network=network)
    size_hw = (saved.tile, saved.tile) if saved.tile else saved.image_hw
    photos = onnx_check.run_photos(usual, size_hw)
    pictures = photos or onnx_check.generated_pictures(size_hw)
    has_int8 = precision == "auto" and bool(wide_layers(saved.student.frozen))
    say("Exporting")
    with replacing(file) as partial:
        if has_int8:
            write_onnx(saved, partial, int8=True)
            found = onnx_check.agreement(onnx_check.run_onnx(partial, pictures), usual, pictures)
            if not (has_int8 := found.is_close):
                say("In int8 the graph strays from the model. Exporting in float32.")
        if not has_int8:
            write_onnx(saved, partial, int8=False)
            found = _check_float32(partial, usual, pictures, network)
    kind = "training image" if photos else "generated picture"
    checked_on = f"{counted(len(pictures), kind)}, beside predict on {usual.hardware}"
    used: Literal["int8", "float32"] = "int8" if has_int8 else "float32"
    is_deep = saved.scaling.least_span > 0
    return Exported(
        file, size_hw, found.largest_difference, saved.tile, used, found.ious, checked_on, is_deep
    )


def _check_float32(
    file: Path, usual: Segmenter, pictures: list[NDArray[np.uint8]], network: Network | None
) -> onnx_check.Agreement:
    """A gap that is due to `predict`'s own lower precision is reported, but is no fault."""
    outputs = onnx_check.run_onnx(file, pictures)
    if not (found := onnx_check.agreement(outputs, usual, pictures)).is_close:
        exact = load(usual.folder, device="cpu", precision="float32", network=network)
        if not onnx_check.agreement(outputs, exact, pictures).is_close:
            raise CamosegError(
                "The exported graph gives other answers than the model, so it was not saved. Try "
                "other versions of torch, onnxscript and onnxruntime."
            )
    return found
