"""The command for labelling in the browser."""

from pathlib import Path
from typing import Annotated

from typer import Option

import camoseg
from camoseg.cli import options as o
from camoseg.cli.application import app


@app.command()
def annotate(
    images: o.Images,
    out: Annotated[Path, Option(help="The folder of labels: a new one, or yours from before.")],
    labels: Annotated[
        list[Path] | None, Option(help="Existing labels, which are only read; repeat for more.")
    ] = None,
    run: Annotated[
        Path | None, Option(help="A folder from train, label or predict, whose masks to review.")
    ] = None,
    classes: Annotated[list[str] | None, Option(help="The classes to offer, with commas.")] = None,
    port: Annotated[
        int | None, Option(min=0, max=65535, help="Default: 8737, or another if that is taken.")
    ] = None,
    browser: Annotated[bool, Option(help="With --no-browser, only print the address.")] = True,
    changes: o.Set = None,
    device: o.Device = "auto",
) -> None:
    """Label images in a local page, with SAM and a model that learns as you go."""
    camoseg.annotate(
        images,
        labels,
        out=out,
        run=run,
        classes=classes,
        settings=o.parse_assignments(changes),
        device=device,
        port=port,
        open_browser=browser,
    )
