"""Overlap file work with computation."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

WORKERS = min(os.cpu_count() or 1, 8)


def prefetch(work: Callable[[T], R], items: Iterable[T], ahead: int = WORKERS) -> Iterator[R]:
    """`map` on threads, in order. At most `ahead` results wait, so memory stays flat."""
    pool = ThreadPoolExecutor(min(WORKERS, ahead))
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
