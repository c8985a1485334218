"""Score several sets of predictions against one truth."""

from collections.abc import Mapping
from pathlib import Path

from camoseg.dataset.classes import Classes
from camoseg.evaluation.folders import score_folder
from camoseg.evaluation.tables import Table
from camoseg.report.comparison import write_comparison
from camoseg.report.pages import refuse_to_overwrite
from camoseg.storage.paths import PathLike, Paths, as_paths, name_folders


def compare(
    predictions: Paths | Mapping[str, PathLike],
    truth: PathLike,
    *,
    report: PathLike | None = None,
    images: Paths | None = None,
    classes: Classes = None,
    unlabelled_is_empty: bool = False,
) -> Table:
    """`evaluate` for each folder. `report` is an HTML file of the table, curves and errors.

    The worst cases, misses and false alarms are drawn on the photos in `images`, if given.
    """
    page = Path(report).expanduser() if report else None
    if page:
        refuse_to_overwrite(page)
    results = {
        name: score_folder(folder, as_paths(truth)[0], classes, unlabelled_is_empty)
        for name, folder in name_folders(predictions).items()
    }
    scores = {name: result.tally.scores() for name, result in results.items()}
    table = Table(scores, "Predictions", with_errors=True)
    if page:
        write_comparison(page, table, results, as_paths(images))
    return table
