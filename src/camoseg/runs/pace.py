"""How long a trained model takes to predict, so that `train` can offer `compress`."""

import time
from collections.abc import Sequence

from camoseg.imaging.images import read_image
from camoseg.imaging.tiles import tiles
from camoseg.inference.segmenter import Segmenter
from camoseg.labels.sample import Sample
from camoseg.storage.paths import folder_bytes

_SMALL_BYTES = 50_000_000  # `compress` cannot make a model much lighter than this


def seconds_per_image(segmenter: Segmenter, samples: Sequence[Sample]) -> float:
    """For the median size, judged by one tile. Zero for a model that is small already."""
    if folder_bytes(segmenter.folder) < _SMALL_BYTES:
        return 0
    image = sorted((sample.image for sample in samples), key=lambda i: i.size_hw)[len(samples) // 2]
    parts = tiles(image.size_hw, segmenter.tile)
    picture = read_image(image.path, scaling=segmenter.scaling).crop(parts[0])
    segmenter.predict(picture)  # the first pass also prepares the weights
    start = time.perf_counter()
    segmenter.predict(picture)
    return (time.perf_counter() - start) * len(parts)
