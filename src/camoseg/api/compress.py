"""Teach a small, fast model from a trained one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from camoseg import distributed
from camoseg.compression.comparison import COMPARISON_FILE, Comparison, compare
from camoseg.compression.distillation import distil
from camoseg.compression.gathering import gather
from camoseg.compression.settings import usual_settings
from camoseg.dataset.classes import Classes
from camoseg.dataset.loading import load_dataset
from camoseg.errors import CamosegError
from camoseg.imaging.tiles import tiles
from camoseg.inference.model_folder import find_model, load_model
from camoseg.inference.segmenter import Segmenter
from camoseg.labels.sample import Sample
from camoseg.networks.heads import PresenceHead
from camoseg.networks.own import Network
from camoseg.runs.folder import RunFolder
from camoseg.runtime import hub
from camoseg.runtime.cache import Cache
from camoseg.runtime.hardware import Hardware
from camoseg.settings import changed
from camoseg.storage.folder_lock import lock_folder
from camoseg.storage.paths import PathLike, Paths, as_paths

_USUAL_TILES = 8  # that are learned from one image, since most of its tiles are blank


def compress(
    model: PathLike,
    images: Paths | None = None,
    *,
    out: PathLike,
    val_images: Paths | None = None,
    val_labels: Paths | None = None,
    classes: Classes = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    network: Network | None = None,
) -> Comparison:
    """Save a small model in `out`, taught on the images of the model's run and on `images`.

    It keeps the original's classes, objects, presence and tiles. With `val_images`, both models
    are also scored against true masks. Calling this again continues an interrupted job.
    """
    if distributed.size() > 1:
        raise CamosegError("compress works in one process. Run it without a launcher.")
    source, folder = find_model(model), RunFolder(Path(out).expanduser())
    saved = load_model(source, network)
    chosen = changed(usual_settings(saved), settings, config)
    hardware = Hardware.detect(device, chosen.precision)
    validation = _validation(val_images, val_labels, classes)
    views_each = min(len(tiles(saved.image_hw, saved.tile)), _USUAL_TILES)
    most = min(chosen.lessons.images, max(chosen.lessons.views // views_each, 1))
    gathered = gather(source, as_paths(images), validation, saved.scaling, most, chosen.seed)
    checks_presence = any(
        m.is_set for m in saved.trainable.modules() if isinstance(m, PresenceHead)
    )
    del saved

    inputs = {"the original model": hub.weights_digest(source)}
    inputs |= hub.fingerprints(chosen.student.encoder) | gathered.fingerprints()
    with lock_folder(folder.path, "compress", chosen.model_dump(), inputs):
        if not (report := folder.path / COMPARISON_FILE).exists():
            with folder.pinned_precision(hardware.precision) as precision, Cache() as cache:
                hardware = Hardware.detect(device, precision)
                original = Segmenter(source, hardware, network)
                folder.save_model(
                    distil(
                        original, gathered, chosen, folder, cache, checks_presence=checks_presence
                    )
                )
            small = Segmenter(find_model(folder.path), hardware)
            compare(original, small, gathered.held, gathered.learned).save(report)
        folder.clear_work()
        return Comparison.load(report)


def _validation(images: Paths | None, labels: Paths | None, classes: Classes) -> list[Sample]:
    if not images:
        if labels or classes:
            raise CamosegError("--val-labels and --classes are for --val-images. Give those too.")
        return []
    dataset = load_dataset(images, labels, classes=classes, splits="ignore")
    dataset.stop_on_error()
    if not (samples := [sample for sample in dataset.samples if sample.is_true]):
        raise CamosegError("No validation image has a mask. Give the masks as --val-labels.")
    return samples
