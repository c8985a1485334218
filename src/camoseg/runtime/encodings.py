"""The outputs of a frozen network, computed once for each view and kept in the cache."""

import hashlib
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice

import numpy as np
from numpy.typing import NDArray

from camoseg import distributed
from camoseg.imaging.views import View
from camoseg.progress import duration, say, track
from camoseg.runtime.cache import Cache, gigabytes
from camoseg.runtime.frozen import Features, Frozen
from camoseg.threads import WORKERS, prefetch

_LONG_SECONDS = 5  # if an image takes longer, timing one batch is enough

_Entry = tuple[View, Features]


@dataclass(frozen=True)
class Cost:
    seconds: float = 0
    cache_bytes: float = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.seconds + other.seconds, self.cache_bytes + other.cache_bytes)

    def __mul__(self, times: float) -> "Cost":
        return Cost(self.seconds * times, self.cache_bytes * times)


class Encodings:
    """`identity` stands for the network's weights and settings in each cache key."""

    def __init__(self, frozen: Frozen, identity: str, cache: Cache) -> None:
        self._frozen, self._cache = frozen, cache
        self._prefix = f"{identity} {frozen.hardware.engine} {frozen.hardware.precision} "
        self._network_lock = threading.Lock()

    def __getitem__(self, view: View) -> Features:
        """The view's features, on the CPU and without a batch dimension."""
        return self._cache.get(self._key(view)) or self._store(
            self._encode([(view, view.pixels())])[0]
        )

    def price(self, views: Sequence[View]) -> Cost:
        """Pin `views`, and estimate what encoding them will take by encoding the first few."""
        missing, size = self._missing(views), self._frozen.hardware.batch_size
        costs = []
        for batch in self._batches(missing[: 3 * size]):
            start = time.perf_counter()
            first, *_ = map(self._store, self._encode(batch))
            stored = sum(tensor.nbytes for tensor in first.values())
            costs.append(Cost((time.perf_counter() - start) / len(batch), stored))
            if costs[-1].seconds > _LONG_SECONDS:
                break
        return min(costs, key=lambda cost: cost.seconds, default=Cost()) * len(missing)

    @distributed.on_leader
    def reserve(self, views: Sequence[View]) -> None:
        """For a job that only encodes: make room in the cache, and print the time and size."""
        cost, hardware = self.price(views), self._frozen.hardware
        self._cache.make_room(round(cost.cache_bytes))
        time_taken, size = duration(cost.seconds / hardware.processes), gigabytes(cost.cache_bytes)
        say(f"Expect about {time_taken} on {hardware}, and {size} in {self._cache.root}.")

    def fill(self, views: Sequence[View], description: str) -> None:
        """Encode whichever of `views` are not cached. Other threads decode and store."""
        missing = self._missing(distributed.share(list(self._keyed(views).values())))
        done = (entry for batch in self._batches(missing) for entry in self._encode(batch))
        for _ in track(prefetch(self._store, done, 2 * WORKERS), description, len(missing)):
            pass
        distributed.wait()

    def _keyed(self, views: Sequence[View]) -> dict[str, View]:
        return {self._key(view): view for view in views}

    def _missing(self, views: Sequence[View]) -> list[View]:
        keyed = self._keyed(views)
        self._cache.pin(keyed)
        absent = (view for key, view in keyed.items() if key not in self._cache)
        return sorted(absent, key=lambda view: view.size_hw)

    def _batches(self, views: Sequence[View]) -> Iterator[list[tuple[View, NDArray[np.uint8]]]]:
        size = self._frozen.hardware.batch_size
        decoded = prefetch(lambda view: (view, view.pixels()), views, ahead=2 * size)
        for _, same_size in groupby(decoded, key=lambda pair: pair[0].size_hw):
            while batch := list(islice(same_size, size)):
                yield batch

    def _encode(self, batch: Sequence[tuple[View, NDArray[np.uint8]]]) -> list[_Entry]:
        with self._network_lock:
            features = self._frozen([pixels for _, pixels in batch])
        features = {name: tensor.contiguous().cpu() for name, tensor in features.items()}
        return [
            (view, {name: tensor[index] for name, tensor in features.items()})
            for index, (view, _) in enumerate(batch)
        ]

    def _store(self, entry: _Entry) -> Features:
        view, features = entry
        self._cache.put(self._key(view), features)
        return features

    def _key(self, view: View) -> str:
        return hashlib.sha256((self._prefix + view.key).encode()).hexdigest()[:32]
