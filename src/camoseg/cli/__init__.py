"""The `camoseg` command. It parses, calls the library and prints."""

import atexit
import gc
import io
import sys
import warnings

import camoseg
from camoseg.cli import annotating, compressing, learning, using
from camoseg.cli.application import app
from camoseg.cli.failures import explain

__all__ = ["annotating", "app", "compressing", "learning", "main", "using"]


def main() -> None:
    # Importing torch creates many long-lived objects, which the collector would scan repeatedly.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # Pillow warns from 89 megapixels up, and camoseg has a limit of its own.
    warnings.filterwarnings("ignore", message=r"Image size \(\d+ pixels\) exceeds limit")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # any file name prints on any terminal
    try:
        with camoseg.join_launcher() as rank:
            if rank > 0:
                sys.stdout = io.StringIO()  # the first process prints the same results
            app(prog_name="camoseg")
    except SystemExit as stop:
        if stop.code == 130:
            print("\nStopped. Repeat the same command to go on from here.", file=sys.stderr)
        raise
    except Exception as error:
        if message := explain(error):
            sys.exit(f"Error: {message}")
        raise
