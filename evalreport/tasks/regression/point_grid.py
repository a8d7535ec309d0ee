"""A mergeable two-dimensional histogram that needs no limits in advance."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evalreport.aggregation.sparse_counts import SparseCounts, sum_by_key
from evalreport.utils.types import Array, FloatArray

_MAX_OCCUPIED_BINS = 512
_MIN_EXPONENT = -200
_MAX_EXPONENT = 200


class GridAxis(NamedTuple):
    """The occupied bins of width 2 ** `exponent`. An outlier costs one bin, at any distance."""

    exponent: int
    lower_edges: FloatArray

    @staticmethod
    def from_values(values: FloatArray, min_exponent: int = _MIN_EXPONENT) -> "GridAxis":
        """Return the finest axis on which `values` occupy at most `_MAX_OCCUPIED_BINS` bins."""
        distinct = np.unique(values)
        low, high = min_exponent, _MAX_EXPONENT
        while low < high:  # Bisection, since wider bins are never more in number.
            middle = (low + high) // 2
            if np.count_nonzero(np.diff(_round_down(distinct, middle))) < _MAX_OCCUPIED_BINS:
                high = middle
            else:
                low = middle + 1
        return GridAxis(low, np.unique(_round_down(distinct, low)))

    def merge(self, other: "GridAxis") -> "GridAxis":
        """Return the axis of the values of both."""
        edges = np.append(self.lower_edges, other.lower_edges)
        return GridAxis.from_values(edges, max(self.exponent, other.exponent))

    def find_bins(self, values: FloatArray) -> Array:
        """Return the index of each value's bin, which must be occupied."""
        return np.searchsorted(self.lower_edges, values, side="right") - 1

    def compute_centers(self) -> FloatArray:
        """Return the center of each occupied bin."""
        return self.lower_edges + 2.0 ** (self.exponent - 1)


def _round_down(values: FloatArray, exponent: int) -> FloatArray:
    """Round `values` down to multiples of 2 ** `exponent`."""
    rounded: FloatArray = np.floor(values * 2.0**-exponent) * 2.0**exponent
    return rounded


@dataclass(frozen=True)
class PointGrid:
    """The counts and weights of points (x, y) in the occupied cells of a grid."""

    x_axis: GridAxis
    y_axis: GridAxis
    cells: SparseCounts
    """Keyed by x bin index × `_MAX_OCCUPIED_BINS` + y bin index."""
    y_sums: FloatArray
    """Σwy of each cell, which keeps means of y free of rounding to the bins."""

    @staticmethod
    def from_points(x: FloatArray, y: FloatArray, weights: FloatArray | None) -> "PointGrid":
        """Bin the points, which have equal weights if `weights` is None."""
        x_axis, y_axis = GridAxis.from_values(x), GridAxis.from_values(y)
        keys = x_axis.find_bins(x) * _MAX_OCCUPIED_BINS + y_axis.find_bins(y)
        _, (y_sums,) = sum_by_key(keys, [y if weights is None else y * weights])
        return PointGrid(x_axis, y_axis, SparseCounts.from_keys(keys, weights), y_sums)

    def merge(self, other: "PointGrid") -> "PointGrid":
        """Return the grid of the points of both."""
        x_axis, y_axis = self.x_axis.merge(other.x_axis), self.y_axis.merge(other.y_axis)
        parts = []
        for grid in self, other:
            x_bins, y_bins = np.divmod(grid.cells.keys, _MAX_OCCUPIED_BINS)
            keys = x_axis.find_bins(grid.x_axis.lower_edges)[x_bins] * _MAX_OCCUPIED_BINS
            keys += y_axis.find_bins(grid.y_axis.lower_edges)[y_bins]
            cells = grid.cells
            parts.append(
                (keys, cells.row_count, cells.weight_sum, cells.squared_weight_sum, grid.y_sums)
            )
        all_keys, *columns = map(np.concatenate, zip(*parts, strict=True))
        occupied, (*cell_sums, y_sums) = sum_by_key(all_keys, list(columns))
        return PointGrid(x_axis, y_axis, SparseCounts(occupied, *cell_sums), y_sums)

    def compute_x_centers(self) -> FloatArray:
        """Return the x coordinate of each occupied cell's center."""
        return self.x_axis.compute_centers()[self.cells.keys // _MAX_OCCUPIED_BINS]
