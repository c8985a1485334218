"""Which images to label next."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from camoseg.dataset.holdout import varied
from camoseg.dataset.loading import load_dataset
from camoseg.errors import CamosegError
from camoseg.imaging.views import View
from camoseg.labelling.selection import followers, most_useful
from camoseg.labels.index import Indexed, read_index, rows_for
from camoseg.labels.sample import Sample
from camoseg.progress import counted, say
from camoseg.runtime.cache import Cache
from camoseg.runtime.encodings import Encodings
from camoseg.runtime.frozen import Frozen
from camoseg.runtime.hardware import Hardware, PrecisionChoice
from camoseg.settings import Settings, changed
from camoseg.storage.folder_lock import read_record
from camoseg.storage.paths import PathLike, Paths
from camoseg.students.building import StudentSettings, build_student
from camoseg.threads import prefetch

_MOST_CONSIDERED = 2000
_LEAST_NEED = 0.1  # added to each doubt, so that an image with no doubt can still be chosen
_HIGH_DOUBT = 0.3
_WHY = "Each image stands for those that resemble it more than any other labelled or chosen image."
_WHAT_DOUBT_IS = "Doubt is how much of the run's mask is likely to be wrong, from 0 to 1."


class _SuggestSettings(Settings):
    precision: PrecisionChoice = "auto"
    student: StudentSettings = StudentSettings()


def suggest(
    images: Paths,
    labels: Paths | None = None,
    *,
    run: PathLike | None = None,
    count: int = 20,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    show: Callable[[str], None] = say,
) -> list[Path]:
    """The images to label next, best first: typical of the set, and unlike the images with masks.

    With `run`, the images that the run doubted are preferred. Training reuses the cached features.
    `show` receives the reason for each choice. By default the reasons are printed to stderr.
    """
    if count < 1:
        raise CamosegError(f"--count is {count}. Give at least 1.")
    dataset = load_dataset(images, labels)
    dataset.stop_on_error()
    folder = Path(run).expanduser() if run else None
    names = {sample.image.path: sample.file_name for sample in dataset.train}
    rows = rows_for(names, read_index(folder)) if folder else {}
    known = {s: rows[s.image.path] for s in dataset.train if s.image.path in rows}
    if folder and not known:
        raise CamosegError(f"{folder} has seen none of these images. Leave out --run.")
    samples = dataset.train + dataset.rejected
    done = {s for s in samples if s.is_true or (s in known and known[s].is_true)}
    candidates = [sample for sample in samples if sample not in done]
    if not candidates:
        raise CamosegError("Every image has a mask already, or is known to be empty.")
    if len(candidates) > (most := max(_MOST_CONSIDERED, count)):
        say(f"Considering a varied {most:,} of the {counted(len(candidates), 'image')}.")
    samples = varied(candidates, most, 0) + varied([s for s in samples if s in done], most, 0)

    usual = np.median([row.doubt for row in known.values() if not row.is_true] or [1])
    doubts = [known[s].doubt if s in known else 1 if s.decision else usual for s in samples]
    chosen = changed(_settings_of(folder), settings)
    if chosen.student.network != "dino":
        raise CamosegError("suggest compares DINOv2's features. Leave student.network as it is.")
    student = build_student(chosen.student.untuned())
    hardware = Hardware.detect(device, chosen.precision)
    views = [View(sample.image, (chosen.student.size,) * 2) for sample in samples]
    with Cache() as cache:
        encodings = Encodings(Frozen(student.frozen, hardware), student.frozen_identity(), cache)
        encodings.reserve(views)
        encodings.fill(views, "Encoding images")
        means = prefetch(lambda view: encodings[view]["patches"].float().mean((1, 2)), views)
        vectors = np.stack([*means])
    is_done = np.array([sample in done for sample in samples])
    needs = np.array(doubts, np.float32) + np.float32(_LEAST_NEED)
    indices = most_useful(vectors, needs, is_done, count)
    best = [samples[index] for index in indices]
    reasons = (
        f"  {sample.file_name}: {_reason(sample, alike, known.get(sample))}"
        for sample, alike in zip(best, followers(vectors, is_done, indices), strict=True)
    )
    show("\n".join([_WHY, *[_WHAT_DOUBT_IS] * bool(folder), *reasons]))
    return [sample.image.path for sample in best]


def _reason(sample: Sample, alike: int, row: Indexed | None) -> str:
    reason = f"stands for {counted(alike, 'other')}" if alike else "stands only for itself"
    if sample.decision == "reject":
        return f"{reason}; you rejected its mask"
    if row is None:
        return reason
    return f"{reason}; {'high' if row.doubt >= _HIGH_DOUBT else 'low'} doubt ({row.doubt:.2f})"


def _settings_of(run: Path | None) -> _SuggestSettings:
    """Use the run's encoder if it is frozen, since its features are cached already."""
    used = read_record(run)["settings"] if run else {}
    if used.get("student", {}).get("network") != "dino":
        return _SuggestSettings()
    return _SuggestSettings(precision=used["precision"], student=used["student"])
