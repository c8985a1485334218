"""The `fcl-cod` recipe from start to finish. A step that an earlier attempt finished is skipped."""

from collections.abc import Sequence
from functools import partial

from torch import Tensor

from camoseg.errors import CamosegError
from camoseg.evaluation.evidence import Evidence
from camoseg.labelling.weak import teacher_views
from camoseg.labels.sample import Sample
from camoseg.progress import counted, say
from camoseg.recipes.fcl_cod.adaptation import Adaptation
from camoseg.recipes.fcl_cod.losses import detector_loss
from camoseg.recipes.fcl_cod.settings import PRESETS, DetectorSettings, FclCodSettings
from camoseg.runs import summary
from camoseg.runs.forecast import announce, warn_of_paper_preset
from camoseg.runs.labels import GIVEN, Doubts, label_given, worth_learning
from camoseg.runs.recipe import Job
from camoseg.runs.validation import measure, scorable
from camoseg.teacher.teacher import Teacher
from camoseg.training.examples import Example
from camoseg.training.learner import Learner
from camoseg.training.loop import Schedule, steps_per_epoch, warm_cosine
from camoseg.training.losses import Outputs, on_every_output

_PAPER_FLOPS = 258e9  # of the paper's detector, for one image


def train(job: Job[FclCodSettings]) -> Evidence:
    labelled, scored = _labelled(job.dataset.train), scorable(job.dataset.validation)
    summary.say_one_class("fcl-cod", job.dataset.class_names)
    if job.settings.student == PRESETS["paper"].student:
        warn_of_paper_preset(job, _schedule(len(labelled), job.settings.fit).steps, _PAPER_FLOPS)
    folder, learner = job.folder, job.new_learner()
    learner.begin(folder.checkpoint("student"))
    doubts = folder.once(GIVEN, partial(_first_stage, job, labelled, learner))
    training = worth_learning(labelled, doubts)

    learner.encodings.fill(learner.views(training + scored), "Encoding images")
    _second_stage(job, training, learner)
    measures = {summary.ALL_LABELS: folder.once("scores", partial(measure, learner, scored))}
    folder.save_model(learner.model(training))
    folder.write_table(labelled, doubts, set(training))
    return summary.plain_evidence(scored, measures, training, measures)


def _labelled(samples: Sequence[Sample]) -> list[Sample]:
    if not any(sample.boxes for sample in samples):
        raise CamosegError(
            "fcl-cod learns from boxes, and there is none that a mask does not already cover. "
            "Give --labels with boxes alone, or add --labels-as boxes to cut them from your masks."
        )
    labelled = [sample for sample in samples if sample.kind != "unlabelled"]
    if others := len(samples) - len(labelled):
        say(f"fcl-cod has no use for the {counted(others, 'unlabelled image')}; `auto` has.")
    return labelled


def _first_stage(job: Job[FclCodSettings], labelled: Sequence[Sample], learner: Learner) -> Doubts:
    """Adapt the teacher, unless an adapter is given, and have the teacher draw pseudo-labels."""
    settings, folder = job.settings, job.folder
    views = learner.views(labelled)
    steps = _schedule(len(labelled), settings.fit).steps
    forecast = partial(announce, job, learner, views, steps=steps, labels=len(labelled))
    if settings.teacher.adapter or settings.adaptation.steps == 0:
        teacher = job.new_teacher()
        forecast(teacher, teacher_views(labelled, teacher))
    else:
        adaptation = Adaptation(labelled, settings, job.hardware)
        forecast(None, [], other=adaptation.price())
        # The schedule depends on the number of processes, so each number has its own checkpoint.
        checkpoint = folder.checkpoint(f"adapters-{job.hardware.processes}")
        folder.save_adapter(adaptation.run(checkpoint, job.log))
        del adaptation  # one SAM in memory at a time
        adapted = settings.teacher.model_copy(update={"adapter": str(folder.adapter)})
        teacher = Teacher(adapted, job.hardware, job.cache)
    return label_given(labelled, learner, teacher, folder)


def _second_stage(job: Job[FclCodSettings], samples: Sequence[Sample], learner: Learner) -> None:
    fit = job.settings.fit
    schedule = _schedule(len(samples), fit)

    def loss(outputs: Outputs, target: Tensor, weight: Tensor, step: int) -> Tensor:
        paper_loss = partial(detector_loss, progress=step / schedule.steps, fit=fit)
        return on_every_output(job.loss or paper_loss)(outputs, target, weight, step)

    examples = [Example(learner.view(s.image), job.folder.target(GIVEN, s)) for s in samples]
    learner.fit(0, examples, loss, schedule, "Training the detector")


def _schedule(examples: int, fit: DetectorSettings) -> Schedule:
    steps = fit.epochs * steps_per_epoch(examples, fit.batch_size)
    return fit.schedule(steps, warm_cosine(fit.learning_rate, steps, fit.warm_share))
