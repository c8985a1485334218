"""The `auto` recipe from start to finish."""

import itertools
import math
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

from camoseg.evaluation.evidence import Evidence, Measures, iou_gain
from camoseg.imaging.views import View
from camoseg.labelling.weak import needs_teacher, teacher_views
from camoseg.labels.sample import Kind, Sample
from camoseg.networks.light_decoder import Presence
from camoseg.progress import say
from camoseg.recipes.auto.evidence import evidence, title
from camoseg.recipes.auto.labels import box_fill, label_pool, revise_labels
from camoseg.recipes.auto.plan import FINAL_SHARE, make_plan, schedule, total_steps
from camoseg.recipes.auto.settings import AutoSettings
from camoseg.runs.forecast import announce
from camoseg.runs.labels import GIVEN, HOPELESS, Doubts, label_given, write_pool_labels
from camoseg.runs.recipe import Job
from camoseg.runs.summary import ALL_LABELS, MASKS_ALONE, nothing_to_learn
from camoseg.runs.validation import measure
from camoseg.training.losses import bce_iou, on_every_output, pooled_bce_iou
from camoseg.training.presence import find_presence
from camoseg.training.targets import Example

_MASK_SHARE = 0.25  # the least, among the examples with an object
_OBJECT_SHARE = 0.7  # the least, among all examples
_TIGHT_FILL = 0.88  # tight boxes give about .95, and those up to 15% loose about .82
_MOST_MIRRORED = 200  # with more masks than this, a second view is not worth its encoding


def train(job: Job[AutoSettings]) -> Evidence:
    return _Training(job).run()


