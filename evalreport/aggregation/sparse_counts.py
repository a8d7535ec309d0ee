"""A sparse table of counts, whose size does not grow with the square of the class count."""

from dataclasses import dataclass

import numpy as np

from evalreport.utils.arrays import find_run_starts, sum_by_group
from evalreport.utils.parallel import split_for_cache
from evalreport.utils.types import Array, FloatArray, IntArray


@dataclass(frozen=True)
class SparseCounts:
    """The row count, Σw and Σw² of each occupied cell of a table with integer keys."""

    keys: IntArray
    """The keys of the occupied cells, ascending."""
    row_count: FloatArray
    weight_sum: FloatArray
    squared_weight_sum: FloatArray
    """The sum of squared weights, from which effective sizes follow."""

    @staticmethod
    def make_empty() -> "SparseCounts":
        """Return a table with no occupied cell."""
        return SparseCounts(np.zeros(0, np.int64), np.zeros(0), np.zeros(0), np.zeros(0))

    @staticmethod
    def from_keys(
        keys: Array, weights: Array | None, repeats: Array | None = None
    ) -> "SparseCounts":
        """Sum rows by key. Entry i stands for `repeats[i]` rows of weight `weights[i]`.

        Either defaults to 1 if it is None.
        """
        if weights is None:
            occupied, (rows,) = sum_by_key(keys, [repeats])
            return SparseCounts(occupied, rows, rows, rows)
        weight = weights if repeats is None else weights * repeats
        occupied, sums = sum_by_key(keys, [repeats, weight, weight * weights])
        return SparseCounts(occupied, *sums)

    def merge(self, other: "SparseCounts") -> "SparseCounts":
        """Return the cell-wise sums of both tables."""
        keys, *arrays = map(
            np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)
        )
        occupied, sums = sum_by_key(keys, list(arrays))
        return SparseCounts(occupied, *sums)


def sum_by_key(keys: Array, value_arrays: list[Array | None]) -> tuple[IntArray, list[FloatArray]]:
    """Return the distinct non-negative `keys`, ascending, and each array's sums by key.

    An element of `value_arrays` that is None counts the occurrences of each key.
    """
    key_range = int(keys.max(initial=0)) + 1
    if key_range <= 4 * len(keys) + 1024:
        is_present = np.zeros(key_range, dtype=bool)
        for chunk in split_for_cache(len(keys)):
            is_present[keys[chunk].astype(np.intp, copy=False)] = True
        occupied = np.flatnonzero(is_present)
        return occupied, [
            _sum_nonzero_by_key(keys, values, key_range).take(occupied) for values in value_arrays
        ]
    if all(values is None for values in value_arrays):
        sorted_keys = np.sort(keys)
        starts = find_run_starts(sorted_keys)
        return sorted_keys[starts].astype(np.int64), [
            np.diff(starts, append=len(keys)).astype(np.float64)
        ]
    occupied, groups = np.unique(keys, return_inverse=True)
    return occupied.astype(np.int64), [
        sum_by_group(groups, values, len(occupied)) for values in value_arrays
    ]


def _sum_nonzero_by_key(keys: Array, values: Array | None, key_range: int) -> FloatArray:
    """Sum `values` by key, skipping the zeros of uint8 indicators, which are mostly 0."""
    if values is not None and values.dtype == np.uint8:
        nonzero = np.flatnonzero(values > 0)
        keys, values = keys.take(nonzero), values.take(nonzero)
    return sum_by_group(keys, values, key_range)
