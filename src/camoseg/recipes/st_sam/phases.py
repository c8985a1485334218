"""The `st-sam` recipe from start to finish."""

from collections.abc import Sequence
from functools import partial

from torch import Tensor

from camoseg.evaluation.evidence import Evidence, Measures
from camoseg.labelling.weak import needs_teacher, teacher_views
from camoseg.labels.sample import Sample
from camoseg.progress import say
from camoseg.recipes.st_sam.expansion import ADMITTED, Expansion
from camoseg.recipes.st_sam.losses import sawtooth, total_loss
from camoseg.recipes.st_sam.schedule import foreseen_sizes, foreseen_steps, quota, rounds, schedule
from camoseg.recipes.st_sam.settings import PRESETS, StSamSettings
from camoseg.runs import summary
from camoseg.runs.forecast import announce, warn_of_paper_preset
from camoseg.runs.labels import (
    GIVEN,
    Doubts,
    label_given,
    worth_learning,
    write_pool_labels,
)
from camoseg.runs.recipe import Job
from camoseg.runs.validation import measure, scorable
from camoseg.training.examples import Example
from camoseg.training.losses import Outputs, bce_iou, on_every_output

FIRST_MODEL = "first-phase"  # in the run's folder: the paper's baseline, before any expansion

_PAPER_FLOPS = 123e9  # of the paper's network, for one image


def train(job: Job[StSamSettings]) -> Evidence:
    summary.say_one_class("st-sam", job.dataset.class_names)
    return _Training(job).run()


class _Training:
    """Each step is skipped if an earlier attempt finished it."""

    def __init__(self, job: Job[StSamSettings]) -> None:
        self.job, self.settings, self.folder = job, job.settings, job.folder
        self.rounds = rounds(job.settings.fit)
        self.labelled = [sample for sample in job.dataset.train if sample.kind != "unlabelled"]
        unlabelled = [sample for sample in job.dataset.train if sample.kind == "unlabelled"]
        self.pool = unlabelled if len(self.rounds) > 1 else []
        self.corrected = self.pool if job.settings.correction.enabled else []
        self.scored = scorable(job.dataset.validation)
        self.steps = foreseen_steps(len(self.labelled), len(self.pool), job.settings)
        if job.settings.student == PRESETS["paper"].student:
            warn_of_paper_preset(job, self.steps, _PAPER_FLOPS)
        self.learner = job.new_learner()
        self.teacher = job.new_teacher() if self.corrected or needs_teacher(self.labelled) else None

    def run(self) -> Evidence:
        folder, learner, pool = self.folder, self.learner, self.pool
        learner.begin(folder.checkpoint("student"))
        self.encode()
        given = folder.once(
            GIVEN, partial(label_given, self.labelled, learner, self.teacher, folder)
        )
        training = worth_learning(self.labelled, given)

        self.fit(0, training)
        first = summary.ALL_LABELS if needs_teacher(training) else summary.MASKS_ALONE
        scores = {first: folder.once("scores-0", self.save_first_model if pool else self.score)}
        admitted: Doubts = {}
        admits_rest = False
        for number in range(1, len(self.rounds)):
            if left := [sample for sample in pool if sample.name not in admitted]:
                count = quota(len(training), len(pool), self.settings.filtering)
                expand = partial(self.expand, left, None if admits_rest else count, number)
                new = folder.once(f"expansion-{number}", expand)
                say(f"Expansion {number} admits {len(new):,} of {len(left):,} unlabelled images.")
                admitted = admitted | new
                # After an expansion misses its quota, the next admits all that are left. If those
                # are most of the pool, the fault is the network's, and the filter must stay.
                admits_rest = len(new) < count and 2 * len(admitted) >= len(pool)
                training += [sample for sample in left if sample.name in new]
            self.fit(number, training)
            scores[f"epoch {self.rounds[number].stop}"] = folder.once(
                f"scores-{number}", self.score
            )

        last = {summary.SELF_TRAINED if pool else first: [*scores.values()][-1]}
        doubts = given | folder.once(
            "pool", partial(write_pool_labels, pool, admitted, learner, folder, ADMITTED)
        )
        folder.save_model(learner.model(training))
        folder.write_table(self.labelled + pool, doubts, set(training))
        return summary.plain_evidence(self.scored, {first: scores[first]} | last, training, scores)

    def expand(self, left: Sequence[Sample], count: int | None, number: int) -> Doubts:
        expansion = Expansion(self.learner, self.teacher, self.folder, self.settings)
        if count and self.settings.filtering.enabled:
            left = expansion.choose(left, count, number)
        return expansion.admit(left)

    def fit(self, number: int, samples: Sequence[Sample]) -> None:
        fit, chosen, epochs = self.settings.fit, self.settings.loss, self.rounds[number]
        steps = schedule(epochs, len(samples), fit)

        def paper_loss(outputs: Outputs, target: Tensor, weight: Tensor, step: int) -> Tensor:
            if chosen.uncertainty_ramp == "sawtooth":
                ramp = sawtooth(step, steps.steps // len(epochs))
            else:
                ramp = steps.learning_rate(step) / fit.learning_rate
            return total_loss(outputs, target, weight, ramp, chosen)

        is_replaced = self.job.loss is not None or chosen.kind == "bce-iou"
        loss = on_every_output(self.job.loss or bce_iou) if is_replaced else paper_loss
        examples = [
            Example(
                self.learner.view(sample.image),
                self.folder.target(ADMITTED if sample.kind == "unlabelled" else GIVEN, sample),
            )
            for sample in samples
        ]
        description = f"Epochs {epochs.start + 1}-{epochs.stop} of {fit.epochs}"
        self.learner.fit(number, examples, loss, steps, description)

    def encode(self) -> None:
        learner, everything = self.learner, len(self.labelled) + len(self.pool)
        views = learner.views(self.labelled + self.pool + self.scored)
        shown = teacher_views(self.labelled, self.teacher, self.corrected)
        sizes = foreseen_sizes(len(self.labelled), len(self.pool), self.settings)
        labels = everything + sum(everything - size for size in sizes[:-1])
        announce(self.job, learner, views, self.teacher, shown, steps=self.steps, labels=labels)
        learner.encodings.fill(views, "Encoding images")

    def save_first_model(self) -> Measures:
        self.folder.save_model(self.learner.model(self.labelled), FIRST_MODEL)
        return self.score()

    def score(self) -> Measures:
        return measure(self.learner, self.scored)
