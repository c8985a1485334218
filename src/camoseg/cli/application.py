"""The command's root. The library's names are imported on first use, so --help is quick."""

from typing import Annotated

from typer import Exit, Option, Typer

import camoseg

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
