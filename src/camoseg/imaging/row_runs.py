"""A map of object numbers as runs along its rows.

An object of millions of pixels has only thousands of runs, so measuring runs keeps a large photo
almost as quick as a small one.
"""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T", bound=np.generic)

Indices = NDArray[np.intp]

_LONG_RUN = 100  # pixels; longer runs are quicker to fill one by one


@dataclass(frozen=True)
class RowRuns:
    """The runs cover every pixel, background included, in reading order."""

    size_hw: tuple[int, int]
    starts: Indices  # in the flattened map
    lengths: Indices
    numbers: NDArray[np.int32]

    @classmethod
    def of(cls, numbers: NDArray[Any]) -> "RowRuns":
        is_start = np.ones(numbers.shape, bool)
        np.not_equal(numbers[:, 1:], numbers[:, :-1], out=is_start[:, 1:])
        starts = np.flatnonzero(is_start)
        size_hw = numbers.shape[0], numbers.shape[1]
        return cls(size_hw, starts, np.diff(starts, append=numbers.size), numbers.ravel()[starts])

    def areas(self) -> Indices:
        """Of each object in turn, as are the results of `sums` and `boxes_xyxy`."""
        return np.bincount(self.numbers, self.lengths)[1:].astype(np.intp)

    def sums(self, values: NDArray[np.float32]) -> NDArray[Any]:
        """Of a map of the same size."""
        return np.bincount(self.numbers, np.add.reduceat(values.ravel(), self.starts))[1:]

    def boxes_xyxy(self) -> NDArray[np.int64]:
        rows, columns = np.divmod(self.starts, self.size_hw[1])
        corners = np.tile([*self.size_hw[::-1], 0, 0], (self.numbers.max() + 1, 1))
        np.minimum.at(corners[:, :2], self.numbers, np.c_[columns, rows])
        np.maximum.at(corners[:, 2:], self.numbers, np.c_[columns + self.lengths, rows + 1])
        return corners[1:].astype(np.int64)

    def painted(self, by_number: NDArray[T]) -> NDArray[T]:
        """A map with `by_number[n]` on the nth object. `by_number[0]` must be zero."""
        values = by_number[self.numbers]
        if len(values) * _LONG_RUN > self.lengths.sum():
            return np.repeat(values, self.lengths).reshape(self.size_hw)
        flat = np.zeros(self.lengths.sum(), values.dtype)
        for start, length, value in np.c_[self.starts, self.lengths, values][values != 0].tolist():
            flat[start : start + length] = value
        return flat.reshape(self.size_hw)

    def regions(self) -> tuple[NDArray[np.int32], int]:
        """A map of a mask's 8-connected regions, numbered in reading order, and their count."""
        from scipy import sparse  # slow to import, and reading labels does not need it

        used, width = np.flatnonzero(self.numbers), self.size_hw[1]
        starts = self.starts[used] + self.starts[used] // width  # a spare column parts the rows
        stops = starts + self.lengths[used]
        firsts = np.searchsorted(stops, starts + width + 1)  # of the runs that touch from below
        counts = np.searchsorted(starts, stops + width + 1, "right") - firsts
        upper, lower = _ranges(firsts, counts)
        links = sparse.coo_array((np.ones(len(upper)), (upper, lower)), (len(used),) * 2)
        count, groups = sparse.csgraph.connected_components(links, directed=False)
        numbers = np.zeros(len(self.starts), np.int32)
        numbers[used] = groups + 1
        return replace(self, numbers=numbers).painted(np.arange(count + 1, dtype=np.int32)), count

    def on_grid(
        self, row_cells: Indices, column_cells: Indices
    ) -> tuple[NDArray[np.int32], Indices, Indices, Indices]:
        """Cut the objects' runs at the lines of a grid, given the cell of each row and column.

        Returns each piece's object number, the row and the column of its cell, and its length.
        """
        cells, edges = np.unique(column_cells, return_index=True)
        edges, used = np.append(edges, self.size_hw[1]), np.flatnonzero(self.numbers)
        rows, lefts = np.divmod(self.starts[used], self.size_hw[1])
        rights = lefts + self.lengths[used]
        firsts = np.searchsorted(edges, lefts, "right") - 1
        counts = np.searchsorted(edges, rights) - firsts
        run, cell = _ranges(firsts, counts)
        lengths = np.minimum(edges[cell + 1], rights[run]) - np.maximum(edges[cell], lefts[run])
        return self.numbers[used][run], row_cells[rows][run], cells[cell], lengths


def _ranges(firsts: Indices, counts: Indices) -> tuple[Indices, Indices]:
    """For every member of several ranges of integers: the index of its range, and its value."""
    index = np.repeat(np.arange(len(counts)), counts)
    return index, np.arange(len(index)) + (firsts + counts - np.cumsum(counts))[index]
