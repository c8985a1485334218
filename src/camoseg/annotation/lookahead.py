"""Choose the next images, prepare them, and keep the head up to date with the labels."""

import random
import threading
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from camoseg.annotation.photos import Photos, label_of
from camoseg.annotation.store import Store
from camoseg.imaging.geometry import BoxXYXY
from camoseg.labelling.selection import most_useful
from camoseg.labels.special_classes import NO_CLASS
from camoseg.progress import say
from camoseg.storage.problems import BadFile

if TYPE_CHECKING:
    from torch import Tensor

    from camoseg.annotation.assistant import Assistant

_AHEAD = 3  # images in the queue, counting the one on screen
_FIRST_CANDIDATES, _CANDIDATES_PER_LABEL, _MOST_CANDIDATES = 24, 4, 200
_MOST_RELEARNED = 100  # of the labels from earlier sittings and from --labels; more add little
_BASE_NEED = 1.0  # added to an image's doubt, so that an outlier does not outweigh typical images


class Lookahead:
    """`step` does the most urgent piece of work, and is called from one thread at a time.

    The next image is the candidate that best represents the images unlike any labelled image,
    where those that the head doubts count for more. A run's masks come first, most doubted first.
    """

    def __init__(
        self,
        photos: Photos,
        store: Store,
        warm: Callable[[int], object],
        offers_run_mask: Callable[[int], bool],
    ) -> None:
        self._offers_run_mask = offers_run_mask
        self._photos, self._store, self._warm = photos, store, warm
        self._shuffled = random.Random(0).sample(range(len(photos)), len(photos))
        self._queue: list[int] = []
        self._shown: int | None = None
        self._zoomed: tuple[int, BoxXYXY] | None = None
        self._prepared: list[tuple[int, Path | None]] = []
        self._summaries: dict[int, Tensor] = {}
        self._looked_closer: int | None = None
        self._has_learned = False
        self._failed: set[int] = set()
        self._learning = threading.Lock()
        saved = [number for number, _ in store.history()]
        given = [n for n in self._shuffled if n in photos.complete and not store.revision(n)]
        self._backlog = (given + saved)[-_MOST_RELEARNED:]
        self._fresh: list[int] = self._backlog[-1:]  # labels that a proposal waits for
        del self._backlog[-1:]

    def is_open(self, number: int) -> bool:
        """Whether an image still wants a label."""
        return number not in self._photos.complete and self._is_undecided(number)

    def next(self, after: int | None) -> int | None:
        """An image other than `after`. Drafts of open images come first, and given labels last."""
        unfinished = [n for n, record in self._store.records.copy().items() if record.has_draft]
        order = chain(unfinished, self._queue.copy(), self._photos.reviewed, self._shuffled)
        given = filter(self._is_undecided, sorted(self._photos.complete))
        for number in chain(filter(self.is_open, order), given):
            if number != after and self._can_read(number):
                return number
        return None

    def show(self, number: int, visible: BoxXYXY | None = None) -> None:
        self._shown, self._zoomed = number, (number, visible) if visible else None

    def note_saved(self, number: int) -> None:
        self._fresh.append(number)

    def learn_fresh(self, assistant: "Assistant") -> None:
        with self._learning:
            while self._fresh:
                self._attempt(self._learn, assistant, self._fresh.pop(0))

    def step(self, assistant: "Assistant", model: Path | None) -> bool:
        """Returns False if nothing was left to do."""
        work = next(self._work(assistant, model), None)
        if work:
            work()
        return work is not None

    def _work(self, assistant: "Assistant", model: Path | None) -> Iterator[Callable[[], object]]:
        attempt = partial(partial, self._attempt)
        if self._zoomed:
            (number, visible), self._zoomed = self._zoomed, None
            view = assistant.outliner.view_of(self._photos.image(number), visible)
            yield partial(assistant.outliner.prepare, view)
        prepare = partial(self._prepare, model=model)
        if self._shown is not None and (self._shown, model) not in self._prepared:
            yield attempt(prepare, assistant, self._shown)
        if self._fresh:
            yield partial(self.learn_fresh, assistant)
        self._fill_queue(assistant)
        for number in self._queue:
            if (number, model) not in self._prepared:
                yield attempt(prepare, assistant, number)
        following = next((number for number in self._queue if number != self._shown), None)
        is_for_head = self._has_learned and not model and following not in self._photos.reviewed
        if is_for_head and following not in (None, self._looked_closer):
            yield attempt(self._look_closer, assistant, following)
        if self._backlog:
            yield attempt(self._learn, assistant, self._backlog.pop())
        if (candidate := self._new_candidate()) is not None:
            yield attempt(self._consider, assistant, candidate)

    def _attempt(
        self, work: Callable[["Assistant", int], None], assistant: "Assistant", number: int
    ) -> None:
        """One damaged image or label must not stop the work on the others."""
        try:
            work(assistant, number)
        except BadFile as error:
            if number not in self._failed:
                say(f"warning: {error}")
            self._failed.add(number)

    def _prepare(self, assistant: "Assistant", number: int, model: Path | None) -> None:
        self._prepared = [*self._prepared[-2 * _AHEAD :], (number, model)]
        self._warm(number)
        assistant.prepare(
            self._photos.image(number), None if self._offers_run_mask(number) else model
        )
        self._summaries[number] = assistant.summary(self._photos.image(number))

    def _look_closer(self, assistant: "Assistant", number: int) -> None:
        self._looked_closer = number
        assistant.look_closer(self._photos.image(number))

    def _learn(self, assistant: "Assistant", number: int) -> None:
        image, record = self._photos.image(number), self._store.records.get(number)
        label = record and record.label()
        if not label and (sample := self._photos.given(number)) and sample.is_true:
            label = label_of(sample, (self._store.classes or [NO_CLASS])[0])
        if label:
            assistant.learn(image, label)
            self._has_learned = True
            self._summaries[number] = assistant.summary(image)

    def _consider(self, assistant: "Assistant", number: int) -> None:
        self._summaries[number] = assistant.summary(self._photos.image(number))
        if len(self._summaries) in (_FIRST_CANDIDATES // 2, _FIRST_CANDIDATES):
            self._queue = []  # it was chosen from hardly any candidates

    def _new_candidate(self) -> int | None:
        """The candidates grow with the labels, so that a short sitting encodes few images."""
        wanted = _FIRST_CANDIDATES + _CANDIDATES_PER_LABEL * len(self._store.records)
        if sum(map(self.is_open, self._summaries.copy())) >= min(wanted, _MOST_CANDIDATES):
            return None
        is_reviewing = any(map(self.is_open, self._photos.reviewed))
        unseen = (n for n in self._shuffled if n not in self._summaries and self._is_eligible(n))
        return None if is_reviewing else next(unseen, None)

    def _fill_queue(self, assistant: "Assistant") -> None:
        queue = list(filter(self._is_eligible, self._queue))
        if self._shown is not None and self._shown not in queue and self._is_eligible(self._shown):
            queue = [self._shown, *queue[: _AHEAD - 1]]
        if len(queue) < _AHEAD:
            order = chain(self._photos.reviewed, self._ranked(assistant, queue), self._shuffled)
            for number in filter(self._is_eligible, order):
                queue += [number] * (number not in queue)
                if len(queue) == _AHEAD:
                    break
        self._queue = queue

    def _ranked(self, assistant: "Assistant", queue: list[int]) -> Iterator[int]:
        summaries = dict(islice(reversed(self._summaries.copy().items()), 3 * _MOST_CANDIDATES))
        numbers = list(summaries)
        is_done = np.array([n in queue or not self._is_eligible(n) for n in numbers], bool)
        if not is_done.all():
            vectors, doubts = zip(*map(assistant.describe, summaries.values()), strict=True)
            needs = np.array(doubts, np.float32) + np.float32(_BASE_NEED)
            yield from (numbers[i] for i in most_useful(np.stack(vectors), needs, is_done, _AHEAD))

    def _is_undecided(self, number: int) -> bool:
        record = self._store.records.get(number)
        is_decided = record and (record.saved or record.is_skipped)
        return not is_decided and number not in self._photos.unreadable

    def _is_eligible(self, number: int) -> bool:
        return self.is_open(number) and number not in self._failed

    def _can_read(self, number: int) -> bool:
        try:
            self._photos.image(number)
        except BadFile as error:
            say(f"warning: {error}")
            return False
        return True
