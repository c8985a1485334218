"""Arguments and options that several commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from camoseg import CamosegError

Images = Annotated[list[Path], Argument(help="Image files, folders, zip files or .txt lists.")]
Model = Annotated[str, Argument(help="A run, its model folder, or a Hugging Face repository.")]
Labels = Annotated[
    list[Path] | None,
    Option(help="A label file, folder or zip file; repeat for more. Default: any inside IMAGES."),
]
Out = Annotated[Path, Option(help="A new folder, or the same command's from before.")]
Config = Annotated[Path | None, Option(help="A TOML, YAML or JSON file of settings.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change one setting.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]

Command = Callable[..., None]


def _label_options(
    *,
    empty: Annotated[list[Path] | None, Option(help="Images known to hold no object.")] = None,
    val_images: Annotated[list[Path] | None, Option(help="Your own validation images.")] = None,
    val_labels: Annotated[list[Path] | None, Option(help="Labels for validation only.")] = None,
    classes: Annotated[
        list[str] | None,
        Option(help="The classes to use, with commas; plant=crop+weed merges two. Default: all."),
    ] = None,
    unlabelled_is_empty: Annotated[
        bool,
        Option("--unlabelled-is-empty", help="Take an image without labels to hold no object."),
    ] = False,
    min_confidence: Annotated[
        float | None, Option(min=0, max=1, help="Drop less confident detections. Default: 0.2.")
    ] = None,
    skip_empty: Annotated[
        bool, Option("--skip-empty", help="Leave out the images whose labels show no object.")
    ] = False,
) -> None:
    """This signature declares the options for reading labels. They are the library's keywords."""


def with_label_options(*names: str) -> Callable[[Command], Command]:
    """Give a command the named label options, or all of them. Typer has no groups of options.

    The command receives in its `**options` the options that have a value.
    """
    declared = inspect.signature(_label_options).parameters
    shared = [declared[name] for name in names or declared]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**values: Any) -> None:
            command(**{k: v for k, v in values.items() if v is not None or k not in declared})

        *own, _ = inspect.signature(command).parameters.values()
        run.__dict__["__signature__"] = inspect.Signature([*own, *shared])
        run.__annotations__ = {option.name: option.annotation for option in (*own, *shared)}
        return run

    return decorate


def parse_assignments(assignments: list[str] | None) -> dict[str, Any]:
    """KEY=VALUE pairs. Values stay text for their setting to convert, except lists and None."""
    changes: dict[str, Any] = {}
    for assignment in assignments or []:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise CamosegError(f"--set {assignment} has no value. Write --set KEY=VALUE.")
        if value.startswith("[") and value.endswith("]"):
            changes[key] = value[1:-1].replace(",", " ").split()
        else:
            changes[key] = None if value == "None" else value
    return changes
