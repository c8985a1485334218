"""For objects that are small in their images: the size of a tile, and which to learn from."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from camoseg.dataset.holdout import varied
from camoseg.imaging.geometry import regions
from camoseg.imaging.tiles import Crop, tiles, window
from camoseg.labelling.click_sizes import clicked_length
from camoseg.labels.masks import OBJECT
from camoseg.labels.sample import Sample
from camoseg.progress import track
from camoseg.recipes.auto.settings import AutoSettings
from camoseg.teacher.teacher import Teacher

_SMALLEST_SHARE = 1 / 24  # of its image's side: a smaller object covers little more than a patch
OBJECTS_ACROSS = 15  # objects that fit across a tile, which gives each about two patches
_MEASURED = 50
_MEASURED_CLICKS = 12  # each costs the teacher an encoding
_FEWEST_BLANK = 4  # tiles of each image, to show what is not an object


def tile_side(
    samples: Sequence[Sample], settings: AutoSettings, teacher: Teacher | None = None
) -> int | None:
    """In the images' pixels, or None to take images whole. Each image's largest object counts.

    If the labels are all clicks, the teacher is asked how large their objects are.
    """
    if settings.tiles.side is not None:
        return settings.tiles.side or None
    sized = [sample for sample in samples if sample.boxes or sample.kind in ("mask", "model")]
    lengths = {s: length for s in varied(sized, _MEASURED, 0) if (length := _largest(s))}
    if teacher and not lengths:
        lengths = _clicked_lengths(samples, teacher, settings.student.size)
    shares = [length / np.sqrt(np.prod(s.image.size_hw)) for s, length in lengths.items()]
    if not shares or np.median(shares) >= _SMALLEST_SHARE:
        return None
    side = round(float(np.median(list(lengths.values()))) * OBJECTS_ACROSS)
    return max(side, settings.student.size // 2)  # enlarging further shows nothing more


def training_tiles(
    samples: Sequence[Sample], side: int | None, settings: AutoSettings
) -> dict[Sample, list[Crop | None]]:
    """Each image's `chosen_tiles`, within `tiles.most` in all."""
    if side is None:
        return {sample: [None] for sample in samples}
    most = max(settings.tiles.most // len(samples), 2)
    return {
        sample: chosen_tiles(sample.marked(), side, most, np.random.default_rng((settings.seed, n)))
        for n, sample in enumerate(samples)
    }


def chosen_tiles(
    marked: NDArray[np.bool_], side: int, most: int, random: np.random.Generator
) -> list[Crop | None]:
    """At most `most` of an image's tiles: those with an object, and half as many without."""
    every = tiles((marked.shape[0], marked.shape[1]), side)
    order = random.permutation(len(every))
    full = [index for index in order if marked[window(every[index])].any()]
    blank = [index for index in order if not marked[window(every[index])].any()]
    blank = blank[: min(max(len(full) // 2, _FEWEST_BLANK), max(most // 3, 1))]
    return [every[index] for index in sorted(blank + full[: most - len(blank)])]


def _clicked_lengths(samples: Sequence[Sample], teacher: Teacher, size: int) -> dict[Sample, float]:
    large = [s for s in samples if s.clicks and max(s.image.size_hw) > size]
    if 2 * len(large) <= sum(bool(sample.clicks) for sample in samples):
        return {}  # most images are no larger than the student's view
    asked, lengths = varied(large, _MEASURED_CLICKS, 0), {}
    for sample in track(asked, "Measuring clicked objects", len(asked)):
        clicks = sample.clicks[: _MEASURED_CLICKS // len(asked)]
        found = [clicked_length(sample.image, click.points_xy, teacher) for click in clicks]
        lengths[sample] = float(np.median(found))
    return {sample: length for sample, length in lengths.items() if length}


def _largest(sample: Sample) -> float:
    lengths = [float(np.ptp(box.points_xy, axis=0).max()) for box in sample.boxes]
    spans = regions(sample.mask() == OBJECT)[1] if sample.drawing else []
    return max([*lengths, *(span.stop - span.start for both in spans for span in both)], default=0)
