"""Run a model over many images or frames, in constant memory."""

from collections.abc import Iterable, Iterator
from itertools import compress, islice
from pathlib import Path
from typing import cast

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from camoseg.imaging.changes import has_changed
from camoseg.inference.segmenter import ImageLike, Prepared, Segmenter
from camoseg.storage.attempts import attempt
from camoseg.storage.problems import BadFile
from camoseg.threads import prefetch

LogitsOrError = tuple[Prepared, Tensor] | BadFile  # an image and its logits, or why there are none
_Batch = list[tuple[Path, Prepared | BadFile]]


def predict_logits(
    segmenter: Segmenter,
    images: Iterable[tuple[Path, ImageLike | BadFile]],
    *,
    skips_unchanged: bool = False,
) -> Iterator[LogitsOrError]:
    """Run the network batch by batch, while other threads decode the images to come.

    Each image comes with the file to name if it fails. A `BadFile` in its place is passed on. With
    `skips_unchanged`, a frame like the last one that the network saw gets the same logits.
    """

    def prepare(item: tuple[Path, ImageLike | BadFile]) -> tuple[Path, Prepared | BadFile]:
        file, image = item
        return file, image if isinstance(image, BadFile) else attempt(
            file, segmenter.prepare, image
        )

    size = segmenter.images_per_batch
    prepared = prefetch(prepare, images, ahead=2 * size)
    batches = iter(lambda: list(islice(prepared, size)), [])
    if skips_unchanged:
        yield from _run_changed(segmenter, batches)
    else:
        for batch in batches:
            yield from _run_batch(segmenter, batch)


def _run_changed(segmenter: Segmenter, batches: Iterable[_Batch]) -> Iterator[LogitsOrError]:
    """Frames are compared with the last one that was run, so that slow changes add up."""
    seen: NDArray[np.uint8] | None = None

    def is_new(image: Prepared | BadFile) -> bool:
        nonlocal seen
        if isinstance(image, BadFile):
            seen = None
            return True
        pixels = np.asarray(image.picture) if image.whole is None else image.whole
        if seen is not None and not has_changed(seen, pixels):
            return False
        seen = pixels
        return True

    for batch in batches:
        are_new = [is_new(image) for _, image in batch]
        results = iter(_run_batch(segmenter, list(compress(batch, are_new))))
        for (_, image), was_run in zip(batch, are_new, strict=True):
            if was_run:
                last = next(results)
            yield last if isinstance(last, BadFile) else (cast(Prepared, image), last[1])


def _run_batch(segmenter: Segmenter, batch: _Batch) -> list[LogitsOrError]:
    if not batch:
        return []
    readable = [image for _, image in batch if isinstance(image, Prepared)]
    logits = attempt(batch[0][0], segmenter.logits, readable)
    if not isinstance(logits, BadFile):
        each = iter(logits)
        return [image if isinstance(image, BadFile) else (image, next(each)) for _, image in batch]
    if len(batch) == 1:
        return [logits]
    # Singly, only an image that does not fit in memory by itself fails.
    return [result for item in batch for result in _run_batch(segmenter, [item])]
