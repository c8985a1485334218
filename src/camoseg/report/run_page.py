"""A run's report: the verdict, the curves, and a gallery of its labels."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from camoseg.errors import CamosegError
from camoseg.evaluation.evidence import EVIDENCE_FILE, THRESHOLDS, TITLES, Evidence
from camoseg.imaging.copies import browsers_show
from camoseg.imaging.images import read_image
from camoseg.imaging.stacks import source_file
from camoseg.labels.formats.class_names import for_masks
from camoseg.labels.index import INDEX, Indexed, masks_of_output, read_index, relative_path
from camoseg.labels.mask_objects import read_mask_objects
from camoseg.progress import track
from camoseg.report.charts import Chart, chart
from camoseg.report.pages import write_page
from camoseg.report.thumbnails import LARGEST_SIDE, legend, thumbnail
from camoseg.runs.commands import command_line
from camoseg.runs.next_steps import next_steps
from camoseg.runs.verdict import MEANINGS, Verdict
from camoseg.storage.problems import BadFile, Problems
from camoseg.threads import prefetch

REPORT = "report.html"

MOST_SHOWN = 10_000
_GALLERY_BYTES = 23_000_000
_FULL_BYTES = 24_000  # for a thumbnail of the largest size
_ALWAYS_FULL = 300  # this many of the most doubted masks get full-size thumbnails
_ROW_BYTES = 100  # for each gallery item, apart from its picture, outline and names
_CHARTED = ("iou", "s_measure", "weighted_f", "box_iou", "false_alarm_rate", "object_f1")
_SOURCES = {
    "mask": "your mask",
    "empty": "you marked it empty",
    "box": "from a box",
    "click": "from a click",
    "model": "predicted",
}


def ensure_report(out: Path) -> Path:
    """Write the report, unless it is as new as the labels and its links to the photos hold."""
    page, rows = out / REPORT, read_index(out)
    sources = [out / INDEX, *(row.mask_file(out) for row in rows)]
    newest = max(file.stat().st_mtime_ns for file in sources if file.exists())
    links = _links_digest(out, rows)
    if page.exists() and page.stat().st_mtime_ns >= newest:
        # Without the photos, a new page would lose the thumbnails that the old page holds.
        has_photos = any(source_file(Path(row.path)).exists() for row in rows)
        if not has_photos or links.encode() in page.read_bytes():
            return page
    if not any(row.mask_file(out).exists() for row in rows):
        raise CamosegError(f"{out} has no PNG masks of still images to show.")
    evidence = Evidence.load(out / EVIDENCE_FILE) if (out / EVIDENCE_FILE).exists() else None
    verdict = Verdict.of(evidence) if evidence else None
    shown, colours = rows[:MOST_SHOWN], legend(_class_names(out))
    gallery = {"items": _items(out, shown, colours), "links": links, "sources": _SOURCES}
    write_page(
        page,
        "run.html",
        name=out.resolve().name,
        evidence=evidence,
        verdict=verdict,
        steps=_steps(out, verdict) if verdict else [],
        titles=TITLES,
        meanings=MEANINGS,
        charts=_charts(evidence) if evidence else [],
        sources={source: _SOURCES[source] for source in sorted({row.source for row in shown})},
        left_out=len(rows) - len(shown),
        gallery=gallery,
        colours=colours,
    )
    return page


def _class_names(out: Path) -> list[str]:
    folder = masks_of_output(out).parent / "classes"
    return list(for_masks(folder, Problems()).values())[1:] if folder.is_dir() else []


def _steps(run: Path, verdict: Verdict) -> list[tuple[str, str]]:
    """Paths are from the run's parent, since absolute paths would tell readers about the disk."""
    home = run.resolve().parent
    return [(purpose, command_line(words, home)) for purpose, words in next_steps(run, verdict)]


def _charts(evidence: Evidence) -> list[Chart]:
    charts, rounds = [], list(evidence.rounds.values())
    if len(rounds) > 1:
        places = np.linspace(0.1, 0.9, len(rounds)).tolist()
        series = {
            TITLES[name]: [(x, its[name].mean) for x, its in zip(places, rounds, strict=True)]
            for name in _CHARTED
            if all(name in its for its in rounds)
        }
        ticks = list(zip(places, evidence.rounds, strict=True))[:: (len(rounds) + 3) // 4]
        charts.append(chart("Scores by round", "", series, dict(ticks)))
    if evidence.curves:
        series = {
            name: [*zip(THRESHOLDS, its, strict=True)] for name, its in evidence.curves.items()
        }
        charts.append(chart("Precision and recall by threshold", "predict --threshold", series))
    return charts


def _links_digest(out: Path, rows: Sequence[Indexed]) -> str:
    """Changes when the folder moves relative to its photos."""
    home = out.resolve()
    links = ascii([relative_path(row.path, home) for row in rows[:MOST_SHOWN]])
    return hashlib.sha256(links.encode()).hexdigest()[:16]


def _items(out: Path, rows: Sequence[Indexed], colours: Mapping[str, str]) -> list[list[Any]]:
    home = out.resolve()  # an absolute path would tell readers about the user's disk
    paths = [relative_path(row.path, home) for row in rows]
    texts = (row.image + path for row, path in zip(rows, paths, strict=True))
    spare = _GALLERY_BYTES - sum(len(ascii(text)) + _ROW_BYTES for text in texts)
    spare -= _ALWAYS_FULL * _FULL_BYTES
    later_bytes = min(max(spare // max(len(rows) - _ALWAYS_FULL, 1), 200), _FULL_BYTES)

    def item(number: int) -> list[Any] | None:
        row, most_bytes = rows[number], _FULL_BYTES if number < _ALWAYS_FULL else later_bytes
        try:
            objects = read_mask_objects(row.mask_file(out))
        except BadFile:
            return None
        try:
            picture = read_image(Path(row.path), LARGEST_SIDE * most_bytes // _FULL_BYTES + 64)
            link = paths[number] if browsers_show(Path(row.path)) else ""
        except BadFile:
            picture, link = Image.new("RGB", (1, 1), "grey"), ""
        small = thumbnail(picture, objects, colours, most_bytes)
        about = [row.image, link, row.source, row.doubt, int(row.used)]
        return [*about, *small.grid_wh, small.strokes, small.webp]

    made = track(prefetch(item, range(len(rows))), "Writing the report", len(rows))
    return list(filter(None, made))
