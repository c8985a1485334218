"""`compress` from start to finish. Each step is skipped if an earlier attempt finished it."""

import math
from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import cast

from camoseg.compression.gathering import Gathered
from camoseg.compression.lessons import Lesson, Lessons, Role
from camoseg.compression.settings import CompressSettings
from camoseg.dataset.holdout import varied
from camoseg.errors import CamosegError
from camoseg.imaging.images import ImageFile
from camoseg.imaging.tiles import Crop
from camoseg.inference.model_folder import Model
from camoseg.inference.presence import Calibration, peaks
from camoseg.inference.segmenter import Segmenter
from camoseg.labels.sample import Sample
from camoseg.networks.heads import PresenceHead
from camoseg.progress import counted, duration, say, track
from camoseg.runs.folder import RunFolder
from camoseg.runtime.cache import Cache, gigabytes
from camoseg.students.building import build_student
from camoseg.training.balance import balanced_mix
from camoseg.training.examples import Example
from camoseg.training.learner import Learner
from camoseg.training.loop import warm_cosine
from camoseg.training.losses import on_every_output
from camoseg.training.presence import DEVIATIONS, calibrate, find_sightings

Examples = dict[Role, list[Example]]

_FEWEST_VIEWS, _MOST_VIEWS = 2, 16  # of an image; with tiles, there is no upper limit
_LABELLED_TOGETHER = 20  # images, between saves
_PRESENCE_IMAGES = 150  # that are searched for a crop of background
# The presence check of a tuned student needs a wider margin. With the usual margin it rejected 4 of
# 50 new CAMO photos, and with this margin 1.
_DEVIATIONS_IF_TUNED = 3.25
# The user's labelled scenes wait for this share of the steps, so that presence can be calibrated on
# images that the student has not seen. That takes enough other scenes with an object.
_FIRST_SHARE, _FEWEST_OTHERS = 0.7, 10


def distil(
    original: Segmenter,
    images: Gathered,
    settings: CompressSettings,
    folder: RunFolder,
    cache: Cache,
    *,
    checks_presence: bool,
) -> Model:
    student = build_student(settings.student, heads=original.rules.heads)
    hardware, tile, rules = original.hardware, original.tile, original.rules
    learner = Learner(student, settings.fit, hardware, cache, settings.seed, tile, rules=rules)
    job = _Distillation(original, learner, images, settings, folder, cache)
    examples = job.examples(has_crops=checks_presence and not settings.student.has_fine_decoder)
    calibration, unseen = Calibration(), job.groups_to_calibrate_on(examples)
    if original.held_out_presence.objects and not unseen:
        say(
            "The small model will not take --miss-rate. That needs the run's labelled images, and "
            f"{_FEWEST_OTHERS} unlabelled scenes with an object, which you can give as IMAGES."
        )
    job.encode(examples)
    if unseen:
        others = {
            role: [example for example in its if job.groups[example.view.image] not in unseen]
            for role, its in examples.items()
        }
        job.fit(0, others, _FIRST_SHARE, checks_presence)
        calibration = job.calibration(unseen, examples["presence"][::2])
    job.fit(1, examples, 1 - _FIRST_SHARE * bool(unseen), checks_presence)
    return replace(learner.model(images.learned), calibration=calibration)


