"""Train a segmenter."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from camoseg import distributed
from camoseg.dataset.fingerprints import object_fingerprints
from camoseg.dataset.loading import NO_OBJECT, Dataset, LabelOptions, load_dataset
from camoseg.dataset.surprises import too_many_classes, warn_of_spellings
from camoseg.dataset.weakening import Weakening, WeakKind
from camoseg.errors import CamosegError, require_choice
from camoseg.progress import counted, say
from camoseg.runs.commands import Word, set_options
from camoseg.runs.request import Request, in_lists
from camoseg.settings import changed, with_values
from camoseg.storage.folder_lock import lock_folder, read_record
from camoseg.storage.outputs import RECORD, flatten
from camoseg.storage.paths import PathLike, Paths, as_paths

if TYPE_CHECKING:
    from camoseg.inference.segmenter import Segmenter
    from camoseg.networks.own import Network
    from camoseg.runs.recipe import Recipe, RecipeSettings
    from camoseg.training.losses import MapLoss

_RECIPES = {"auto": "auto", "st-sam": "st_sam", "fcl-cod": "fcl_cod"}  # name: package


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
    network: "Network | None" = None,
    loss: "MapLoss | None" = None,
    tensorboard: bool = False,
    keep_masks: int | str | None = None,
    labels_as: WeakKind | None = None,
    show: Callable[[str], None] = say,
    **options: Unpack[LabelOptions],
) -> "Segmenter":
    """Train on files, folders or .txt lists of images, with labels in any supported format.

    `settings` changes the preset's, after `config` has: `{"fit.epochs": 10}`. Calling this again
    with the same arguments continues an interrupted run, or just loads a finished one.

    `network` is a student of your own, from normalised (B, 3, H, W) images to (B, 1, h, w) logits.
    `loss(logits, target, weight)` replaces the recipe's.

    For experiments on a fully labelled set, `keep_masks` (40, or "1%") is how many masks the run
    may read. The other images become unlabelled, or have `labels_as` in their masks' place.

    `show` receives the verdict, the next commands and the scores, as text. By default they are
    printed to stderr.
    """
    method = Method(recipe, preset, config, settings or {}, seed, network, loss, tensorboard)
    weakening = Weakening(keep_masks, labels_as)
    folder, images, labels = Path(out).expanduser(), as_paths(images), as_paths(labels)
    options = in_lists(options)
    dataset = load_dataset(images, labels, **options)
    warn_of_spellings(dataset.class_names, (labels + images)[0], dataset.problems)
    request = Request.of(images, labels, options, method.options(device), dataset)
    request = replace(request, can_repeat=loss is None and weakening == Weakening(None, None))
    fit(dataset, folder, method, weakening, device, request)

    from camoseg.inference.segmenter import load
    from camoseg.runs.console import describe_run
    from camoseg.runs.pace import seconds_per_image

    precision = method.resolve(folder)[1].precision
    segmenter = load(out, device=device, precision=precision, network=network)
    show(describe_run(folder, seconds_per_image(segmenter, dataset.train)))
    return segmenter


@dataclass(frozen=True)
class Method:
    """How the user asked for the model to be trained."""

    recipe: str
    preset: str | None
    config: PathLike | None
    changes: Mapping[str, Any]
    seed: int | None
    network: "Network | None" = None
    loss: "MapLoss | None" = None
    tensorboard: bool = False

    def resolve(self, out: Path) -> tuple["Recipe[Any]", "RecipeSettings"]:
        """The recipe, and its settings for the run in `out`."""
        recipe = import_module(f"camoseg.recipes.{_choose('recipe', self.recipe, _RECIPES)}").RECIPE
        changes = flatten(self.changes) | ({} if self.seed is None else {"seed": self.seed})
        if self.network is not None:
            changes["student.network"] = "own"
        recorded, presets = _recorded_settings(out), dict(recipe.presets)
        if recorded and recipe.since not in recorded:
            presets |= recipe.earlier_presets
        return recipe, changed(_choose("preset", self.preset, presets), changes, self.config)

    def options(self, device: str) -> list[Word]:
        """The same choices, as the command takes them."""
        named = {
            "--recipe": self.recipe != "auto" and self.recipe,
            "--preset": self.preset,
            "--config": self.config and as_paths(self.config)[0],
            "--seed": self.seed is not None and str(self.seed),
            "--device": device != "auto" and device,
        }
        words = [w for name, v in named.items() if isinstance(v, Word) for w in (name, v)]
        return [*words, *set_options(flatten(self.changes))]

    def record(self, settings: "RecipeSettings") -> dict[str, Any]:
        """All that must stay the same for a run to continue."""
        from camoseg.networks.own import describe
        from camoseg.training.losses import describe_loss

        record = {"recipe": self.recipe, **settings.model_dump()}
        if self.network is not None:
            record["own_network"] = describe(self.network)
        if self.loss is not None:
            record["own_loss"] = describe_loss(self.loss)
        return record


def fit(
    dataset: Dataset, out: Path, method: Method, weakening: Weakening, device: str, request: Request
) -> None:
    """Start or continue the run in `out`."""
    dataset.stop_on_error()
    if not dataset.has_an_object:
        raise CamosegError(NO_OBJECT)

    # Torch takes seconds to import, so bad input is reported first.
    from camoseg.inference.model_folder import find_model
    from camoseg.report.run_page import ensure_report
    from camoseg.runs.folder import RunFolder
    from camoseg.runs.recipe import Job
    from camoseg.runtime.cache import Cache
    from camoseg.runtime.hardware import Hardware
    from camoseg.training.tracking import tensorboard_log

    recipe, settings = method.resolve(out)
    dataset = dataset.without_doubted()
    dataset = replace(dataset, train=weakening.apply(dataset.train, settings.seed))
    if error := too_many_classes(len(dataset.class_names)):
        raise CamosegError(f"The training set {error}")
    hardware = Hardware.detect(device, settings.precision)
    folder = RunFolder(out, dataset.class_names)
    inputs = dataset.fingerprints() | settings.fingerprints()
    inputs |= object_fingerprints(dataset, folder.path)
    record = method.record(_with_recorded_ignored(settings, folder.path))
    with lock_folder(folder.path, "train", record, inputs):
        if not folder.evidence.exists():
            kinds = Counter(sample.kind for sample in dataset.train)
            census = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
            say(f"Training on {counted(len(dataset.train), 'image')}: {census}.")
            if redrawn := sum(s.is_doubted and s.kind == "unlabelled" for s in dataset.train):
                say(f"Set aside {counted(redrawn, 'mask')} that a model drew and doubted.")
            dataset = dataset.with_scaling(folder.pinned_scaling(dataset.fitted_scaling()))
            wants_log = method.tensorboard and distributed.rank() == 0
            with (
                tensorboard_log(folder.path / "tensorboard", wanted=wants_log) as log,
                folder.pinned_precision(hardware.precision) as precision,
                Cache() as cache,
            ):
                hardware = Hardware.detect(device, precision)
                own = method.network, method.loss
                evidence = recipe.train(Job(dataset, settings, folder, hardware, cache, *own, log))
            distributed.on_leader(evidence.save)(folder.evidence)
        find_model(folder.path)  # the user may have moved it out of a finished run
        folder.clear_work()
        distributed.on_leader(request.save)(folder.path)
        distributed.on_leader(ensure_report)(folder.path)


def _recorded_settings(out: Path) -> dict[str, Any]:
    out = out.expanduser()
    return flatten(read_record(out)["settings"]) if (out / RECORD).is_file() else {}


def _with_recorded_ignored(settings: "RecipeSettings", out: Path) -> "RecipeSettings":
    """Take the ignored settings from the run's record, so they never stop it from continuing."""
    recorded = _recorded_settings(out)
    return with_values(settings, {k: recorded[k] for k in settings.ignored() if k in recorded})


def _choose(kind: str, name: str | None, choices: Mapping[str, Any]) -> Any:
    if name is not None:
        require_choice(kind, name, choices)
    return choices[name or next(iter(choices))]
