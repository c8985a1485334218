"""Open a run's report."""

import webbrowser
from pathlib import Path

from camoseg.report.run_page import ensure_report
from camoseg.storage.paths import PathLike


def review(run: PathLike, *, open_browser: bool = True) -> Path:
    """Show the report of a folder that `train`, `label` or `predict` wrote, and give its path."""
    page = ensure_report(Path(run).expanduser())
    if open_browser:
        webbrowser.open(page.resolve().as_uri())
    return page
