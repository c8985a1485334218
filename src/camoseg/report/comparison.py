"""Several sets of predictions on one page: their scores, curves and worst cases."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from camoseg.dataset.listing import find_images
from camoseg.dataset.pages import PageMatcher, with_pages
from camoseg.evaluation.folders import Case, FolderScores
from camoseg.evaluation.tables import Table
from camoseg.imaging.images import read_image
from camoseg.labels.objects import Objects
from camoseg.progress import counted
from camoseg.report.charts import Chart, chart
from camoseg.report.pages import write_page
from camoseg.report.thumbnails import LARGEST_SIDE, legend, thumbnail
from camoseg.storage.problems import Problems

_WORST = 16
_THUMBNAIL_BYTES = 24_000


def write_comparison(
    page: Path, table: Table, results: Mapping[str, FolderScores], images: list[Path]
) -> None:
    problems = Problems()
    photos = PageMatcher(found.path for found in with_pages(find_images(images, problems)))
    problems.stop_on_error()
    every = [result.cases for result in results.values()]
    shared = [key for key in every[0] if all(key in cases for cases in every)]
    worst = sorted(shared, key=lambda key: min(cases[key].iou for cases in every))[:_WORST]
    names = [name for result in results.values() for name in result.tally.model_classes]
    names += [name for scores in table.scores.values() for name in scores.classes or ()]
    colours = legend(list(dict.fromkeys(names)))
    write_page(
        page,
        "comparison.html",
        table=table.cells(),
        charts=_charts(results) if shared else [],
        colours=colours,
        cases=[
            _row({name: its.cases[key] for name, its in results.items()}, photos, colours)
            for key in worst
        ],
    )


def _charts(results: Mapping[str, FolderScores]) -> list[Chart]:
    def resampled(values: Any) -> list[tuple[float, float]]:
        places = np.linspace(0, 1, 65)
        heights = np.interp(places, np.linspace(0, 1, len(values)), values)
        return list(zip(places.tolist(), heights.tolist(), strict=True))

    # At threshold 0 every pixel is object, which tells nothing.
    charts = [
        chart(
            title, "threshold", {n: resampled(r.tally.mean(curve)[1:]) for n, r in results.items()}
        )
        for title, curve in (
            ("F-measure", "f_curve"),
            ("Precision", "precision_curve"),
            ("Recall", "recall_curve"),
        )
    ]
    ious = {n: resampled(sorted(case.iou for case in r.cases.values())) for n, r in results.items()}
    return [*charts, chart("IoU, from the worst image to the best", "share of images", ious)]


def _row(
    cases: Mapping[str, Case], photos: PageMatcher, colours: Mapping[str, str]
) -> dict[str, Any]:
    first = next(iter(cases.values()))
    matched, _ = photos.match([first.entry], Problems())
    photo = read_image(next(iter(matched)), LARGEST_SIDE) if matched else None

    def cell(title: str, objects: Objects, backdrop: Any) -> dict[str, Any]:
        picture = photo or Image.fromarray(backdrop).convert("RGB")
        small = thumbnail(picture, objects, colours, _THUMBNAIL_BYTES)
        return {"title": f"{title}, {counted(len(objects), 'object')}", "thumbnail": small}

    truth = first.load()[1].objects
    cells = [cell("truth", truth, truth.mask)]
    for name, case in cases.items():
        predicted, _ = case.load()
        cells.append(cell(f"{name}: IoU {case.iou:.2f}", predicted.separate(), predicted.levels))
    return {"name": first.entry.image, "cells": cells}
