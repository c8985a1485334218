"""The `auto` recipe from start to finish."""

import itertools
import math
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

from camoseg.evaluation.evidence import Evidence, Measures, iou_gain
from camoseg.imaging.views import View
from camoseg.inference.separation import ObjectRules
from camoseg.labelling.weak import HOPELESS, needs_teacher, teacher_views
from camoseg.labels.sample import Kind, Sample
from camoseg.networks.heads import PresenceHead
from camoseg.progress import say
from camoseg.recipes.auto.design import choose_design
from camoseg.recipes.auto.evidence import evidence, title
from camoseg.recipes.auto.plan import Plan, make_plan
from camoseg.recipes.auto.pseudo_labels import PoolLabeller
from camoseg.recipes.auto.revisions import box_fill, revise_labels
from camoseg.recipes.auto.rules import best_rules
from camoseg.recipes.auto.schedule import FINAL_SHARE, schedule, total_steps
from camoseg.recipes.auto.settings import AutoSettings
from camoseg.recipes.auto.study import Findings, Study
from camoseg.runs.forecast import announce
from camoseg.runs.labels import GIVEN, Doubts, label_given, write_pool_labels
from camoseg.runs.recipe import Job
from camoseg.runs.summary import ALL_LABELS, MASKS_ALONE, nothing_to_learn
from camoseg.runs.validation import measure
from camoseg.training.balance import balance_classes, repeated
from camoseg.training.examples import Example
from camoseg.training.losses import bce_iou, on_every_output, pooled_bce_iou
from camoseg.training.presence import find_presence

Labeller = Callable[[Sequence[Sample], str], Doubts]
"""Saves targets for samples under the name of a stage, and gives their doubts."""

_MASK_SHARE = 0.25  # the least share of true masks among the examples with an object
_OBJECT_SHARE = 0.7  # the least share of examples with an object among all examples
_TIGHT_FILL = 0.88  # tight boxes give about .95, and those up to 15% loose about .82
_MOST_MIRRORED = 200  # with more masks than this, a second view is not worth its encoding


def train(job: Job[AutoSettings]) -> Evidence:
    return _Training(job).run()


