"""A finished run, as the console shows it."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

from camoseg.evaluation.evidence import EVIDENCE_FILE, Evidence
from camoseg.progress import duration
from camoseg.runs.commands import Word, command_line
from camoseg.runs.next_steps import free_folder, has_commands, next_steps
from camoseg.runs.verdict import MEANINGS, Verdict

_SLOW_SECONDS = 0.5  # for an image

_WIDTH = 96


def describe_run(run: Path, seconds_per_image: float = 0) -> str:
    """The verdict, the commands to run next from the working folder, and then the scores."""
    run = run.resolve()
    evidence = Evidence.load(run / EVIDENCE_FILE)
    verdict = Verdict.of(evidence)
    parts = ["\n".join(map(_wrapped, str(verdict).splitlines()))]
    if steps := next_steps(run, verdict):
        parts.append("What to do next\n" + "\n".join(_step(*step) for step in steps))
    parts.append(evidence.table(MEANINGS) if evidence.scores else evidence.shipped)
    if seconds_per_image >= _SLOW_SECONDS and has_commands(run):
        purpose = (
            f"Predicting takes about {seconds_per_image:.1f} s an image here, or "
            f"{duration(1000 * seconds_per_image)} for 1,000. For a faster model, which may be a "
            "little less accurate"
        )
        out = free_folder(run, f"{run.name}-small")
        parts.append(_step(purpose, ["compress", run, "--out", out]))
    return "\n\n".join(parts)


def _step(purpose: str, arguments: Sequence[Word]) -> str:
    """A command is never wrapped, so that it can be copied."""
    return f"{_wrapped(purpose + ':')}\n  {command_line(arguments, Path.cwd(), may_climb=False)}"


def _wrapped(text: str) -> str:
    indent = "  " * text.startswith("- ")
    return textwrap.fill(text, _WIDTH, subsequent_indent=indent, break_on_hyphens=False)
