"""Export a model as ONNX."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from camoseg.errors import CamosegError
from camoseg.inference.model_folder import find_model, load_model
from camoseg.inference.onnx_export import check_onnx, write_onnx
from camoseg.inference.segmenter import load
from camoseg.networks.own import Network
from camoseg.progress import say
from camoseg.storage.outputs import replacing
from camoseg.storage.paths import PathLike

_NEEDED = ("onnx", "onnxscript", "onnxruntime")


@dataclass(frozen=True)
class Exported:
    file: Path
    checked_hw: tuple[int, int]
    largest_difference: float  # in probability, from `predict` in float32
    tile: int | None

    def __str__(self) -> str:
        height, width = self.checked_hw
        said = (
            f"Saved {self.file}. At {width}x{height}, its probabilities are within "
            f"{self.largest_difference:.4f} of predict's."
        )
        tiled = f"\nThis graph takes one tile: cut images into squares of {self.tile} pixels."
        return said + tiled if self.tile else said


def export(model: PathLike, *, out: PathLike, network: Network | None = None) -> Exported:
    """Write one ONNX file, from `images` (N, H, W, 3) uint8 RGB to `probabilities` (N, H, W).

    A model with several classes also gives `classes`, and one that parts touching objects `cores`.
    The file is saved only once its graph has given the same answers as the model.
    """
    file = Path(out).expanduser()
    if file.suffix.lower() != ".onnx":
        raise CamosegError(f"{file} must end in .onnx. To export masks, add --format.")
    if file.exists():
        raise CamosegError(f"{file} exists already. Remove it, or choose a new --out.")
    if missing := [name for name in _NEEDED if not find_spec(name)]:
        raise CamosegError(f"Exporting needs more. Run `pip install {' '.join(missing)}`.")
    folder = find_model(model)
    saved = load_model(folder, network)
    size_hw = (saved.tile, saved.tile) if saved.tile else saved.image_hw
    say("Exporting")
    with replacing(file) as partial:
        write_onnx(saved, partial)
        segmenter = load(folder, device="cpu", precision="float32", network=network)
        return Exported(file, size_hw, check_onnx(partial, segmenter, size_hw), saved.tile)
