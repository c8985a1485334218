"""The images that a small student learns from, and those on which it is judged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from camoseg.dataset.duplicates import duplicate_groups
from camoseg.dataset.holdout import shuffled, varied
from camoseg.dataset.pages import named_images
from camoseg.dataset.unseen import unseen
from camoseg.errors import CamosegError
from camoseg.evaluation.evidence import EVIDENCE_FILE, Evidence
from camoseg.imaging.images import ImageFile, inspect_image
from camoseg.imaging.scaling import Scaling
from camoseg.imaging.stacks import source_file
from camoseg.inference.model_folder import run_file
from camoseg.labels.index import INDEX, Indexed, read_index, rows_for
from camoseg.labels.sample import Sample
from camoseg.progress import counted, say, track
from camoseg.storage.attempts import attempt
from camoseg.storage.problems import BadFile, Problems
from camoseg.threads import prefetch

_LITTLE_DOUBT = 0.3
_HELD_SHARE, _FEWEST_HELD, _MOST_HELD = 0.1, 5, 50


@dataclass(frozen=True)
class Gathered:
    learned: list[Sample]
    held: list[Sample]  # never learned from
    labels: dict[Sample, Path]  # the run's own masks, for the images that have a good one
    given: dict[Sample, bool]  # whether an image holds an object, where a person has said

    def fingerprints(self) -> dict[str, str]:
        """For each image, text that changes with its content or its role."""
        roles = {"learned": self.learned, "held": self.held}
        return {
            f"the image {sample.image.digest[:16]}": f"{role} {sample.label_digest}"
            for role, samples in roles.items()
            for sample in samples
        }


def gather(
    model: Path,
    images: Sequence[Path],
    validation: Sequence[Sample],
    scaling: Scaling,
    most: int,
    seed: int,
) -> Gathered:
    """The images of the model's run, if it is still in one, and then `images`, up to `most`.

    Validation images that the original has learned from are dropped, as they would flatter it.
    """
    run = model.parent
    indexed = read_index(run) if run_file(model, INDEX) else []
    rows = _located(indexed, names := named_images(images, with_tests=False))
    others = [path for path in names if path not in rows]
    # Evenly spaced, so that a season's photos need not all be opened.
    files = _inspected([*rows, *others[:: max(len(others) // most, 1)]])
    if not files:
        raise CamosegError(f"{model} comes with no images to learn from. Give some as IMAGES.")

    groups = duplicate_groups(files + [sample.image for sample in validation])
    samples = [Sample(file, file.digest[:16]) for file in files] + list(validation)
    samples = [
        replace(sample, image=replace(sample.image, scaling=scaling), group=group)
        for sample, group in zip(samples, groups, strict=True)
    ]
    samples, validation = samples[: len(files)], samples[len(files) :]
    row_of = {s: rows[s.image.path] for s in samples if s.image.path in rows}
    seen = [sample.image for sample, row in row_of.items() if row.used]
    if validation and not indexed:
        say(f"{model} does not say what it learned from, so validate only on images new to it.")
    row_of = _unchanged(run, row_of)
    given = {s: row.source != "empty" for s, row in row_of.items() if row.source != "model"}
    if validation:
        digests = {row.image_digest for row in indexed if row.used}
        held = unseen(validation, seen, digests, "the validation set")
        given |= {sample: sample.kind != "empty" for sample in held}
    else:
        held = _hold_out(samples, {sample.group for sample in given}, seed)

    apart = {sample.group for sample in held}
    if not (free := [sample for sample in samples if sample.group not in apart]):
        raise CamosegError("Every image is for validation. Give others to learn from as IMAGES.")
    first = varied([sample for sample in free if sample in given], most, seed)
    learned = first + varied([s for s in free if s not in given], most - len(first), seed)
    return Gathered(learned, held, _good_labels(run, row_of), given)


def _located(indexed: Sequence[Indexed], names: Mapping[Path, str]) -> dict[Path, Indexed]:
    """The run's rows by where their images are now, which may be among `names`."""
    rows = {Path(row.path): row for row in indexed if source_file(Path(row.path)).exists()}
    gone = {row.name: row for row in indexed if Path(row.path) not in rows}
    for path, row in rows_for(names, gone.values()).items():
        rows.setdefault(path, gone.pop(row.name, row))
    if gone:
        say(
            f"{counted(len(gone), 'image')} of the run cannot be found, such as "
            f"{next(iter(gone.values())).path}. If they have moved, give their new place as IMAGES."
        )
    return dict(sorted(rows.items()))


def _inspected(paths: Sequence[Path]) -> list[ImageFile]:
    """Without the damaged files, and with only the first of any exact copies."""
    files: dict[str, ImageFile] = {}
    results = prefetch(lambda path: attempt(path, inspect_image, path), paths)
    problems = Problems()
    for result in track(results, "Checking", len(paths)):
        if isinstance(result, BadFile):
            problems.warn(result.file, f"{result.message} Until then, it is left out.")
        else:
            files.setdefault(result.digest, result)
    problems.stop_on_error()
    return list(files.values())


def _hold_out(samples: Sequence[Sample], labelled_groups: set[int], seed: int) -> list[Sample]:
    """One image from each of a tenth of the scenes, or none if the scenes are few.

    Scenes that a person labelled come last, since they teach the most.
    """
    scenes = list({sample.group: sample for sample in shuffled(samples, seed)}.values())
    scenes.sort(key=lambda sample: sample.group in labelled_groups)
    count = min(max(round(_HELD_SHARE * len(scenes)), _FEWEST_HELD), _MOST_HELD)
    return scenes[:count] if len(scenes) >= 3 * _FEWEST_HELD else []


def _good_labels(run: Path, row_of: Mapping[Sample, Indexed]) -> dict[Sample, Path]:
    """The run's masks save asking the original again, which would take longer than the training.

    They are also better than its answers, where they come from a person or from SAM.
    """
    evidence = run / EVIDENCE_FILE
    pool_is_poor = evidence.exists() and Evidence.load(evidence).fell_back
    return {
        sample: file
        for sample, row in row_of.items()
        if row.used or (row.doubt <= _LITTLE_DOUBT and not pool_is_poor)
        if (file := row.mask_file(run)).exists()
    }


def _unchanged(run: Path, row_of: Mapping[Sample, Indexed]) -> dict[Sample, Indexed]:
    """A photo that has changed since the run may be another of the same name."""

    def is_same(image: ImageFile, row: Indexed) -> bool:
        if row.image_digest:
            return row.image_digest == image.digest
        mask = row.mask_file(run)
        return not mask.exists() or source_file(image.path).stat().st_mtime <= mask.stat().st_mtime

    same = {sample: row for sample, row in row_of.items() if is_same(sample.image, row)}
    if changed := [sample.image.path for sample in row_of if sample not in same]:
        say(
            f"Not using the run's labels for {counted(len(changed), 'image')} that changed after "
            f"the run, such as {changed[0]}."
        )
    return same
