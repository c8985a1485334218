"""The `auto` recipe from start to finish."""

from collections.abc import Sequence
from functools import partial

from camoseg.data.sample import Sample
from camoseg.data.views import View
from camoseg.evaluation.evidence import Evidence, Measures, iou_gain
from camoseg.inference.model_folder import save_model
from camoseg.labelling.weak import needs_teacher, teacher_views
from camoseg.progress import say
from camoseg.recipes.auto.labels import label_pool
from camoseg.recipes.auto.plan import FINAL_SHARE, make_plan, schedule, total_steps
from camoseg.recipes.auto.settings import AutoSettings
from camoseg.recipes.auto.verdict import evidence, title
from camoseg.training.forecast import announce
from camoseg.training.labels import GIVEN, HOPELESS, Doubts, label_given, write_pool_labels
from camoseg.training.losses import bce_iou, on_every_output, pooled_bce_iou
from camoseg.training.recipe import Job
from camoseg.training.run_folder import LabelRow
from camoseg.training.targets import Example
from camoseg.training.validation import measure
from camoseg.training.verdict import ALL_LABELS, MASKS_ALONE, nothing_to_learn

_TRUE_SHARE = 0.25  # true masks repeat until they are this much of an epoch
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
        are_few = sum(len(self.plan.crops[sample]) for sample in masks) <= _MOST_MIRRORED
        self.mirrored = set(masks if has_features and are_few else [])
        self.given: Doubts = {}
        self.checked: Doubts = {}  # the pool's pseudo-labels, as of `stage`
        self.stage = ""

    def run(self) -> Evidence:
        plan, folder, learner = self.plan, self.folder, self.learner
        learner.begin(folder.checkpoint("student"))
        self.encode()
        self.given = folder.once(
            GIVEN, partial(label_given, plan.labelled, learner, self.teacher, folder, plan.crops)
        )

        rounds: dict[str, Measures] = {}
        if plan.has_masks:
            self.fit(0, plan.true, "Learning from the masks")
            rounds[MASKS_ALONE] = self.score(0)
        if plan.weak:
            self.fit(1, plan.true + plan.weak, "Learning from all the labels")
            rounds[ALL_LABELS] = self.score(1)
        for number, asked in enumerate(plan.asked, 1):
            self.refresh_pool(number, asked)
            self.fit(1 + number, plan.true + plan.weak + asked, f"Round {number}")
            rounds[f"round {number}"] = self.score(1 + number)
        measures = {MASKS_ALONE: rounds[MASKS_ALONE]} if plan.has_masks else {}
        if plan.weak or plan.pool:
            measures[title(plan)] = [*rounds.values()][-1]
        doubts = self.given | folder.once(
            "pool", partial(write_pool_labels, plan.pool, self.checked, learner, folder, self.stage)
        )

        fell_back = (gain := iou_gain(measures)) is not None and gain.high < 0
        final = [
            s
            for s in plan.labelled + plan.pool
            if self.is_trusted(s) and (s.is_true or not fell_back)
        ]
        if fell_back:
            learner.begin(folder.checkpoint("masks-alone"))
            self.fit(0, final, "Learning from all the masks")
        elif plan.returning:
            self.fit(2 + len(plan.asked), final, "Adding the held-out labels", FINAL_SHARE)
        save_model(folder.model, learner.model(plan.labelled))
        used = set(final)
        folder.write_table(
            LabelRow(s, doubts[s.name], s in used) for s in plan.labelled + plan.pool
        )
        return evidence(plan, measures, final, rounds, fell_back=fell_back)

    def encode(self) -> None:
        plan, learner = self.plan, self.learner
        views = [view for sample in plan.labelled + plan.pool for view in self.views(sample)]
        views += learner.views(plan.scored)
        asked = [sample for samples in plan.asked for sample in samples]
        shown = teacher_views(plan.labelled, self.teacher, asked)
        steps, labels = total_steps(plan, self.settings.fit), len(plan.labelled + plan.pool + asked)
        announce(self.job, learner, views, self.teacher, shown, steps=steps, labels=labels)
        learner.encodings.fill(views, "Student is looking")

    def views(self, sample: Sample) -> list[View]:
        flips = (False, True) if sample in self.mirrored else (False,)
        crops = self.plan.crops[sample]
        return [self.learner.view(sample.image, crop, flip=f) for crop in crops for f in flips]

    def refresh_pool(self, number: int, asked: Sequence[Sample]) -> None:
        assert self.teacher is not None
        self.stage = f"round-{number}"
        arguments = asked, self.learner, self.teacher, self.folder, self.stage
        self.checked = self.folder.once(self.stage, partial(label_pool, *arguments))
        trusted = sum(map(self.is_trusted, asked))
        say(f"Student and teacher agree on {trusted:,} of {len(asked):,} images.")

    def is_trusted(self, sample: Sample) -> bool:
        if sample.kind == "unlabelled":
            return self.checked.get(sample.name, 2) <= self.settings.self_training.max_doubt
        return self.given[sample.name] < HOPELESS

    def fit(
        self, number: int, samples: Sequence[Sample], description: str, share: float = 1
    ) -> None:
        masks: list[Example] = []
        others: list[Example] = []
        for sample in filter(self.is_trusted, samples):
            stage = self.stage if sample.kind == "unlabelled" else GIVEN
            for view in self.views(sample):
                example = Example(view, self.folder.target(stage, sample, view.crop_xyxy))
                (masks if sample.kind == "mask" else others).append(example)
        if not masks and not others:
            raise nothing_to_learn()
        repeats = round(len(others) * _TRUE_SHARE / (1 - _TRUE_SHARE) / max(len(masks), 1))
        steps = schedule(len(masks) + len(others), self.settings.fit, share)
        loss = on_every_output(self.job.loss or (pooled_bce_iou if self.plan.tile else bce_iou))
        self.learner.fit(number, masks * max(repeats, 1) + others, loss, steps, description)

    def score(self, number: int) -> Measures:
        scoring = partial(measure, self.learner, self.plan.scored)
        return self.folder.once(f"scores-{number}", scoring)
