"""`compress` from start to finish. Each step is skipped if an earlier attempt finished it."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import cast

from camoseg.compression.gathering import Gathered
from camoseg.compression.lessons import Lesson, Lessons, Role
from camoseg.compression.settings import CompressSettings
from camoseg.dataset.holdout import varied
from camoseg.errors import CamosegError
from camoseg.imaging.tiles import Crop
from camoseg.inference.model_folder import Model
from camoseg.inference.segmenter import Segmenter
from camoseg.labels.sample import Sample
from camoseg.networks.heads import PresenceHead
from camoseg.progress import counted, duration, say, track
from camoseg.runs.folder import RunFolder
from camoseg.runtime.cache import Cache, gigabytes
from camoseg.students.building import build_student
from camoseg.training.balance import balance_classes, repeated
from camoseg.training.examples import Example
from camoseg.training.learner import Learner
from camoseg.training.loop import warm_cosine
from camoseg.training.losses import bce_iou, on_every_output, pooled_bce_iou
from camoseg.training.presence import find_presence

_FEWEST_VIEWS, _MOST_VIEWS = 2, 16  # of an image; with tiles, there is no upper limit
_LABELLED_TOGETHER = 20  # images, between saves
_PRESENCE_IMAGES = 150  # that are searched for a crop of background
_OBJECT_SHARE = 0.7  # the least share of examples with an object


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
    job.fit(examples)
    if checks_presence:
        job.fit_presence_head(examples)
    return learner.model(images.learned)


@dataclass(frozen=True)
class _Distillation:
    original: Segmenter
    learner: Learner
    images: Gathered
    settings: CompressSettings
    folder: RunFolder
    cache: Cache

    def examples(self, *, has_crops: bool) -> dict[Role, list[Example]]:
        """`has_crops`: whether the presence head learns from crops of background."""
        samples, labels, seed = self.images.learned, self.images.labels, self.settings.seed
        views = max(self.settings.lessons.views // len(samples), _FEWEST_VIEWS)
        views = views if self.learner.tile else min(views, _MOST_VIEWS)
        lessons = Lessons(self.original, self.learner, self.folder, views, seed)
        cropped = set(varied(samples, _PRESENCE_IMAGES * has_crops, seed))
        asked = sum(sample not in labels for sample in samples)
        say(f"Learning from {counted(len(samples), 'image')}. The original labels {asked:,} anew.")

        def write(part: list[Sample]) -> list[list[Lesson]]:
            return [lessons.write(s, labels.get(s), for_presence=s in cropped) for s in part]

        examples: dict[Role, list[Example]] = defaultdict(list)
        starts = range(0, len(samples), _LABELLED_TOGETHER)
        for start in track(starts, "Making targets", len(starts)):
            part = samples[start : start + _LABELLED_TOGETHER]
            written = self.folder.once(f"lessons-{start}", partial(write, part))
            for sample, its in zip(part, written, strict=True):
                for number, (crop, role) in enumerate(its):
                    examples[role].append(lessons.example(sample, number, _as_crop(crop)))
        return examples

    def fit(self, examples: dict[Role, list[Example]]) -> None:
        learner, fit = self.learner, self.settings.fit
        if not examples["object"]:
            raise CamosegError(
                "The original finds nothing in these images. Give IMAGES of objects."
            )
        objects, class_weights = balance_classes(examples["object"], len(learner.rules.class_names))
        chosen = repeated(objects, _OBJECT_SHARE, examples["blank"])
        steps = math.ceil(fit.epochs * len(chosen) / fit.batch_size)
        steps = min(max(steps, fit.min_steps), fit.max_steps)

        learner.begin(self.folder.checkpoint("student"))
        views = [example.view for each in examples.values() for example in each]
        cost = learner.encodings.price(views)
        self.cache.make_room(round(cost.cache_bytes))
        seconds = cost.seconds + steps * learner.step_seconds(views[0])
        say(
            f"Expect about {duration(seconds)} more on {self.original.hardware}, and "
            f"{gigabytes(cost.cache_bytes)} in {self.cache.root}."
        )
        learner.encodings.fill(views, "Encoding views")
        loss = on_every_output(pooled_bce_iou if learner.tile else bce_iou)
        schedule = fit.schedule(steps, warm_cosine(fit.learning_rate, steps))
        learner.fit(0, chosen, loss, schedule, "Learning", class_weights)

    def fit_presence_head(self, examples: dict[Role, list[Example]]) -> None:
        every = [example for each in examples.values() for example in each]
        groups = {sample.image: sample.group for sample in self.images.learned}
        line = self.folder.once("presence", partial(find_presence, self.learner, every, groups))
        cast(PresenceHead, self.learner.module.presence).set(line)


def _as_crop(corners: Crop | None) -> Crop | None:
    """JSON gives a list back."""
    return cast(Crop, tuple(corners)) if corners else None
