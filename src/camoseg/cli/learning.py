"""The commands for labelling and training."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

import camoseg
from camoseg.cli import options as o
from camoseg.cli.application import app


@app.command()
def demo(out: o.Out = Path("camoseg-demo"), device: o.Device = "auto") -> None:
    """Train and score on generated scenes. Needs no data."""
    print(camoseg.demo(out, device=device))


@app.command()
@o.with_label_options()
def check(
    images: o.Images,
    labels: o.Labels = None,
    as_json: o.Json = False,
    **options: Any,
) -> None:
    """Count the labels and list every problem."""
    report = camoseg.check(images, labels, **options)
    print(json.dumps(report.as_dict(), indent=2) if as_json else report)
    raise Exit(0 if report.ok else 1)


@app.command()
@o.with_label_options()
def train(
    images: o.Images,
    out: o.Out,
    labels: o.Labels = None,
    keep_masks: Annotated[
        str | None, Option(help="Read only a seeded draw of the masks, such as 40 or 1%.")
    ] = None,
    labels_as: Annotated[
        Literal["boxes", "region-boxes", "clicks"] | None,
        Option(help="Turn the masks that are not kept into labels of this kind."),
    ] = None,
    recipe: Annotated[str, Option(help="auto, st-sam or fcl-cod.")] = "auto",
    preset: Annotated[str | None, Option(help="Default: the recipe's first.")] = None,
    config: o.Config = None,
    changes: o.Set = None,
    seed: Annotated[int | None, Option(help="Default: 0.")] = None,
    tensorboard: Annotated[bool, Option("--tensorboard", help="Log to OUT/tensorboard.")] = False,
    device: o.Device = "auto",
    **options: Any,
) -> None:
    """Train a segmenter, or continue an interrupted run."""
    camoseg.train(
        images,
        labels,
        out=out,
        recipe=recipe,
        preset=preset,
        config=config,
        settings=o.parse_assignments(changes),
        seed=seed,
        device=device,
        tensorboard=tensorboard,
        keep_masks=keep_masks,
        labels_as=labels_as,
        show=print,
        **options,
    )
    print(f"The model is in {out / 'model'}, and its report is {out / 'report.html'}")


@app.command()
@o.with_label_options("classes", "unlabelled_is_empty", "min_confidence")
def label(
    images: o.Images,
    out: o.Out,
    labels: o.Labels = None,
    kind: Annotated[
        Literal["png", "coco", "yolo", "cvat", "label-studio"], Option("--format")
    ] = "png",
    config: o.Config = None,
    changes: o.Set = None,
    device: o.Device = "auto",
    **options: Any,
) -> None:
    """Turn boxes, clicks and polygons into masks."""
    written = camoseg.label(
        images,
        labels,
        out=out,
        format=kind,
        config=config,
        settings=o.parse_assignments(changes),
        device=device,
        **options,
    )
    masks = "1 mask" if len(written) == 1 else f"{len(written):,} masks"
    print(f"{masks} in {out / 'masks'}" if kind == "png" else written[0])


@app.command()
def review(
    run: Annotated[Path, Argument(help="A folder that train, label or predict wrote.")],
    browser: Annotated[bool, Option(help="With --no-browser, only print the path.")] = True,
) -> None:
    """Open the report, to judge a model and its labels."""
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
    """List the images most worth labelling next, best first, and say why."""
    settings = o.parse_assignments(changes)
    paths = camoseg.suggest(images, labels, run=run, count=count, settings=settings, device=device)
    print(*paths, sep="\n")


@app.command()
def cache(
    clear: Annotated[bool, Option("--clear", help="Delete all that no live run needs.")] = False,
) -> None:
    """Show where the cache is and how large, or clear it."""
    print(camoseg.cache(clear=clear))
