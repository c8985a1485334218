"""Run a model over many files, in constant memory."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from camoseg.data.images import ImageFile, describe_image
from camoseg.data.problems import BadFile
from camoseg.data.views import View
from camoseg.inference.segmenter import Segmenter
from camoseg.threads import prefetch

Seen = tuple[ImageFile, Tensor] | BadFile  # an image and its logits, or why there are none


def see(segmenter: Segmenter, paths: Iterable[Path]) -> Iterator[Seen]:
    """Run the network batch by batch, while other threads decode the images to come."""

    def decode(path: Path) -> tuple[ImageFile, NDArray[np.uint8]] | BadFile:
        try:
            image = describe_image(path)
            return image, View(image, segmenter.size_hw).pixels()
        except BadFile as error:
            return error

    size = segmenter.hardware.batch_size
    decoded = prefetch(decode, paths, ahead=2 * size)
    while batch := list(islice(decoded, size)):
        pictures = [item[1] for item in batch if not isinstance(item, BadFile)]
        logits = iter(segmenter.logits(pictures).split(1) if pictures else ())
        for item in batch:
            yield item if isinstance(item, BadFile) else (item[0], next(logits))
