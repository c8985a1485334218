"""Scores on several test sets, as a table for a paper."""

import csv
import io
import re
from dataclasses import dataclass
from typing import Any

from camoseg.evaluation.scores import Scores
from camoseg.storage.outputs import as_text, flatten

# Each score's heading in plain text and in LaTeX.
_HEADINGS = {
    "s_measure": ("S", r"$S_\alpha\uparrow$"),
    "weighted_f": ("weighted F", r"$F_\beta^\omega\uparrow$"),
    "f_adaptive": ("adaptive F", r"$F_\beta^{ad}\uparrow$"),
    "e_adaptive": ("adaptive E", r"$E_\xi^{ad}\uparrow$"),
    "e_mean": ("mean E", r"$E_\xi^{mean}\uparrow$"),
    "e_max": ("max E", r"$E_\xi^{max}\uparrow$"),
    "mae": ("MAE", r"MAE$\downarrow$"),
    "iou": ("IoU", r"IoU$\uparrow$"),
    "object_f1": ("object F1", r"Object $F_1\uparrow$"),
    "count_error": ("count error", r"Count error$\downarrow$"),
}
_ERROR_HEADINGS = {
    "miss_rate": ("misses", r"Misses$\downarrow$"),
    "false_alarm_rate": ("false alarms", r"False alarms$\downarrow$"),
    "presence_auroc": ("presence AUROC", r"AUROC$\uparrow$"),
}
_LATEX_WORDS = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum"}
_LATEX_WORDS |= {"<": "less", ">": "greater", "|": "bar"}


@dataclass(frozen=True)
class Table:
    scores: dict[str, Scores]
    subject: str = "Test set"  # what the names are of
    with_errors: bool = False  # misses and false alarms, which papers' tables leave out

    def markdown(self) -> str:
        head, *rows = (
            [re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", cell) for cell in row] for row in self.cells()
        )
        rule = ["---", *["---:"] * (len(head) - 1)]
        return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *rows))

    def csv(self) -> str:
        """Every score, unrounded."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        rows = self._flat()
        keys = dict.fromkeys(key for row in rows.values() for key in row)
        writer.writerow([self.subject.lower().replace(" ", "_"), *keys])
        writer.writerows([as_text(name), *map(row.get, keys)] for name, row in rows.items())
        return text.getvalue().rstrip("\n")

    def latex(self) -> str:
        """A tabular for the booktabs package."""

        def line(*cells: str) -> str:
            return " & ".join(cells) + r" \\"

        headings = self._headings()
        rows = [line(f"{{{_latex_text(name)}}}", *cells) for name, *cells in self.cells()[1:]]
        head = line(self.subject, "Images", *(latex for _, latex in headings.values()))
        opening = rf"\begin{{tabular}}{{l{'r' * (len(headings) + 1)}}}"
        lines = opening, r"\toprule", head, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.markdown()

    def cells(self) -> list[list[str]]:
        """The headings, and then each row."""

        def shown(value: float | None) -> str:
            return "-" if value is None else f"{value:.3f}"

        headings = self._headings()
        rows = [
            [" ".join(name.split()), str(row["images"]), *(shown(row.get(k)) for k in headings)]
            for name, row in self._flat().items()
        ]
        return [[self.subject, "Images", *(plain for plain, _ in headings.values())], *rows]

    def _flat(self) -> dict[str, dict[str, Any]]:
        """Each row's scores, with keys such as `classes.weed.iou`."""
        return {name: flatten(its.as_dict()) for name, its in self.scores.items()}

    def _headings(self) -> dict[str, tuple[str, str]]:
        """The usual columns, and those of the classes if a model tells classes apart."""
        headings = dict(_HEADINGS)
        for its in self.scores.values():
            if its.class_accuracy is not None:
                headings["class_accuracy"] = "class accuracy", r"Class accuracy$\uparrow$"
                for name in its.classes or ():
                    title = f"IoU of {' '.join(name.split())}"
                    headings[f"classes.{name}.iou"] = title, rf"{_latex_text(title)}$\uparrow$"
        return headings | _ERROR_HEADINGS if self.with_errors else headings


def _latex_text(text: str) -> str:
    def escaped(match: re.Match[str]) -> str:
        word = _LATEX_WORDS.get(match[0])
        return f"\\text{word}{{}}" if word else f"\\{match[0]}"

    return re.sub(r"[&%$#_{}\\~^<>|]", escaped, text)
