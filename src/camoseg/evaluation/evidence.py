"""What a run can tell its user about how good the model is."""

from dataclasses import asdict, dataclass
from pathlib import Path

from camoseg.data.outputs import read_versioned, write_json
from camoseg.evaluation.intervals import Estimate, estimate

Measures = dict[str, list[tuple[float, int]]]
"""For each score's name, every image's value and its group of near-duplicates."""

EVIDENCE_FILE = "evidence.json"  # in a run's folder

_FORMAT = 1
_TITLES = {
    "iou": "IoU",
    "s_measure": "S-measure",
    "weighted_f": "weighted F",
    "false_alarm_rate": "false alarms",
    "box_iou": "box IoU",
}


@dataclass(frozen=True)
class Evidence:
    basis: str  # what the scores were measured on, or why there are none
    scores: dict[str, dict[str, Estimate]]  # by model, then by score
    shipped: str  # what the saved model learned from

    def __str__(self) -> str:
        lines = [self.basis]
        if self.scores:
            lines.append(" " * 16 + "".join(f"{model:<26}" for model in self.scores))
            for name in next(iter(self.scores.values())):
                cells = "".join(f"{scores[name]!s:<26}" for scores in self.scores.values())
                lines.append(f"  {_TITLES[name]:<14}{cells}")
        return "\n".join(line.rstrip() for line in [*lines, self.shipped])

    def save(self, path: Path) -> None:
        write_json(path, {"format": _FORMAT, **asdict(self)})

    @classmethod
    def load(cls, path: Path) -> "Evidence":
        content = read_versioned(path, _FORMAT)
        scores = {
            model: {name: Estimate(*values) for name, values in its.items()}
            for model, its in content["scores"].items()
        }
        return cls(content["basis"], scores, content["shipped"])


def summarise(measures: Measures) -> dict[str, Estimate]:
    return {
        name: estimate(*zip(*measures[name], strict=True)) for name in _TITLES if name in measures
    }


def is_clearly_worse(model: Measures, baseline: Measures) -> bool:
    """Whether the whole interval of the image-by-image difference in IoU is below zero."""
    if "iou" not in model:
        return False
    pairs = list(zip(model["iou"], baseline["iou"], strict=True))
    differences = [ours - theirs for (ours, _), (theirs, _) in pairs]
    return estimate(differences, [group for (_, group), _ in pairs], (-1, 1)).high < 0
