"""Train a segmenter."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from camoseg.data.dataset import Dataset, LabelOptions, load_dataset
from camoseg.data.listing import PathLike, Paths
from camoseg.data.outputs import claim
from camoseg.errors import CamosegError
from camoseg.progress import counted, say
from camoseg.settings import changed

if TYPE_CHECKING:
    from camoseg.evaluation.evidence import Evidence
    from camoseg.inference.segmenter import Segmenter
    from camoseg.training.recipe import Recipe


def train(
    images: Paths,
    labels: Paths | None = None,
    *,
    out: PathLike,
    recipe: str = "auto",
    preset: str | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int | None = None,
    device: str = "auto",
    **options: Unpack[LabelOptions],
) -> "Segmenter":
    """Train on files, folders or .txt lists of images, with labels in any supported format.

    `settings` changes the preset's, after `config` has: `{"fit.epochs": 10}`. Calling this again
    with the same arguments continues an interrupted run, or just loads a finished one.
    """
    dataset = load_dataset(images, labels, **options)
    say(str(fit(dataset, Path(out), recipe, preset, config, settings, seed, device)))

    from camoseg.inference.segmenter import load

    return load(out, device=device)


def fit(
    dataset: Dataset,
    out: Path,
    recipe_name: str,
    preset: str | None,
    config: PathLike | None,
    changes: Mapping[str, Any] | None,
    seed: int | None,
    device: str,
) -> "Evidence":
    """Bring the run in `out` to its end."""
    dataset.problems.stop_on_error()
    _require_an_object(dataset)

    # Torch takes seconds to import, so bad input is reported first.
    from camoseg.evaluation.evidence import Evidence
    from camoseg.runtime.cache import Cache
    from camoseg.runtime.hardware import Hardware
    from camoseg.training.recipe import Job
    from camoseg.training.run_folder import RunFolder

    recipe = _choose("recipe", recipe_name, _recipes())
    settings = changed(_choose("preset", preset, recipe.presets), changes, config)
    settings = settings if seed is None else changed(settings, {"seed": seed})
    hardware = Hardware.detect(device, settings.precision)
    out = out.expanduser()
    folder, record = RunFolder(out), {"recipe": recipe_name, **settings.model_dump()}
    with claim(out, "train", record, dataset.fingerprints()):
        if not folder.evidence.exists():
            kinds = Counter(sample.kind for sample in dataset.train)
            census = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
            say(f"Training on {counted(len(dataset.train), 'image')}: {census}.")
            with folder.pinned_precision(hardware.precision) as precision, Cache() as cache:
                hardware = Hardware.detect(device, precision)
                recipe.train(Job(dataset, settings, folder, hardware, cache)).save(folder.evidence)
        folder.clear_work()
        return Evidence.load(folder.evidence)


def _recipes() -> dict[str, "Recipe[Any]"]:
    from camoseg.recipes import auto

    return {"auto": auto.RECIPE}


def _choose(kind: str, name: str | None, choices: Mapping[str, Any]) -> Any:
    if name is not None and name not in choices:
        raise CamosegError(f"There is no {kind} {name}. Choose from: {', '.join(choices)}.")
    return choices[name or next(iter(choices))]


def _require_an_object(dataset: Dataset) -> None:
    if all(sample.kind in ("unlabelled", "empty") for sample in dataset.train):
        raise CamosegError(
            "No training image has a labelled object. Give --labels with at least one mask, box or "
            "click; 20 to 40 masks is a good start."
        )
