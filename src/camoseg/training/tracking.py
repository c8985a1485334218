"""Training curves for TensorBoard."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from camoseg import distributed
from camoseg.errors import CamosegError
from camoseg.training.loop import Log


@contextmanager
def tensorboard_log(folder: Path, *, wanted: bool) -> Iterator[Log | None]:
    if wanted and not find_spec("tensorboard"):
        raise CamosegError("--tensorboard needs more. Run `pip install tensorboard`.")
    if not wanted or distributed.rank():
        yield None
        return
    from accelerate import PartialState
    from accelerate.tracking import TensorBoardTracker

    PartialState()  # trackers ask it which process this is
    tracker = TensorBoardTracker(folder.name, folder.parent)
    tracker.start()
    try:
        yield lambda name, value, step: tracker.log({name: value}, step)
    finally:
        tracker.finish()
