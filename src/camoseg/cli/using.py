"""The commands that use a model, and score it."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any, Literal, cast

from typer import Argument, BadParameter, Exit, Option

import camoseg
from camoseg.cli import options as o
from camoseg.cli.application import app


@app.command()
def predict(
    model: o.Model,
    images: Annotated[list[Path], Argument(help="Images, videos, folders or .txt lists.")],
    out: o.Out,
    threshold: Annotated[float, Option(help="The probability over which a pixel is object.")] = 0.5,
    min_area: Annotated[int, Option(min=0, help="Drop objects of fewer pixels.")] = 0,
    miss_rate: Annotated[
        float | None,
        Option(
            metavar="P", help="Pass or fail each image, aiming to miss this share at most: 0.05."
        ),
    ] = None,
    masks: Annotated[bool, Option(help="With --no-masks, write only the tables.")] = True,
    overlays: Annotated[bool, Option("--overlays", help="Also draw masks on the inputs.")] = False,
    every: Annotated[int, Option(min=1, metavar="N", help="Predict one video frame in N.")] = 1,
    skip_unchanged: Annotated[
        bool, Option(help="Give a frame that has not changed the result of the frame before it.")
    ] = True,
    pixel_size: Annotated[
        float | None, Option(metavar="MM", help="A pixel's side, for sizes in millimetres.")
    ] = None,
    kind: Annotated[
        Literal["coco", "yolo", "cvat", "megadetector"] | None,
        Option("--format", help="Also write the objects for another tool, in OUT/FORMAT."),
    ] = None,
    device: o.Device = "auto",
    precision: Annotated[
        str, Option(help="auto, float32, bfloat16, float16, int8 or mixed.")
    ] = "auto",
) -> None:
    """Find objects in images and videos."""
    totals = camoseg.predict(
        model,
        images,
        out=out,
        threshold=threshold,
        min_area=min_area,
        miss_rate=miss_rate,
        masks=masks,
        overlays=overlays,
        every=every,
        skip_unchanged=skip_unchanged,
        pixel_size=pixel_size,
        format=kind,
        device=device,
        precision=cast(Any, precision),  # the library checks the value
    )
    print(f"{totals} See {out / 'images.csv'}" + (f" and {out / kind}" if kind else ""))
    for failure in totals.failed:
        print(f"Error: {failure}", file=sys.stderr)
    raise Exit(1 if totals.failed else 0)


@app.command()
@o.with_label_options("classes", "unlabelled_is_empty")
def evaluate(
    predictions: Annotated[
        list[Path], Argument(help="Folders of maps or masks, or folders that predict wrote.")
    ],
    truth: Annotated[Path, Argument(help="True masks or polygons, in any label format.")],
    report: Annotated[Path | None, Option(help="An HTML file for curves and errors.")] = None,
    images: Annotated[list[Path] | None, Option(help="The photos, to show in the report.")] = None,
    as_json: o.Json = False,
    **options: Any,
) -> None:
    """Score predictions against true masks."""
    table = camoseg.compare(predictions, truth, report=report, images=images, **options)
    if len(predictions) == 1:
        (scores,) = table.scores.values()
        print(json.dumps(scores.as_dict(), indent=2) if as_json else scores)
    else:
        by_name = {name: scores.as_dict() for name, scores in table.scores.items()}
        print(json.dumps(by_name, indent=2) if as_json else table)


@app.command()
@o.with_label_options("classes", "skip_empty")
def benchmark(
    model: o.Model,
    test_sets: Annotated[list[Path], Argument(help="Folders, each with images and their masks.")],
    style: Annotated[Literal["markdown", "csv", "latex"], Option("--format")] = "markdown",
    device: o.Device = "auto",
    **options: Any,
) -> None:
    """Score a model on several test sets, and print the table."""
    table = camoseg.benchmark(model, test_sets, device=device, **options)
    print(getattr(table, style)())


@app.command()
def export(
    source: Annotated[str, Argument(help="A model; or for masks, any command's --out.")],
    out: Annotated[Path, Option(help="A new .onnx file; or for masks, a new folder.")],
    kind: Annotated[
        Literal["onnx", "coco", "yolo", "cvat", "label-studio"], Option("--format")
    ] = "onnx",
    most_doubted: Annotated[
        int | None, Option(min=1, help="Only this many masks, with copies of their images.")
    ] = None,
    images: Annotated[
        list[Path] | None, Option(help="Only these images' masks: suggest's list, for example.")
    ] = None,
    precision: Annotated[
        Literal["auto", "float32"],
        Option(help="Of the ONNX file. auto is int8 where that is safe; float32 suits a GPU."),
    ] = "auto",
) -> None:
    """Save a model as ONNX, or its masks for an editor."""
    if kind != "onnx" and precision != "auto":
        raise BadParameter("--precision is only for an ONNX file.")
    if kind != "onnx":
        choice: dict[str, Any] = {"most_doubted": most_doubted, "images": images or None}
        print(camoseg.export_labels(source, out=out, format=kind, **choice))
    elif most_doubted or images:
        option = "--images" if images else "--most-doubted"
        raise BadParameter(f"{option} needs --format coco, yolo, cvat or label-studio.")
    else:
        print(camoseg.export(source, out=out, precision=precision))