class _Training:
    """Each step is skipped if an earlier attempt finished it."""

    def __init__(self, job: Job[AutoSettings]) -> None:
        self.job, self.settings, self.folder = job, job.settings, job.folder
        plan = make_plan(job.dataset, job.settings)
        self.teacher = job.new_teacher() if plan.pool or needs_teacher(plan.labelled) else None
        self.study = Study(plan.true + plan.weak, self.teacher, plan.tile)
        self.design = design = choose_design(self.findings(plan), job.settings.student)
        self.plan = plan.with_fine_decoder() if design.student.has_fine_decoder else plan
        self.learner = job.new_learner(plan.tile, design.student, design.rules)
        self.asked = plan.asked[-1] if plan.asked else []
        self.mirrored = self.choose_mirrored()
        self.doubts: Doubts = {}  # of each sample that has a target
        self.stages: dict[str, str] = {}  # where its newest target lies
        self.fits = itertools.count()

    def findings(self, plan: Plan) -> Findings:
        def study() -> dict[str, Any]:
            if self.folder.has_done(GIVEN):  # release 0.1.0 began this run, and studied nothing
                return Findings().model_dump()
            found = self.study.findings(self.job.dataset.class_names).model_dump()
            return found | {"teacher_iou": self.study.teacher_iou() if plan.pool else None}

        return Findings(**self.folder.once("findings", study))

    def choose_mirrored(self) -> set[Sample]:
        """The samples whose mirror image is encoded too. Bare pixels are mirrored at no cost."""
        masks = [sample for sample in self.plan.labelled if sample.kind == "mask"]
        are_few = sum(len(self.plan.parts[sample]) for sample in masks) <= _MOST_MIRRORED
        mirrored = set(masks if self.design.student.has_cached_features and are_few else [])
        return mirrored.union([] if self.design.teacher_helps else self.asked)

    def run(self) -> Evidence:
        plan, folder, learner = self.plan, self.folder, self.learner
        for remark in self.design.remarks:
            say(remark)
        learner.begin(folder.checkpoint("student"))
        self.encode()
        self.label(GIVEN, self.label_given, plan.labelled)

        rounds: dict[str, Measures] = {}
        if plan.has_masks:
            rounds[MASKS_ALONE] = self.fit_and_score(plan.true, "Learning from the masks")
        given = plan.true + plan.weak
        if plan.weak:
            rounds[ALL_LABELS] = self.fit_and_score(given, "Learning from all the labels")
        for number, revised in enumerate(self.revisions(), 1):
            self.label(f"revision-{number}", self.revise, revised)
            rounds[f"revision {number}"] = self.fit_and_score(given, f"Revision {number}")
        for number, asked in enumerate(plan.asked, 1):
            self.label(f"round-{number}", self.label_pool, asked)
            agreed = len(self.trusted(asked))
            say(f"Learning from {agreed:,} of {len(asked):,} pseudo-labels.")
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
        shown = teacher_views(plan.labelled, self.teacher, self.asked * self.design.teacher_helps)
        steps, labels = total_steps(plan, self.settings.fit), len(plan.labelled + plan.pool)
        labels += sum(map(len, plan.revised + plan.asked))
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

    def label(self, stage: str, labeller: Labeller, samples: Sequence[Sample]) -> None:
        """Make new targets. A sample that gets no new target also loses its old target."""
        for sample in samples:
            self.doubts.pop(sample.name, None)
            self.stages[sample.name] = stage
        self.doubts |= self.folder.once(stage, partial(labeller, samples, stage))

    def label_given(self, samples: Sequence[Sample], stage: str) -> Doubts:
        return label_given(samples, self.learner, self.teacher, self.folder, stage, self.plan.crops)

    def revise(self, samples: Sequence[Sample], stage: str) -> Doubts:
        assert self.teacher is not None
        crops = self.plan.crops
        return revise_labels(samples, self.learner, self.teacher, self.folder, stage, crops)

    def label_pool(self, samples: Sequence[Sample], stage: str) -> Doubts:
        teacher = self.teacher if self.design.teacher_helps else None
        keeps_blanks = self.plan.is_fine and self.plan.has_blanks
        are_many = self.design.has_many_objects
        labeller = PoolLabeller(self.learner, teacher, self.folder, are_many, keeps_blanks)
        return labeller.label(samples, stage)

    def revisions(self) -> list[list[Sample]]:
        """Tight boxes are not revised: they give an object's extent better than the student."""
        first = next(iter(self.plan.revised), [])
        fill = self.folder.once("box-fill", partial(box_fill, first, self.learner, self.folder))
        if fill < _TIGHT_FILL:
            return self.plan.revised
        clicked = ([sample for sample in each if sample.clicks] for each in self.plan.revised)
        return list(filter(None, clicked))

    def write_pool_labels(self) -> Doubts:
        plan, stage = self.plan, f"round-{len(self.plan.asked)}"
        arguments = plan.pool, self.doubts, self.learner, self.folder, stage
        return write_pool_labels(*arguments, are_typical=True, expects_blanks=plan.has_blanks)

    def trusted(self, samples: Sequence[Sample]) -> list[Sample]:
        """The samples whose targets are worth learning.

        A box limits how wrong its mask can be, and a click does not. So after a revision, a
        clicked image must have little doubt, or less doubt than half of the clicked images.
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
        objects = repeated(examples["mask"], _MASK_SHARE, examples["model"])
        if not objects:
            raise nothing_to_learn()
        count = len(examples["mask"] + examples["model"]) + self.plan.boxed_parts(samples)
        steps = schedule(count, self.plan, self.settings.fit, share)
        loss = on_every_output(self.job.loss or (pooled_bce_iou if self.plan.tile else bce_iou))
        blanks = examples["empty"] if self.plan.decodes_blanks else []
        balanced, class_weights = balance_classes(objects, len(self.learner.rules.class_names))
        chosen = repeated(balanced, _OBJECT_SHARE, blanks)
        self.learner.fit(number, chosen, loss, steps, description, class_weights)
        if self.plan.has_presence_head:
            crops = [e for s in samples for e in self.examples(s, self.presence_views(s))]
            groups = {sample.image: sample.group for sample in samples}
            finding = partial(
                find_presence, self.learner, objects + examples["empty"] + crops, groups
            )
            presence = cast(PresenceHead, self.learner.module.presence)
            presence.set(self.folder.once(f"presence-{number}", finding))
        self.learner.rules = ObjectRules(**self.folder.once(f"rules-{number}", self.choose_rules))

    def choose_rules(self) -> dict[str, Any]:
        return best_rules(
            self.learner, self.study.objects, are_many=self.design.has_many_objects
        ).model_dump()

    def fit_and_score(self, samples: Sequence[Sample], description: str) -> Measures:
        self.fit(number := next(self.fits), self.trusted(samples), description)
        scoring = partial(measure, self.learner, self.plan.scored)
        return self.folder.once(f"scores-{number}", scoring)
