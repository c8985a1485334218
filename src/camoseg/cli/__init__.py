"""The `camoseg` command. It parses, calls the library and prints."""

import io
import sys

from camoseg.cli.commands import app
from camoseg.errors import CamosegError


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # any file name prints on any terminal
    try:
        app(prog_name="camoseg")
    except CamosegError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(
            f"Error: {place}{error.strerror or error}. Check the path, permissions and free space."
        )
