"""A map of object numbers as runs along its rows.

An object of millions of pixels has only thousands of runs, so measuring runs keeps a large photo
almost as quick as a small one.
"""

from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T", bound=np.generic)

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class RowRuns:
    """The runs cover every pixel, background included, in reading order."""

    size_hw: tuple[int, int]
    starts: Indices  # in the flattened map
    lengths: Indices
    numbers: NDArray[np.int32]

    @classmethod
    def of(cls, numbers: NDArray[np.int32]) -> "RowRuns":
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
        """A map with `by_number[n]` on the nth object, and `by_number[0]` on the background."""
        return np.repeat(by_number[self.numbers], self.lengths).reshape(self.size_hw)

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
        run = np.repeat(np.arange(len(used)), counts)
        cell = np.arange(len(run)) + (firsts + counts - np.cumsum(counts))[run]
        lengths = np.minimum(edges[cell + 1], rights[run]) - np.maximum(edges[cell], lefts[run])
        return self.numbers[used][run], row_cells[rows][run], cells[cell], lengths
