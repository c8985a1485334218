"""Scores on several test sets, as a table for a paper."""

import csv
import io
import re
from dataclasses import dataclass

from camoseg.evaluation.scores import Scores
from camoseg.storage.outputs import as_text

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
}
_LATEX_WORDS = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum"}
_LATEX_WORDS |= {"<": "less", ">": "greater", "|": "bar"}


@dataclass(frozen=True)
class Table:
    scores: dict[str, Scores]
    subject: str = "Test set"  # what the names are of

    def markdown(self) -> str:
        head, *rows = self.cells()
        rows = [[re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", name), *cells] for name, *cells in rows]
        rule = ["---", *["---:"] * (len(head) - 1)]
        return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *rows))

    def csv(self) -> str:
        """Every score, unrounded."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow([self.subject.lower().replace(" ", "_"), *Scores.__dataclass_fields__])
        writer.writerows(
            [as_text(name), *its.as_dict().values()] for name, its in self.scores.items()
        )
        return text.getvalue().rstrip("\n")

    def latex(self) -> str:
        """A tabular for the booktabs package."""

        def escaped(match: re.Match[str]) -> str:
            word = _LATEX_WORDS.get(match[0])
            return f"\\text{word}{{}}" if word else f"\\{match[0]}"

        def line(*cells: str) -> str:
            return " & ".join(cells) + r" \\"

        rows = [
            line("{" + re.sub(r"[&%$#_{}\\~^<>|]", escaped, name) + "}", *cells)
            for name, *cells in self.cells()[1:]
        ]
        head = line(self.subject, "Images", *(latex for _, latex in _HEADINGS.values()))
        opening = rf"\begin{{tabular}}{{l{'r' * (len(_HEADINGS) + 1)}}}"
        lines = opening, r"\toprule", head, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.markdown()

    def cells(self) -> list[list[str]]:
        """The headings, and then each row."""

        def shown(value: float | None) -> str:
            return "-" if value is None else f"{value:.3f}"

        rows = [
            [" ".join(name.split()), str(its.images), *(shown(its[key]) for key in _HEADINGS)]
            for name, its in self.scores.items()
        ]
        return [[self.subject, "Images", *(plain for plain, _ in _HEADINGS.values())], *rows]
