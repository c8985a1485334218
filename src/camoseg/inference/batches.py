"""Run a model over many images or frames, in constant memory."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from torch import Tensor

from camoseg.inference.segmenter import ImageLike, Prepared, Segmenter
from camoseg.storage.attempts import attempt
from camoseg.storage.problems import BadFile
from camoseg.threads import prefetch

LogitsOrError = tuple[Prepared, Tensor] | BadFile  # an image and its logits, or why there are none


def predict_logits(
    segmenter: Segmenter, images: Iterable[tuple[Path, ImageLike | BadFile]]
) -> Iterator[LogitsOrError]:
    """Run the network batch by batch, while other threads decode the images to come.

    Each image comes with the file to name if it fails. A `BadFile` in its place is passed on.
    """

    def prepare(item: tuple[Path, ImageLike | BadFile]) -> tuple[Path, Prepared | BadFile]:
        file, image = item
        return file, image if isinstance(image, BadFile) else attempt(
            file, segmenter.prepare, image
        )

    size = segmenter.images_per_batch
    prepared = prefetch(prepare, images, ahead=2 * size)
    while batch := list(islice(prepared, size)):
        yield from _run_batch(segmenter, batch)


def _run_batch(
    segmenter: Segmenter, batch: list[tuple[Path, Prepared | BadFile]]
) -> list[LogitsOrError]:
    readable = [image for _, image in batch if isinstance(image, Prepared)]
    logits = attempt(batch[0][0], segmenter.logits, readable)
    if not isinstance(logits, BadFile):
        each = iter(logits)
        return [image if isinstance(image, BadFile) else (image, next(each)) for _, image in batch]
    if len(batch) == 1:
        return [logits]
    # Singly, only an image that does not fit in memory by itself fails.
    return [result for item in batch for result in _run_batch(segmenter, [item])]
