"""The commands. Each imports what it needs when it runs, so that --help is quick."""

import json
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option, Typer

import camoseg
from camoseg.cli import options as o

app = Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(camoseg.__version__)
        raise Exit


@app.callback(help=camoseg.__doc__)
def _root(
    _: Annotated[
        bool, Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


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
    min_confidence: o.MinConfidence = 0.2,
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
    min_confidence: o.MinConfidence = 0.2,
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
    device: o.Device = "auto",
) -> None:
    """Train a segmenter, or continue an interrupted run."""
    from camoseg.api.train import Method, fit
    from camoseg.data.dataset import load_dataset
    from camoseg.data.weakening import Weakening
    from camoseg.settings import parse_assignments

    method = Method(recipe, preset, config, parse_assignments(changes or []), seed)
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
    print(f"The model is in {out / 'model'}")


@app.command()
def label(
    images: o.Images,
    out: o.Out,
    labels: o.Labels = None,
    classes: o.Classes = None,
    unlabelled_is_empty: o.UnlabelledIsEmpty = False,
    min_confidence: o.MinConfidence = 0.2,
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
        classes=classes,
        unlabelled_is_empty=unlabelled_is_empty,
        min_confidence=min_confidence,
        config=config,
        settings=parse_assignments(changes or []),
        device=device,
    )
    print(f"{counted(len(written), 'mask')} in {out / 'masks'}")


@app.command()
def predict(
    model: o.Model,
    images: o.Images,
    out: o.Out,
    threshold: Annotated[float, Option(help="The probability over which a pixel is object.")] = 0.5,
    min_area: Annotated[int, Option(min=0, help="Drop regions of fewer pixels.")] = 0,
    masks: Annotated[bool, Option(help="With --no-masks, write only the tables.")] = True,
    device: o.Device = "auto",
) -> None:
    """Find objects in images."""
    totals = camoseg.predict(
        model, images, out=out, threshold=threshold, min_area=min_area, masks=masks, device=device
    )
    print(f"{totals} See {out / 'images.csv'}")
    for failure in totals.failed:
        print(f"Error: {failure}", file=sys.stderr)
    raise Exit(1 if totals.failed else 0)


@app.command()
def evaluate(
    predictions: Annotated[Path, Argument(help="A folder of maps or masks, or one from predict.")],
    truth: Annotated[Path, Argument(help="True masks or polygons, in any label format.")],
    classes: o.Classes = None,
    unlabelled_is_empty: o.UnlabelledIsEmpty = False,
    as_json: o.Json = False,
) -> None:
    """Score predictions against true masks."""
    scores = camoseg.evaluate(
        predictions, truth, classes=classes, unlabelled_is_empty=unlabelled_is_empty
    )
    print(json.dumps(scores.as_dict(), indent=2) if as_json else scores)


@app.command()
def benchmark(
    model: o.Model,
    test_sets: Annotated[list[Path], Argument(help="Folders, each with images and their masks.")],
    style: Annotated[Literal["markdown", "csv", "latex"], Option("--format")] = "markdown",
    classes: o.Classes = None,
    skip_empty: o.SkipEmpty = False,
    device: o.Device = "auto",
) -> None:
    """Score a model on several test sets, and print the table."""
    table = camoseg.benchmark(
        model, test_sets, classes=classes, skip_empty=skip_empty, device=device
    )
    print(getattr(table, style)())