class _Training:
    """Each step is skipped if an earlier attempt finished it."""

    def __init__(self, job: Job[AutoSettings]) -> None:
        self.job, self.settings, self.folder = job, job.settings, job.folder
        self.plan = make_plan(job.dataset, job.settings)
        self.learner = job.new_learner(self.plan.tile)
        is_needed = self.plan.pool or needs_teacher(self.plan.labelled)
        self.teacher = job.new_teacher() if is_needed else None
        masks = [sample for sample in self.plan.labelled if sample.kind == "mask"]
        has_features = self.learner.student.frozen_folder is not None  # pixels mirror exactly
        are_few = sum(len(self.plan.parts[sample]) for sample in masks) <= _MOST_MIRRORED
        self.mirrored = set(masks if has_features and are_few else [])
        self.doubts: Doubts = {}  # of each sample that has a target
        self.stages: dict[str, str] = {}  # where its newest target lies
        self.fits = itertools.count()

    def run(self) -> Evidence:
        plan, folder, learner = self.plan, self.folder, self.learner
        learner.begin(folder.checkpoint("student"))
        self.encode()
        self.label(GIVEN, partial(label_given, crops=plan.crops), plan.labelled)

        rounds: dict[str, Measures] = {}
        if plan.has_masks:
            rounds[MASKS_ALONE] = self.fit_and_score(plan.true, "Learning from the masks")
        given = plan.true + plan.weak
        if plan.weak:
            rounds[ALL_LABELS] = self.fit_and_score(given, "Learning from all the labels")
        for number, revised in enumerate(self.revisions(), 1):
            self.label(f"revision-{number}", partial(revise_labels, crops=plan.crops), revised)
            rounds[f"revision {number}"] = self.fit_and_score(given, f"Revision {number}")
        for number, asked in enumerate(plan.asked, 1):
            self.label(f"round-{number}", label_pool, asked)
            agreed = len(self.trusted(asked))
            say(f"Student and teacher agree on {agreed:,} of {len(asked):,} images.")
            rounds[f"round {number}"] = self.fit_and_score(given + asked, f"Round {number}")
        measures = {MASKS_ALONE: rounds[MASKS_ALONE]} if plan.has_masks else {}
        if plan.weak or plan.pool:
            measures[title(plan)] = [*rounds.values()][-1]
        doubts = folder.once("pool", self.write_pool_labels)

        fell_back = (gain := iou_gain(measures)) is not None and gain.high < 0
        final = [s for s in self.trusted(plan.labelled + plan.pool) if s.is_true or not fell_back]
        if fell_back:
            learner.begin(folder.checkpoint("masks-alone"))
            self.fit(next(self.fits), final, "Learning from all the masks")
        elif plan.returning:
            self.fit(next(self.fits), final, "Adding the held-out labels", FINAL_SHARE)
        folder.save_model(learner.model(plan.labelled))
        folder.write_table(plan.labelled + plan.pool, doubts, set(final))
        return evidence(plan, measures, final, rounds, fell_back=fell_back)

    def encode(self) -> None:
        plan, learner = self.plan, self.learner
        views = [view for sample in plan.labelled + plan.pool for view in self.views(sample)]
        views += [view for sample in plan.presence_crops for view in self.presence_views(sample)]
        views += learner.views(plan.scored)
        asked = [sample for samples in plan.asked for sample in samples]
        shown = teacher_views(plan.labelled, self.teacher, asked)
        steps, labels = total_steps(plan, self.settings.fit), len(plan.labelled + plan.pool + asked)
        labels += sum(map(len, plan.revised))
        announce(self.job, learner, views, self.teacher, shown, steps=steps, labels=labels)
        learner.encodings.fill(views, "Encoding images")

    def views(self, sample: Sample) -> list[View]:
        flips, parts = (False, True)[: 1 + (sample in self.mirrored)], self.plan.parts[sample]
        return [self.learner.view(sample.image, part, flip=f) for f in flips for part in parts]

    def presence_views(self, sample: Sample) -> list[View]:
        return [
            self.learner.view(sample.image, c) for c in self.plan.presence_crops.get(sample, [])
        ]

    def examples(self, sample: Sample, views: Sequence[View]) -> list[Example]:
        target = partial(self.folder.target, self.stages[sample.name], sample)
        return [Example(view, target(view.crop_xyxy)) for view in views]

    def label(self, stage: str, labeller: Callable[..., Doubts], samples: Sequence[Sample]) -> None:
        """Make new targets. A sample that gets none loses the one that it had."""
        work = partial(labeller, samples, self.learner, self.teacher, self.folder, stage=stage)
        for sample in samples:
            self.doubts.pop(sample.name, None)
            self.stages[sample.name] = stage
        self.doubts |= self.folder.once(stage, work)

    def revisions(self) -> list[list[Sample]]:
        """Tight boxes say more of an object's extent than the student does, so they stand."""
        first = next(iter(self.plan.revised), [])
        fill = self.folder.once("box-fill", partial(box_fill, first, self.learner, self.folder))
        if fill < _TIGHT_FILL:
            return self.plan.revised
        clicked = ([sample for sample in each if sample.clicks] for each in self.plan.revised)
        return list(filter(None, clicked))

    def write_pool_labels(self) -> Doubts:
        plan, stage = self.plan, f"round-{len(self.plan.asked)}"
        has_blanks = any(sample.kind == "empty" for sample in plan.labelled)
        arguments = plan.pool, self.doubts, self.learner, self.folder, stage
        return write_pool_labels(*arguments, are_typical=True, expects_blanks=has_blanks)

    def trusted(self, samples: Sequence[Sample]) -> list[Sample]:
        """A box bounds the error of its mask. A click does not, so one that the student has
        revised must be agreed on, or be among the better half.
        """
        agreed, clicked = self.settings.self_training.max_doubt, self.plan.only_clicked
        revised = {s: self.doubts[s.name] for s in clicked if self.stages[s.name] != GIVEN}
        better_half = min(statistics.median(revised.values() or [0]), HOPELESS)
        limits = dict.fromkeys(self.plan.pool, agreed)
        limits |= dict.fromkeys(revised, max(agreed, better_half))
        return [s for s in samples if self.doubts.get(s.name, math.inf) <= limits.get(s, HOPELESS)]

    def fit(
        self, number: int, samples: Sequence[Sample], description: str, share: float = 1
    ) -> None:
        examples: dict[Kind, list[Example]] = {"mask": [], "empty": [], "model": []}
        for sample in samples:
            kind = sample.kind if sample.is_true else "model"
            examples[kind] += self.examples(sample, self.views(sample))
        objects = _repeated(examples["mask"], _MASK_SHARE, examples["model"])
        if not objects:
            raise nothing_to_learn()
        count = len(examples["mask"] + examples["model"]) + self.plan.boxed_parts(samples)
        steps = schedule(count, self.settings.fit, share)
        loss = on_every_output(self.job.loss or (pooled_bce_iou if self.plan.tile else bce_iou))
        blanks = examples["empty"] if self.plan.decodes_blanks else []
        self.learner.fit(
            number, _repeated(objects, _OBJECT_SHARE, blanks), loss, steps, description
        )
        if self.plan.has_presence_head:
            crops = [e for s in samples for e in self.examples(s, self.presence_views(s))]
            groups = {sample.image: sample.group for sample in samples}
            finding = partial(
                find_presence, self.learner, objects + examples["empty"] + crops, groups
            )
            presence = cast(Presence, self.learner.module.presence)
            presence.set(self.folder.once(f"presence-{number}", finding))

    def fit_and_score(self, samples: Sequence[Sample], description: str) -> Measures:
        self.fit(number := next(self.fits), self.trusted(samples), description)
        scoring = partial(measure, self.learner, self.plan.scored)
        return self.folder.once(f"scores-{number}", scoring)


def _repeated(few: list[Example], share: float, others: list[Example]) -> list[Example]:
    """Both lists, with the first repeated until it is about `share` of the whole."""
    repeats = round(len(others) * share / (1 - share) / max(len(few), 1))
    return few * max(repeats, 1) + others
