"""Sets of pixels as run lengths, so that an edit takes no longer in a photo of 40 megapixels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from camoseg.imaging.tiles import Crop
from camoseg.imaging.views import resize_map
from camoseg.labels.shapes import Runs


@dataclass(frozen=True, eq=False)
class Area:
    """Some of an image's pixels, which are numbered row by row.

    `edges` holds the number of each run's first pixel, and of the pixel after its last, in order.
    """

    size_hw: tuple[int, int]
    edges: NDArray[np.int64]

    @classmethod
    def empty(cls, size_hw: tuple[int, int]) -> "Area":
        return cls(size_hw, np.zeros(0, np.int64))

    @classmethod
    def of_mask(
        cls,
        mask: NDArray[np.bool_],
        size_hw: tuple[int, int] | None = None,
        left: int = 0,
        top: int = 0,
    ) -> "Area":
        """From the mask of a whole image, or of a part of an image of `size_hw`."""
        size_hw = size_hw or (mask.shape[0], mask.shape[1])
        rows, columns = np.nonzero(np.diff(mask, prepend=False, append=False))
        return cls(size_hw, _without_pairs((rows + top) * size_hw[1] + columns + left))

    @classmethod
    def of_logits(cls, logits: NDArray[np.float32], crop: Crop, size_hw: tuple[int, int]) -> "Area":
        """Where a map that spans `crop` is positive, once it is enlarged bilinearly.

        Only the rows are enlarged. Along each row, the points where the map crosses 0 are solved.
        """
        left, top, right, bottom = crop
        lines = np.pad(resize_map(logits, (bottom - top, logits.shape[1])), [(0, 0), (1, 1)])
        rows, cells = np.nonzero(np.diff(lines > 0))
        before, after = lines[rows, cells], lines[rows, cells + 1]
        crossings = (cells - 0.5 + before / (before - after)) * (right - left) / logits.shape[1]
        columns = np.rint(crossings).clip(0, right - left).astype(np.int64)
        return cls(size_hw, _without_pairs((rows + top) * size_hw[1] + columns + left))

    @classmethod
    def of_counts(cls, counts: list[int], size_hw: tuple[int, int]) -> "Area":
        """From the lengths of the runs outside and inside in turn, which cover the image."""
        are_lengths = all(isinstance(count, int) and count >= 0 for count in counts)
        if not are_lengths or sum(counts) != size_hw[0] * size_hw[1]:
            raise ValueError(f"the run lengths do not add up to {size_hw[1]}x{size_hw[0]} pixels")
        return cls(size_hw, _without_pairs(np.cumsum(counts)[: len(counts) // 2 * 2]))

    def counts(self) -> list[int]:
        return list(np.diff(self.edges, prepend=0, append=np.prod(self.size_hw)).tolist())

    def runs(self, label: str) -> Runs:
        return Runs(label, np.array(self.counts()), self.size_hw, "C")

    def mask(self) -> NDArray[np.bool_]:
        """(H, W), at the image's full size."""
        return self.runs("").pixels()

    def __len__(self) -> int:
        """The number of pixels."""
        return int(np.sum(self.edges[1::2] - self.edges[::2]))

    def __or__(self, other: "Area") -> "Area":
        return self._combined(other, np.logical_or)

    def __and__(self, other: "Area") -> "Area":
        return self._combined(other, np.logical_and)

    def __sub__(self, other: "Area") -> "Area":
        return self._combined(other, np.greater)

    def iou(self, other: "Area") -> float:
        """Intersection over union. Two empty areas give 1."""
        return len(self & other) / either if (either := len(self | other)) else 1.0

    def box(self) -> Crop | None:
        """The tight box round the pixels, or None if there are none."""
        if not len(self.edges):
            return None
        tops, lefts = np.divmod(self.edges[::2], self.size_hw[1])
        bottoms, rights = np.divmod(self.edges[1::2] - 1, self.size_hw[1])
        wraps = (tops != bottoms).any()
        left, right = (0, self.size_hw[1]) if wraps else (lefts.min(), rights.max() + 1)
        return int(left), int(tops[0]), int(right), int(bottoms[-1]) + 1

    def sampled(self, grid_hw: tuple[int, int], crop: Crop | None = None) -> NDArray[np.bool_]:
        """Whether the centre of each cell is inside, for a grid that spans `crop` or the image."""
        left, top, right, bottom = crop or (0, 0, *self.size_hw[::-1])
        rows, columns = (
            start + (2 * np.arange(cells) + 1) * (stop - start) // (2 * cells)
            for start, stop, cells in ((top, bottom, grid_hw[0]), (left, right, grid_hw[1]))
        )
        return self._holds(rows[:, None] * self.size_hw[1] + columns)

    def _holds(self, pixels: NDArray[np.int64]) -> NDArray[np.bool_]:
        return np.asarray(np.searchsorted(self.edges, pixels, "right") % 2 == 1)

    def _combined(self, other: "Area", rule: np.ufunc) -> "Area":
        edges = np.union1d(self.edges, other.edges)
        is_inside = rule(self._holds(edges), other._holds(edges))
        return Area(self.size_hw, edges[np.diff(is_inside, prepend=False)])


def _without_pairs(edges: NDArray[np.int64]) -> NDArray[np.int64]:
    """Two edges at one place bound a run or a gap of no length, so they cancel."""
    places, counts = np.unique(edges, return_counts=True)
    return np.asarray(places[counts % 2 == 1], np.int64)
