"""The commands that work on labels, and train."""

import json
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

import camoseg
from camoseg.cli import options as o
from camoseg.cli.application import app
from camoseg.storage.limits import MIN_CONFIDENCE


@app.command()
def demo(out: o.Out = Path("camoseg-demo"), device: o.Device = "auto") -> None:
    """Train and score on generated scenes. Needs no data."""
    print(camoseg.demo(out, device=device))


@app.command()
def check(
    images: o.Images,
    labels: o.Labels = None,
    empty: o.Empty = None,
    val_images: o.ValImages = None,
    val_labels: o.ValLabels = None,
    classes: o.Classes = None,
    unlabelled_is_empty: o.UnlabelledIsEmpty = False,
    min_confidence: o.MinConfidence = MIN_CONFIDENCE,
    skip_empty: o.SkipEmpty = False,
    as_json: o.Json = False,
) -> None:
    """Count the labels and list every problem."""
    report = camoseg.check(
        images,
        labels,
        empty=empty,
        val_images=val_images,
        val_labels=val_labels,
        classes=classes,
        unlabelled_is_empty=unlabelled_is_empty,
        min_confidence=min_confidence,
        skip_empty=skip_empty,
    )
    print(json.dumps(report.as_dict(), indent=2) if as_json else report)
    raise Exit(0 if report.ok else 1)


@app.command()
def train(
    images: o.Images,
    out: o.Out,
    labels: o.Labels = None,
    empty: o.Empty = None,
    val_images: o.ValImages = None,
    val_labels: o.ValLabels = None,
    classes: o.Classes = None,
    unlabelled_is_empty: o.UnlabelledIsEmpty = False,
    min_confidence: o.MinConfidence = MIN_CONFIDENCE,
    skip_empty: o.SkipEmpty = False,
    keep_masks: Annotated[
        str | None, Option(help="Read only a seeded draw of the masks, such as 40 or 1%.")
    ] = None,
    labels_as: Annotated[
        Literal["boxes", "region-boxes", "clicks"] | None,
        Option(help="Weaken the masks that are not kept to these."),
    ] = None,
    recipe: Annotated[str, Option(help="auto, st-sam or fcl-cod.")] = "auto",
    preset: Annotated[str | None, Option(help="Default: the recipe's first.")] = None,
    config: o.Config = None,
    changes: o.Set = None,
    seed: Annotated[int | None, Option(help="Default: 0.")] = None,
    tensorboard: Annotated[bool, Option("--tensorboard", help="Log to OUT/tensorboard.")] = False,
    device: o.Device = "auto",
) -> None:
    """Train a segmenter, or continue an interrupted run."""
    from camoseg.api.train import Method, fit
    from camoseg.dataset.loading import load_dataset
    from camoseg.dataset.weakening import Weakening
    from camoseg.settings import parse_assignments

    method = Method(
        recipe, preset, config, parse_assignments(changes or []), seed, tensorboard=tensorboard
    )
    weakening = Weakening(keep_masks, labels_as)
    dataset = load_dataset(
        images,
        labels,
        empty=empty,
        val_images=val_images,
        val_labels=val_labels,
        classes=classes,
        unlabelled_is_empty=unlabelled_is_empty,
        min_confidence=min_confidence,
        skip_empty=skip_empty,
    )
    print(fit(dataset, out, method, weakening, device))
    print(f"The model is in {out / 'model'}, and its report is {out / 'report.html'}")


@app.command()
def label(
    images: o.Images,
    out: o.Out,
    labels: o.Labels = None,
    kind: Annotated[
        Literal["png", "coco", "yolo", "cvat", "label-studio"], Option("--format")
    ] = "png",
    classes: o.Classes = None,
    unlabelled_is_empty: o.UnlabelledIsEmpty = False,
    min_confidence: o.MinConfidence = MIN_CONFIDENCE,
    config: o.Config = None,
    changes: o.Set = None,
    device: o.Device = "auto",
) -> None:
    """Turn boxes, clicks and polygons into masks."""
    from camoseg.progress import counted
    from camoseg.settings import parse_assignments

    written = camoseg.label(
        images,
        labels,
        out=out,
        format=kind,
        classes=classes,
        unlabelled_is_empty=unlabelled_is_empty,
        min_confidence=min_confidence,
        config=config,
        settings=parse_assignments(changes or []),
        device=device,
    )
    print(f"{counted(len(written), 'mask')} in {out / 'masks'}" if kind == "png" else written[0])


@app.command()
def review(
    run: Annotated[Path, Argument(help="A folder that train, label or predict wrote.")],
    browser: Annotated[bool, Option(help="With --no-browser, only print the path.")] = True,
) -> None:
    """Open the report, to judge a model and to accept or reject its labels."""
    print(camoseg.review(run, open_browser=browser))


@app.command()
def suggest(
    images: o.Images,
    labels: o.Labels = None,
    run: Annotated[Path | None, Option(help="A run on these images, for its doubts.")] = None,
    count: Annotated[int, Option(min=1, help="How many to list.")] = 20,
    changes: o.Set = None,
    device: o.Device = "auto",
) -> None:
    """List the images most worth labelling next, best first."""
    from camoseg.settings import parse_assignments

    settings = parse_assignments(changes or [])
    paths = camoseg.suggest(images, labels, run=run, count=count, settings=settings, device=device)
    print(*paths, sep="\n")


@app.command()
def cache(
    clear: Annotated[bool, Option("--clear", help="Delete all that no live run needs.")] = False,
) -> None:
    """Show where the cache is and how large, or clear it."""
    from camoseg.runtime.cache import Cache

    with Cache() as opened:
        if clear:
            opened.clear()
        print(opened)
