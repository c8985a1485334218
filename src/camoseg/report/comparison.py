"""Several sets of predictions on one page: their scores, curves, worst cases and errors."""

from collections.abc import Iterable, Mapping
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

Cases = Mapping[str, Case]  # of one image, by the name of the predictions

_SHOWN = 16
_THUMBNAIL_BYTES = 24_000
_TERMS = {
    "IoU": "Overlap: the area in both a mask and its truth, over the area in either.",
    "S, F and E": "The scores that papers report: of structure (S-measure), of precision and "
    "recall together, and of alignment. Like IoU, they run from 0 to 1, and higher is better.",
    "MAE": "The mean error of a pixel's probability. Lower is better.",
    "Object F1": "How well the separate objects match the true objects, one to one.",
    "Count error": "How far off the count of objects is, as a share of the true count.",
    "Misses": "The share of the images with an object in which nothing was found.",
    "False alarms": "The share of the empty images in which something was found.",
    "Presence AUROC": "The chance that an image with an object has a higher presence than an empty "
    "image. Guessing gives 0.5.",
    "Dashed ring": "In the pictures, it marks a very small object.",
}


def write_comparison(
    page: Path, table: Table, results: Mapping[str, FolderScores], images: list[Path]
) -> None:
    problems = Problems()
    photos = PageMatcher(found.path for found in with_pages(find_images(images, problems)))
    problems.stop_on_error()
    first, *others = (result.cases for result in results.values())
    shared: list[Cases] = [
        {name: result.cases[key] for name, result in results.items()}
        for key in first
        if all(key in cases for cases in others)
    ]
    objects = [cases for cases in shared if _ious(cases.values())]
    empties = [cases for cases in shared if not _ious(cases.values())]
    names = [name for result in results.values() for name in result.tally.model_classes]
    names += [name for scores in table.scores.values() for name in scores.classes or ()]
    colours = legend(list(dict.fromkeys(names)))

    def section(anchor: str, title: str, note: str, chosen: list[Cases]) -> dict[str, Any]:
        note += f" The first {_SHOWN} are shown." if len(chosen) > _SHOWN else ""
        rows = [_row(cases, photos, colours) for cases in chosen[:_SHOWN]]
        return {"id": anchor, "title": title, "note": note, "rows": rows}

    missed, alarms = _with_errors(objects), _with_errors(empties)
    found = [cases for cases in objects if not _errors(cases)]
    worst = sorted(found, key=lambda cases: min(_ious(cases.values())))[:_SHOWN]
    some = "At least one of the predictions" if others else "The prediction"
    about_misses = (
        f"{some} has nothing in {len(missed):,} of {counted(len(objects), 'image')} with an object."
    )
    about_alarms = (
        f"{some} has something in {len(alarms):,} of {counted(len(empties), 'empty image')}."
        if empties
        else "The truth has no empty image, so false alarms were not measured."
    )
    write_page(
        page,
        "comparison.html",
        table=table.cells(),
        terms=_TERMS,
        charts=_charts(results) if objects else [],
        colours=colours,
        sections=[
            section("misses", "Misses", about_misses, missed),
            section("alarms", "False alarms", about_alarms, alarms),
            section("worst", "The worst overlaps", "These leave out the misses.", worst),
        ],
    )


def _ious(cases: Iterable[Case]) -> list[float]:
    return [case.iou for case in cases if case.iou is not None]


def _errors(cases: Cases) -> int:
    return sum(case.is_error for case in cases.values())


def _with_errors(images: list[Cases]) -> list[Cases]:
    """The images on which the predictions disagree come first, since those tell them apart."""
    return sorted(filter(_errors, images), key=_errors)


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
    ious = {n: resampled(sorted(_ious(r.cases.values()))) for n, r in results.items()}
    return [*charts, chart("IoU, from the worst image to the best", "share of images", ious)]


def _row(cases: Cases, photos: PageMatcher, colours: Mapping[str, str]) -> dict[str, Any]:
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
        title = name if case.iou is None else f"{name}: IoU {case.iou:.2f}"
        cells.append(cell(title, predicted.separate(), predicted.levels))
    return {"name": first.entry.image, "cells": cells}
