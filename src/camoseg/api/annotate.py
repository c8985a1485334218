"""Label images in a local page."""

import threading
import time
import webbrowser
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from camoseg.annotation.annotator import Annotator
from camoseg.annotation.server import listen, serving
from camoseg.progress import counted, say
from camoseg.storage.paths import PathLike, Paths


def annotate(
    images: Paths,
    labels: Paths | None = None,
    *,
    out: PathLike,
    run: PathLike | None = None,
    classes: str | Iterable[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    port: int | None = None,
    open_browser: bool = True,
    show: Callable[[str], None] = partial(print, flush=True),  # noqa: B008
) -> None:
    """Serve the labelling page until Ctrl+C. `show` receives its address, once it listens.

    The other arguments are those of `Annotator`, which does the same work without a page.
    """
    choices: dict[str, Any] = {"run": run, "classes": classes, "settings": settings}
    with (
        listen(port) as listener,
        Annotator(images, labels, out=out, device=device, background=True, **choices) as annotator,
        serving(annotator, listener) as address,
    ):
        show(address)
        say(f"Labelling {counted(len(annotator.names), 'image')}. Press Ctrl+C here to stop.")
        if open_browser:  # a text browser would not return until it is closed
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        _wait_for_interrupt()
    say(f"{out} holds the labels of {counted(len(annotator.store.history()), 'image')}.")


def _wait_for_interrupt() -> None:
    with suppress(KeyboardInterrupt):
        while True:
            time.sleep(3600)
