"""The processes that `accelerate launch` or `torchrun` started. Without a launcher, there is one.

They all run the same job and see the same `--out`, and each must make the same calls here.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar, cast

from camoseg.errors import CamosegError

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")


def size() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if "RANK" in os.environ else 1


def rank() -> int:
    return int(os.environ["RANK"]) if size() > 1 else 0


def local_rank() -> int:
    return int(os.environ.get("LOCAL_RANK", 0)) if size() > 1 else 0


def share(items: Sequence[T]) -> Sequence[T]:
    return items[rank() :: size()]


def divide(items: Sequence[T], work: Callable[[Sequence[T]], Iterable[R]]) -> list[R]:
    """Each process does `work` on its share, a result an item. All get them all, in order."""
    shares = _on_all(lambda: list(work(share(items))))
    return [shares[index % len(shares)][index // len(shares)] for index in range(len(items))]


def gather(value: T) -> list[T]:
    if size() == 1:
        return [value]
    values: list[Any] = [None] * size()
    process_group().all_gather_object(values, value)
    return values


def wait() -> None:
    gather(None)


def on_leader(function: Callable[P, R]) -> Callable[P, R]:
    """Only the first process runs `function`. All get its result, or its error."""

    @wraps(function)
    def run(*arguments: P.args, **options: P.kwargs) -> R:
        result: Any = _on_all(lambda: None if rank() else function(*arguments, **options))[0]
        return cast(R, result)

    return run


def _on_all(work: Callable[[], T]) -> list[T]:
    """Each process's result. If one fails they all do, so that none is left waiting."""
    if size() == 1:
        return [work()]
    try:
        outcome = work()
    except Exception as error:
        gather(error if isinstance(error, CamosegError | OSError) else RuntimeError(repr(error)))
        raise
    outcomes = gather(outcome)
    if failure := next((one for one in outcomes if isinstance(one, Exception)), None):
        raise failure
    return outcomes


@cache
def process_group() -> Any:
    """`torch.distributed`, once the processes have found each other."""
    import torch

    has_gpus = torch.cuda.device_count() >= int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if has_gpus:
        torch.cuda.set_device(local_rank())
    if not torch.distributed.is_initialized():
        # One process may have a long video while the others wait.
        backend = "cpu:gloo,cuda:nccl" if has_gpus else "gloo"
        torch.distributed.init_process_group(backend, timeout=timedelta(days=7))
    return torch.distributed
