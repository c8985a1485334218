"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Images = Annotated[list[Path], Argument(help="Image files, folders or .txt lists.")]
Model = Annotated[str, Argument(help="A run, its model folder, or a Hugging Face repository.")]
Labels = Annotated[
    list[Path] | None,
    Option(help="A label file or folder; repeat for more. Default: any inside IMAGES."),
]
Empty = Annotated[list[Path] | None, Option(help="Images known to hold no object.")]
ValImages = Annotated[list[Path] | None, Option(help="Your own validation images.")]
ValLabels = Annotated[list[Path] | None, Option(help="Labels for validation only.")]
Classes = Annotated[
    list[str] | None, Option(help="The foreground classes, with commas. Default: all.")
]
UnlabelledIsEmpty = Annotated[
    bool, Option("--unlabelled-is-empty", help="Take an image without labels to hold no object.")
]
SkipEmpty = Annotated[
    bool, Option("--skip-empty", help="Leave out the images whose labels show no object.")
]
MinConfidence = Annotated[float, Option(min=0, max=1, help="The least for MegaDetector's boxes.")]
Out = Annotated[Path, Option(help="A new folder, or the same command's from before.")]
Config = Annotated[Path | None, Option(help="A TOML, YAML or JSON file of settings.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change one setting.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
