"""From a student's maps to separate objects, each with a class."""

import math

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy import ndimage, sparse
from torch import Tensor

from camoseg.imaging.geometry import numbered_regions
from camoseg.imaging.row_runs import RowRuns
from camoseg.imaging.views import resize_ids
from camoseg.labels.objects import Objects
from camoseg.networks.heads import Heads
from camoseg.networks.layers import resize
from camoseg.settings import Settings, Share

Numbers = NDArray[np.int32]

_SURE_CLASS = 0.8  # a part of a region becomes an object of its own class only over this chance
_GAP_GRID = 384  # gaps are measured on a grid of at most about this many cells a side


class ObjectRules(Settings):
    """What a model's maps mean, and how they become objects. The defaults give connected regions.

    The maps are logits, in this order: of any object; of a pixel's depth inside its object, if
    `has_cores`; and of each class, if there are several.
    """

    class_names: tuple[str, ...] = Field(default=("object",), min_length=1, max_length=255)
    has_cores: bool = False
    core_level: Share | None = None  # a region splits between its parts that are deeper than this
    splits_classes: bool = False  # a region splits where its class changes
    gap: Share = 0  # regions join across a gap of this share of the image's or tile's side
    rival_share: Share = 0  # see `Heads`

    @property
    def heads(self) -> Heads:
        return Heads(len(self.class_names), self.has_cores, self.rival_share)


def separate(
    mask: NDArray[np.bool_], logits: Tensor, rules: ObjectRules, tile: int | None = None
) -> Objects:
    """Divide all of `mask` into objects. The (1, C, h, w) maps span the mask, at any size."""
    numbers, count = numbered_regions(mask)
    if not count:
        return Objects(numbers, ())
    class_probs = logits[0, 1 + rules.has_cores :].softmax(dim=0).numpy()
    is_whole = np.ones(count, bool)
    if rules.core_level is not None or rules.splits_classes:
        numbers, is_whole = _split(numbers, logits, class_probs, rules)
    if rules.gap and is_whole.sum() > 1:
        kinds = _classes(numbers, class_probs) if rules.splits_classes else np.zeros(len(is_whole))
        side = math.sqrt(math.prod(min(length, tile or length) for length in mask.shape))
        numbers = _join(numbers, np.where(is_whole, kinds, np.nan), rules.gap * side)
    return Objects(numbers, tuple(rules.class_names[k] for k in _classes(numbers, class_probs)))


def _split(
    numbers: Numbers, logits: Tensor, class_probs: NDArray[np.float32], rules: ObjectRules
) -> tuple[Numbers, NDArray[np.bool_]]:
    """Divide each region that has several seeds. Also says which objects are whole regions."""
    from skimage import measure, segmentation  # slow to import, and most models do not need it

    def enlarged(values: Tensor) -> NDArray[np.float32]:
        return resize(values[None, None], numbers.shape)[0, 0].numpy()

    seeds, size_hw = (numbers > 0).astype(np.int32), (numbers.shape[0], numbers.shape[1])
    if rules.splits_classes:
        height = enlarged(logits.new_tensor(class_probs.max(axis=0)))
        seeds *= resize_ids(class_probs.argmax(axis=0).astype(np.int32) + 1, size_hw)
        seeds *= height > _SURE_CLASS
    if rules.core_level is not None:
        height = enlarged(logits[0, 1].sigmoid())
        seeds *= height > rules.core_level
    markers, count = measure.label(seeds, return_num=True)
    region_of = np.zeros(count + 1, np.int32)
    region_of[markers[seeds > 0]] = numbers[seeds > 0]
    is_divided = np.bincount(region_of[1:], minlength=numbers.max() + 1) > 1
    if not is_divided.any():
        return numbers, ~is_divided[1:]
    parts = segmentation.watershed(-height, markers, connectivity=2, mask=is_divided[numbers])
    # The whole regions keep their order, and the parts follow them.
    is_kept = np.concatenate([~is_divided, is_divided[region_of[1:]]])
    renumbered = (np.cumsum(is_kept) - 1).astype(np.int32)
    numbers = renumbered[np.where(parts > 0, parts + len(is_divided) - 1, numbers)]
    return numbers, np.arange(renumbered[-1]) < np.count_nonzero(~is_divided[1:])


def _join(numbers: Numbers, kinds: NDArray[np.float64], gap: float) -> Numbers:
    """Join neighbours of one kind that lie within `gap` pixels. A kind of NaN joins nothing."""
    step = max(min(math.ceil(max(numbers.shape) / _GAP_GRID), int(gap / 4)), 1)
    runs = RowRuns.of(numbers)
    owners, rows, columns, _ = runs.on_grid(*(np.arange(side) // step for side in numbers.shape))
    grid = np.zeros([math.ceil(side / step) for side in numbers.shape], np.int32)
    grid[rows, columns] = owners
    distance, nearest = ndimage.distance_transform_edt(grid == 0, step, return_indices=True)
    closest = grid[tuple(nearest)]

    pairs = [np.stack([owners, grid[rows, columns]])]  # those that share a cell
    for before, after in ((np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:])):
        is_near = distance[before] + distance[after] + step <= gap
        pairs.append(np.stack([closest[before][is_near], closest[after][is_near]]))
    first, second = np.hstack([pair[:, pair[0] != pair[1]] for pair in pairs]) - 1
    is_alike = kinds[first] == kinds[second]
    links = sparse.coo_array(
        (np.ones(is_alike.sum()), (first[is_alike], second[is_alike])), (len(kinds),) * 2
    )
    groups = sparse.csgraph.connected_components(links, directed=False)[1]
    return runs.painted(np.insert(groups + 1, 0, 0).astype(np.int32))


def _classes(numbers: Numbers, class_probs: NDArray[np.float32]) -> NDArray[np.intp]:
    """Each object's most likely class on average. Without class maps, all are class 0."""
    if not len(class_probs):
        return np.zeros(numbers.max(), np.intp)
    sides = zip(numbers.shape, class_probs.shape[1:], strict=True)
    cells = ((2 * np.arange(length) + 1) * count // (2 * length) for length, count in sides)
    owners, rows, columns, lengths = RowRuns.of(numbers).on_grid(*cells)
    cover = sparse.coo_array(
        (lengths.astype(np.float32), (owners - 1, rows * class_probs.shape[2] + columns)),
        (owners.max(), class_probs[0].size),
    )
    return np.asarray((cover.tocsr() @ class_probs.reshape(len(class_probs), -1).T).argmax(axis=1))
