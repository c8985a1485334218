"""The `auto` recipe from start to finish."""

import itertools
import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from camoseg.dataset.holdout import varied
from camoseg.evaluation.evidence import BETWEEN_FITS, Evidence, Measures, iou_gain
from camoseg.imaging.tiles import Crop
from camoseg.imaging.views import View
from camoseg.inference.separation import ObjectRules
from camoseg.labelling.weak import HOPELESS, needs_teacher, teacher_views
from camoseg.labels.sample import Kind, Sample
from camoseg.progress import counted, say
from camoseg.recipes.auto.boxes import label_in_boxes
from camoseg.recipes.auto.cross_validation import CrossValidation, HeldOut
from camoseg.recipes.auto.design import choose_design
from camoseg.recipes.auto.evidence import calibration, compared, evidence
from camoseg.recipes.auto.flips import flip_counts
from camoseg.recipes.auto.plan import Plan, make_plan
from camoseg.recipes.auto.presence_check import PresenceCheck
from camoseg.recipes.auto.pseudo_labels import PoolLabeller
from camoseg.recipes.auto.revisions import box_fill, revise_labels
from camoseg.recipes.auto.rules import best_rules
from camoseg.recipes.auto.schedule import box_schedule, fold_schedules, schedule, total_steps
from camoseg.recipes.auto.settings import AutoSettings
from camoseg.recipes.auto.study import Findings, Study
from camoseg.recipes.auto.tiling import OBJECTS_ACROSS, tile_side
from camoseg.runs.forecast import announce
from camoseg.runs.labels import GIVEN, Doubts, label_given, write_pool_labels
from camoseg.runs.recipe import Job
from camoseg.runs.summary import ALL_LABELS, MASKS_ALONE, nothing_to_learn
from camoseg.runs.validation import measure
from camoseg.teacher.teacher import Teacher
from camoseg.training.balance import balanced_mix, repeated
from camoseg.training.examples import Example
from camoseg.training.learner import Learner
from camoseg.training.loop import Schedule
from camoseg.training.losses import box_loss, on_every_output

Labeller = Callable[[Sequence[Sample], str], Doubts]
"""Saves targets for samples under the name of a stage, and gives their doubts."""

_MASK_SHARE = 0.25  # the least share of true masks among the examples with an object
_TIGHT_FILL = 0.88  # tight boxes give about .95, and those up to 15% loose about .82
_RESTYLING_SCENES = 256


def train(job: Job[AutoSettings]) -> Evidence:
    return _Training(job).run()


