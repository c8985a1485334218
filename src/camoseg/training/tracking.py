"""Training curves for TensorBoard."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from camoseg.errors import CamosegError
from camoseg.training.loop import Log


@contextmanager
def tensorboard_log(folder: Path, *, wanted: bool) -> Iterator[Log | None]:
    """Yields a log that writes to `folder`, or None if no log is `wanted`."""
    if not wanted:
        yield None
        return
    if not find_spec("tensorboard"):
        raise CamosegError("--tensorboard needs another package. Run `pip install tensorboard`.")
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(folder, flush_secs=5) as writer:
        yield writer.add_scalar
