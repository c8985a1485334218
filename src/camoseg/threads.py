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
    pool = ThreadPoolExecutor(min(WORKERS, ahead), initializer=_work_alone)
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


def _work_alone() -> None:
    """Keep torch from giving this thread a team of its own. With more teams than cores, GNU OpenMP
    puts them all to sleep between operations, and the main thread's network loses an eighth.
    """
    if torch := sys.modules.get("torch"):
        torch.get_num_threads()  # a thread's first call resets its limit
        _gnu_openmp().limit(limits=1)  # for this thread only


@cache
def _gnu_openmp() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(prefix="libgomp")
