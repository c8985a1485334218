"""Divide work among the processes that `accelerate launch` or `torchrun` started.

Outside `join_launcher` there is one process, whatever the environment says. Inside, all processes
run the same job on the same `--out`, and each must make the same calls to this module.
"""

import atexit
import gc
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast

from camoseg.errors import CamosegError

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")

_has_joined = False  # a global and not a context variable, because loader threads read it too


@contextmanager
def join_launcher() -> Iterator[int]:
    """Inside the block, `train`, `label` and `predict` divide their work among all the processes
    that `torchrun` or `accelerate launch` started. Every process must make the same calls.

    Yields this process's rank. Without a launcher, joining changes nothing.
    """
    global _has_joined
    before, _has_joined = _has_joined, True
    try:
        yield rank()
    finally:
        _has_joined = before


def size() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if _has_joined and "RANK" in os.environ else 1


def rank() -> int:
    return int(os.environ["RANK"]) if size() > 1 else 0


def local_rank() -> int:
    return int(os.environ.get("LOCAL_RANK", 0)) if size() > 1 else 0


def share(items: Sequence[T]) -> Sequence[T]:
    """The items that this process is responsible for."""
    return items[rank() :: size()]


def divide(items: Sequence[T], work: Callable[[Sequence[T]], Iterable[R]]) -> list[R]:
    """Call `work` on this process's share. It yields one result for each item.

    Every process receives the results for all the items, in order.
    """
    shares = _on_all(lambda: list(work(share(items))))
    return [shares[index % len(shares)][index // len(shares)] for index in range(len(items))]


def wait() -> None:
    _gather(None)


def on_leader(function: Callable[P, R]) -> Callable[P, R]:
    """Only the first process runs `function`. Every process receives its result or its error."""

    @wraps(function)
    def run(*arguments: P.args, **options: P.kwargs) -> R:
        result: Any = _on_all(lambda: None if rank() else function(*arguments, **options))[0]
        return cast(R, result)

    return run


def _on_all(work: Callable[[], T]) -> list[T]:
    """Each process's result. If one process fails they all raise, so none is left waiting."""
    if size() == 1:
        return [work()]
    try:
        outcome = work()
    except Exception as error:
        _gather(error if isinstance(error, CamosegError | OSError) else RuntimeError(repr(error)))
        raise
    outcomes = _gather(outcome)
    if failure := next((one for one in outcomes if isinstance(one, Exception)), None):
        raise failure
    return outcomes


def _gather(value: T) -> list[T]:
    if size() == 1:
        return [value]
    import torch

    connect()
    values: list[Any] = [None] * size()
    torch.distributed.all_gather_object(values, value)
    return values


def connect() -> None:
    """Create torch's process group, unless it exists. A host program's group is used as it is."""
    import torch

    if torch.distributed.is_initialized():
        return
    local_size = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    has_gpus = torch.cuda.is_available() and torch.cuda.device_count() >= local_size
    if has_gpus:
        torch.cuda.set_device(local_rank())
    backend = "cpu:gloo,cuda:nccl" if has_gpus else "gloo"
    # The timeout is long because one process may have a long video while the others wait.
    torch.distributed.init_process_group(backend, timeout=timedelta(days=7))
    atexit.register(_disconnect)


def _disconnect() -> None:
    """Stop the group's threads. A thread that outlives the interpreter aborts the process."""
    import torch

    gc.collect()  # a discarded DistributedDataParallel would keep the group alive
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
