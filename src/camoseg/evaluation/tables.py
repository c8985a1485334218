"""Scores on several test sets, as a table for a paper."""

import csv
import io
import re
from dataclasses import dataclass

from camoseg.data.outputs import as_text
from camoseg.evaluation.scores import Scores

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
    scores: dict[str, Scores]  # by test set

    def markdown(self) -> str:
        head = ["Test set", "Images", *(plain for plain, _ in _HEADINGS.values())]
        rows = [
            [re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", name), *cells] for name, cells in self._rows()
        ]
        rule = ["---", *["---:"] * (len(head) - 1)]
        return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *rows))

    def csv(self) -> str:
        """Every score, unrounded."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(["test_set", *Scores.__dataclass_fields__])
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
            for name, cells in self._rows()
        ]
        head = line("Test set", "Images", *(latex for _, latex in _HEADINGS.values()))
        opening = rf"\begin{{tabular}}{{l{'r' * (len(_HEADINGS) + 1)}}}"
        lines = opening, r"\toprule", head, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.markdown()

    def _rows(self) -> list[tuple[str, list[str]]]:
        return [
            (" ".join(name.split()), [str(its.images), *(f"{its[key]:.3f}" for key in _HEADINGS)])
            for name, its in self.scores.items()
        ]