class _Training:
    """Each step is skipped if an earlier attempt finished it."""

    def __init__(self, job: Job[AutoSettings]) -> None:
        self.job, self.settings, self.folder = job, job.settings, job.folder
        teacher = job.new_teacher() if needs_teacher(job.dataset.train) else None
        plan = make_plan(job.dataset, job.settings, self.tile(teacher))
        self.teacher = teacher or (job.new_teacher() if plan.pool else None)
        if teacher and plan.tile:
            teacher.click_length = plan.tile / OBJECTS_ACROSS
        self.study = Study(plan.labelled, self.teacher, plan.tile)
        only_boxed = [sample for sample in plan.labelled if sample.boxes and not sample.clicks]
        is_mostly_boxed = len(only_boxed) >= sum(sample.kind == "mask" for sample in plan.true)
        self.design = design = choose_design(
            self.findings(plan), job.settings.student, is_mostly_boxed=is_mostly_boxed
        )
        self.plan = plan.with_fine_decoder() if design.student.has_fine_decoder else plan
        self.learner = job.new_learner(plan.tile, design.student, design.rules)
        self.asked = plan.asked[-1] if plan.asked else []
        self.drawn_by_student = dict.fromkeys(only_boxed * design.learns_from_boxes)
        self.given = [sample for sample in plan.labelled if sample not in self.drawn_by_student]
        self.flips = self.choose_flips()
        self.doubts: Doubts = {}  # of each sample that has a target
        self.stages: dict[str, str] = {}  # where its newest target lies
        self.check = PresenceCheck(self.learner, self.plan, self.settings, self.target)
        self.fits = itertools.count()

    def tile(self, teacher: Teacher | None) -> int | None:
        """A run keeps its tiles. Release 0.1.0 stored none, and chose them without the teacher."""
        asked = None if self.folder.has_done(GIVEN) else teacher
        return self.folder.once(
            "tile", partial(tile_side, self.job.dataset.train, self.settings, asked)
        )

    def findings(self, plan: Plan) -> Findings:
        def study() -> dict[str, Any]:
            if self.folder.has_done(GIVEN):  # release 0.1.0 began this run, and studied nothing
                return Findings(are_fine=None).model_dump()
            found = self.study.findings(self.job.dataset.class_names).model_dump()
            return found | {"teacher_iou": self.study.teacher_iou() if plan.pool else None}

        return Findings(**self.folder.once("findings", study))

    def choose_flips(self) -> dict[Sample, int]:
        """How many views each sample has. Bare pixels are flipped in training instead."""
        labelled = flip_counts(self.plan) if self.design.student.has_cached_features else {}
        return labelled | dict.fromkeys([] if self.design.teacher_helps else self.asked, 2)

    def run(self) -> Evidence:
        plan, folder, learner = self.plan, self.folder, self.learner
        for remark in self.design.remarks:
            say(remark)
        learner.begin(folder.checkpoint("student"))
        self.encode()
        if self.design.restyles:
            scenes = varied(plan.labelled + self.asked, _RESTYLING_SCENES, 0)
            learner.restyle_with([self.views(sample)[0] for sample in scenes])
        self.label(GIVEN, self.label_given, self.given)

        rounds: dict[str, Measures] = {}
        if plan.has_masks:
            rounds[MASKS_ALONE] = self.fit_and_score(plan.true, "Learning from the masks")
        if self.drawn_by_student:
            self.draw_in_boxes()
        given = plan.labelled
        if plan.weak:
            rounds[ALL_LABELS] = self.fit_and_score(given, "Learning from all the labels")
        for number, revised in enumerate(self.revisions, 1):
            self.label(f"revision-{number}", self.revise, revised)
            rounds[f"revision {number}"] = self.fit_and_score(given, f"Revision {number}")
        for number, asked in enumerate(plan.asked, 1):
            self.label(f"round-{number}", self.label_pool, asked)
            agreed = len(self.trusted(asked))
            say(f"Learning from {agreed:,} of {len(asked):,} pseudo-labels.")
            rounds[f"round {number}"] = self.fit_and_score(given + asked, f"Round {number}")

        final = self.trusted(given + plan.pool)
        held_out = self.cross_validate()
        if fell_back := self.is_clearly_worse(rounds, held_out):
            final = self.trusted(plan.true if plan.validation else given)
            learner.begin(folder.checkpoint("masks-alone"))
            self.fit_student(next(self.fits), final, "Learning from your labels alone")
        folder.save_model(replace(learner.model(given), calibration=calibration(held_out)))
        doubts = folder.once("pool-labels", self.write_pool_labels)
        folder.write_table(given + plan.pool, doubts, set(final))
        return evidence(plan, rounds, held_out, final, fell_back=fell_back)

    def cross_validate(self) -> HeldOut:
        plan, learned = self.plan, self.trusted(self.plan.labelled)
        if not plan.scored or len({s.group for s in learned if s.kind != "empty"}) < 2:
            return HeldOut({}, None)
        samples = self.job.dataset.train, learned, plan.scored
        added = [] if plan.validation else self.trusted(plan.pool)
        fitting = self.fit, fold_schedules(plan, self.settings.fit), self.check
        return CrossValidation(self.learner, self.folder, *samples, *fitting).run(added)

    def is_clearly_worse(self, rounds: dict[str, Measures], held_out: HeldOut) -> bool:
        """Whether the student is worse than a student of the user's labels alone."""
        gain = iou_gain(compared(self.plan, rounds)) or held_out.self_training_gain
        return gain is not None and gain.high < -BETWEEN_FITS

    def encode(self) -> None:
        plan, learner = self.plan, self.learner
        views = [view for sample in plan.labelled + self.asked for view in self.views(sample)]
        views += self.check.first_views() + learner.views(plan.validation + plan.scored)
        shown = teacher_views(self.given, self.teacher, self.asked * self.design.teacher_helps)
        steps, labels = total_steps(plan, self.settings.fit), len(plan.labelled + plan.pool)
        labels += sum(map(len, plan.revised + plan.asked))
        # The pool's other images are priced now, but encoded only after the model is saved.
        every = views + learner.views(plan.pool)
        announce(self.job, learner, every, self.teacher, shown, steps=steps, labels=labels)
        learner.encodings.fill(views, "Encoding images")

    def views(self, sample: Sample) -> list[View]:
        plain = [self.learner.view(sample.image, part) for part in self.plan.parts[sample]]
        flips = range(self.flips.get(sample, 1))
        return [replace(v, flip=n % 2 == 1, upside_down=n > 1) for n in flips for v in plain]

    def target(self, sample: Sample, crop: Crop | None) -> Path:
        return self.folder.target(self.stages[sample.name], sample, crop)

    def examples(self, sample: Sample) -> list[Example]:
        return [Example(view, self.target(sample, view.crop_xyxy)) for view in self.views(sample)]

    def label(self, stage: str, labeller: Labeller, samples: Sequence[Sample]) -> None:
        """Make new targets. A sample that gets no new target also loses its old target."""
        for sample in samples:
            self.doubts.pop(sample.name, None)
            self.stages[sample.name] = stage
        # If release 0.1.0 did this stage, it may have chosen other images from the pool.
        doubts = self.folder.once(stage, partial(labeller, samples, stage))
        self.doubts |= {s.name: doubts[s.name] for s in samples if s.name in doubts}

    def label_given(self, samples: Sequence[Sample], stage: str) -> Doubts:
        return label_given(samples, self.learner, self.teacher, self.folder, stage, self.plan.parts)

    def draw_in_boxes(self) -> None:
        """A student that has learned from masks can draw already. Any other learns the boxes."""
        plan, learner, boxed = self.plan, self.learner, list(self.drawn_by_student)
        labeller = partial(label_in_boxes, learner=learner, folder=self.folder, crops=plan.parts)
        if not plan.has_masks:
            self.label("boxes", partial(labeller, fills_boxes=True), boxed)
            learned = plan.true + [s for s in plan.weak if s in self.drawn_by_student]
            examples = [e for sample in learned for e in self.examples(sample)]
            steps = box_schedule(
                len(examples), plan, self.settings.fit, self.job.hardware.processes
            )
            loss, weights = on_every_output(box_loss), [1] * len(learner.rules.class_names)
            description = "Learning from the boxes"
            learner.fit(
                next(self.fits), examples, loss, steps, description, weights, whole_views=True
            )
        self.label("inside-boxes", partial(labeller, fills_boxes=False), boxed)

    def revise(self, samples: Sequence[Sample], stage: str) -> Doubts:
        assert self.teacher is not None
        crops = self.plan.parts
        return revise_labels(samples, self.learner, self.teacher, self.folder, stage, crops)

    def label_pool(self, samples: Sequence[Sample], stage: str) -> Doubts:
        teacher = self.teacher if self.design.teacher_helps else None
        keeps_blanks = self.plan.is_fine and self.plan.has_blanks
        are_many = self.design.has_many_objects
        labeller = PoolLabeller(self.learner, teacher, self.folder, are_many, keeps_blanks)
        return labeller.label(samples, stage)

    @cached_property
    def revisions(self) -> list[list[Sample]]:
        """Tight boxes are not revised: they give an object's extent better than the student."""
        first = [s for s in next(iter(self.plan.revised), []) if s not in self.drawn_by_student]
        fill = self.folder.once("box-fill", partial(box_fill, first, self.learner, self.folder))
        if fill < _TIGHT_FILL and not self.drawn_by_student:
            return self.plan.revised
        clicked = ([sample for sample in each if sample.clicks] for each in self.plan.revised)
        return list(filter(None, clicked))

    def write_pool_labels(self) -> Doubts:
        plan, stage = self.plan, f"round-{len(self.plan.asked)}"
        if rest := len(plan.pool) - len(self.asked):
            say(f"The model is saved, and ready to use. Labelling {counted(rest, 'other image')}.")
            self.learner.encodings.fill(self.learner.views(plan.pool), "Encoding images")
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
        self,
        learner: Learner,
        number: int,
        samples: Sequence[Sample],
        steps: Schedule,
        description: str,
    ) -> None:
        """Train the student, or a student of cross-validation."""
        examples: dict[Kind, list[Example]] = {"mask": [], "empty": [], "model": []}
        for sample in samples:
            kind = sample.kind if sample.is_true else "model"
            examples[kind] += self.examples(sample)
        objects = repeated(examples["mask"], _MASK_SHARE, examples["model"])
        if not objects:
            raise nothing_to_learn()
        loss = on_every_output(self.job.loss or learner.usual_loss)
        blanks = examples["empty"] if self.plan.decodes_blanks else []
        chosen, class_weights = balanced_mix(objects, blanks, len(learner.rules.class_names))
        learner.fit(number, chosen, loss, steps, description, class_weights)

    def fit_student(self, number: int, samples: Sequence[Sample], description: str) -> None:
        plan, examples = self.plan, {sample: self.examples(sample) for sample in samples}
        # A click's first mask is often just a part of its object, and a loose box's is too large.
        # Until its revision such a mask adds no steps, since a longer fit would learn its errors.
        waiting = {s for its in self.revisions[:1] for s in its if self.stages.get(s.name) == GIVEN}
        settled = [s for s in samples if s.kind != "empty" and s not in waiting]
        count = sum(len(examples[sample]) for sample in settled) + plan.boxed_parts(settled)
        steps = schedule(count, plan, self.settings.fit)
        self.fit(self.learner, number, samples, steps, description)
        # A doubted click still proves an object, and shows the check how faint objects can be.
        doubted = {s: self.examples(s) for s in plan.revised_clicks if s not in examples}
        self.check.show(examples | doubted, waiting | doubted.keys())
        self.check.set(self.folder.once(f"presence-{number}", self.check.line))
        self.learner.rules = ObjectRules(**self.folder.once(f"rules-{number}", self.choose_rules))

    def choose_rules(self) -> dict[str, Any]:
        labels = {s: its for s, its in self.study.objects.items() if s not in self.drawn_by_student}
        return best_rules(self.learner, labels, are_many=self.design.has_many_objects).model_dump()

    def fit_and_score(self, samples: Sequence[Sample], description: str) -> Measures:
        self.fit_student(number := next(self.fits), self.trusted(samples), description)
        scoring = partial(measure, self.learner, self.plan.validation)
        return self.folder.once(f"scores-{number}", scoring) if self.plan.validation else {}