@dataclass(frozen=True)
class _Distillation:
    original: Segmenter
    learner: Learner
    images: Gathered
    settings: CompressSettings
    folder: RunFolder
    cache: Cache

    def examples(self, *, has_crops: bool) -> Examples:
        """`has_crops`: whether the presence head learns from crops of background."""
        samples, labels, seed = self.images.learned, self.images.labels, self.settings.seed
        views = max(self.settings.lessons.views // len(samples), _FEWEST_VIEWS)
        views = views if self.learner.tile else min(views, _MOST_VIEWS)
        lessons = Lessons(self.original, self.learner, self.folder, views, seed)
        wanted = _PRESENCE_IMAGES * has_crops
        labelled = [sample for sample in samples if sample in self.images.given]
        cropped = {*varied(samples, wanted, seed), *varied(labelled, wanted // 3, seed)}
        asked = sum(sample not in labels for sample in samples)
        say(f"Learning from {counted(len(samples), 'image')}, {asked:,} of them not yet labelled.")

        def write(part: list[Sample]) -> list[list[Lesson]]:
            return [lessons.write(s, labels.get(s), for_presence=s in cropped) for s in part]

        examples: Examples = defaultdict(list)
        starts = range(0, len(samples), _LABELLED_TOGETHER)
        for start in track(starts, "Making targets", len(starts)):
            part = samples[start : start + _LABELLED_TOGETHER]
            written = self.folder.once(f"lessons-{start}", partial(write, part))
            for sample, its in zip(part, written, strict=True):
                for number, (crop, role) in enumerate(its):
                    examples[role].append(lessons.example(sample, number, _as_crop(crop)))
        return examples

    @cached_property
    def groups(self) -> dict[ImageFile, int]:
        return {sample.image: sample.group for sample in self.images.learned}

    def encode(self, examples: Examples) -> None:
        if not examples["object"]:
            raise CamosegError(
                "The original finds nothing in these images. Give IMAGES of objects."
            )
        learner = self.learner
        learner.begin(self.folder.checkpoint("student"))
        views = [example.view for each in examples.values() for example in each]
        cost = learner.encodings.price(views)
        self.cache.make_room(round(cost.cache_bytes))
        seconds = cost.seconds + self._steps(examples) * learner.step_seconds(views[0])
        say(
            f"Expect about {duration(seconds)} more on {self.original.hardware}, and "
            f"{gigabytes(cost.cache_bytes)} in {self.cache.root}."
        )
        learner.encodings.fill(views, "Encoding views")

    def groups_to_calibrate_on(self, examples: Examples) -> set[int]:
        """The scenes that a person labelled, if enough others remain to learn from at first."""
        labelled = {sample.group for sample in self.images.learned if sample in self.images.given}
        others = {self.groups[example.view.image] for example in examples["object"]} - labelled
        return labelled if len(others) >= _FEWEST_OTHERS else set()

    def fit(self, number: int, examples: Examples, share: float, checks_presence: bool) -> None:
        """Take `share` of all the steps. A fit that continues another has a lower rate."""
        learner, fit = self.learner, self.settings.fit
        classes = len(learner.rules.class_names)
        chosen, class_weights = balanced_mix(examples["object"], examples["blank"], classes)
        steps = math.ceil(share * self._steps(examples))
        schedule = fit.schedule(steps, warm_cosine(min(2 * share, 1) * fit.learning_rate, steps))
        loss = on_every_output(learner.usual_loss)
        description = "Learning" + f", part {number + 1} of 2" * (share < 1)
        learner.fit(number, chosen, loss, schedule, description, class_weights)
        if checks_presence:
            line = self.folder.once(f"presence-{number}", partial(self._presence_line, examples))
            cast(PresenceHead, learner.module.presence).set(line)

    def _presence_line(self, examples: Examples) -> list[float]:
        every = [example for each in examples.values() for example in each]
        deviations = _DEVIATIONS_IF_TUNED if self.settings.student.tuned_blocks else DEVIATIONS
        return find_sightings(self.learner, every, self.groups).line(deviations=deviations)

    def calibration(self, unseen: Set[int], blank_crops: Sequence[Example]) -> Calibration:
        """From one labelled image of each scene that the student has not yet learned from."""
        given, learner = self.images.given, self.learner

        def measure() -> list[list[float]]:
            known = [s for s in given if s.group in unseen or s in self.images.held]
            sides = ({s.group: s for s in known if given[s] == side} for side in (True, False))
            crops = [e.view for e in blank_crops if self.groups[e.view.image] in unseen]
            each = (
                learner.on_each([*side.values()], lambda _, maps: float(peaks(maps)), "Scoring")
                for side in sides
            )
            return [*each, learner.peaks(crops)]

        objects, empties, crops = self.folder.once("held-out-peaks", measure)
        found = calibrate(objects, empties or crops, are_crops=not empties)
        return found.model_copy(update={"held_out": replace(found.held_out, is_second_hand=True)})

    def _steps(self, examples: Examples) -> float:
        return self.settings.fit.steps(len(examples["object"]) + len(examples["blank"]))


def _as_crop(corners: Crop | None) -> Crop | None:
    """JSON gives a list back."""
    return cast(Crop, tuple(corners)) if corners else None
