"""Overlap file work with computation."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

WORKERS = min(os.cpu_count() or 1, 8)


def prefetch(work: Callable[[T], R], items: Iterable[T], ahead: int = WORKERS) -> Iterator[R]:
    """`map` on threads, in order. At most `ahead` results wait, so memory stays flat."""
    pool = ThreadPoolExecutor(min(WORKERS, ahead), initializer=_limit_openmp)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _limit_openmp() -> None:
    """Stop torch from starting an OpenMP thread pool for this thread.

    With more threads than cores, GNU OpenMP lets all pools sleep between operations, which slows
    the main thread's network by an eighth.
    """
    if torch := sys.modules.get("torch"):
        torch.get_num_threads()  # a thread's first torch call would reset the limit below
        _gnu_openmp().limit(limits=1)  # for this thread only


@cache
def _gnu_openmp() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(prefix="libgomp")
