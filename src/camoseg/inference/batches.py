"""Run a model over many images or frames, in constant memory."""

from collections.abc import Iterable, Iterator
from itertools import islice

from torch import Tensor

from camoseg.inference.segmenter import ImageLike, Prepared, Segmenter
from camoseg.storage.problems import BadFile
from camoseg.threads import prefetch

LogitsOrError = tuple[Prepared, Tensor] | BadFile  # an image and its logits, or why there are none


def predict_logits(segmenter: Segmenter, images: Iterable[ImageLike]) -> Iterator[LogitsOrError]:
    """Run the network batch by batch, while other threads decode the images to come."""

    def prepare(image: ImageLike) -> Prepared | BadFile:
        try:
            return segmenter.prepare(image)
        except BadFile as error:
            return error

    size = 1 if segmenter.tile else segmenter.hardware.batch_size
    prepared = prefetch(prepare, images, ahead=2 * size)
    while batch := list(islice(prepared, size)):
        logits = iter(segmenter.logits([item for item in batch if isinstance(item, Prepared)]))
        for item in batch:
            yield item if isinstance(item, BadFile) else (item, next(logits))
