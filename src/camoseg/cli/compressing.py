"""The command that makes a small model."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import camoseg
from camoseg.cli import options as o
from camoseg.cli.application import app


@app.command()
@o.with_label_options("val_images", "val_labels", "classes")
def compress(
    model: o.Model,
    out: o.Out,
    images: Annotated[
        list[Path] | None, Argument(help="Images to learn from, besides the run's own.")
    ] = None,
    config: o.Config = None,
    changes: o.Set = None,
    device: o.Device = "auto",
    **options: Any,
) -> None:
    """Teach a small, fast model from a trained one."""
    settings = o.parse_assignments(changes)
    print(
        camoseg.compress(
            model, images, out=out, config=config, settings=settings, device=device, **options
        )
    )
    print(f"The small model is in {out / 'model'}. Give it to `camoseg predict` as MODEL.")
