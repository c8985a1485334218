"""Work that is done ahead of the person, and that gives way to them."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

_WORKER = "camoseg-background"
_PATIENCE_SECONDS = 20  # for a step to end, when the work is stopped


class Memo(Generic[K, V]):
    """Remembers a function's latest results. Threads that want the same result share one call."""

    def __init__(self, compute: Callable[[K], V], size: int) -> None:
        self._compute, self._size = compute, size
        self._results: OrderedDict[K, Future[V]] = OrderedDict()
        self._lock = threading.Lock()

    def __call__(self, key: K) -> V:
        with self._lock:
            is_new = key not in self._results
            result = self._results.setdefault(key, Future())
            self._results.move_to_end(key)
            if len(self._results) > self._size:
                self._results.popitem(last=False)
        if is_new:
            try:
                result.set_result(self._compute(key))
            except BaseException as error:
                with self._lock:
                    self._results.pop(key, None)  # the next call tries again
                result.set_exception(error)
        return result.result()


class RightOfWay:
    """Lets a click have every core, by pausing background threads between torch's operations."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._claims = 0

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Pause the background. The block must not wait for anything that the background holds."""
        if threading.current_thread().name == _WORKER:
            yield  # the background would wait for its own claim
            return
        with self._changed:
            self._claims += 1
        try:
            yield
        finally:
            with self._changed:
                self._claims -= 1
                self._changed.notify_all()

    @contextmanager
    def yielded(self) -> Iterator[None]:
        """In this block, each of this thread's torch operations first waits for all claims."""
        from torch.overrides import TorchFunctionMode

        wait = self._wait

        class Yielding(TorchFunctionMode):
            def __torch_function__(
                self, func: Any, types: Any, args: Any = (), kwargs: Any = None
            ) -> Any:
                wait()
                return func(*args, **kwargs or {})

        with Yielding():
            yield

    def _wait(self) -> None:
        if self._claims:
            with self._changed:
                self._changed.wait_for(lambda: not self._claims)


class Worker:
    """A thread that calls `step` until it returns False, and again after each `wake`."""

    def __init__(self, step: Callable[[], bool]) -> None:
        self.failure: Exception | None = None  # of the last step
        self._step, self._is_stopped = step, False
        self._woken = threading.Event()
        self._thread = threading.Thread(target=self._run, name=_WORKER, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        """Wait for the current step to end. A download of models is not waited out."""
        self._is_stopped = True
        self.wake()
        if self._thread.is_alive():
            self._thread.join(_PATIENCE_SECONDS)

    def _run(self) -> None:
        while not self._is_stopped:
            try:
                has_more, self.failure = self._step(), None
            except Exception as error:  # shown in the page; the next `wake` tries again
                has_more, self.failure = False, error
            if not has_more:
                self._woken.wait()
                self._woken.clear()
