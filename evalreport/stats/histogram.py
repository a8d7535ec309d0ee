"""A fixed-size, mergeable histogram whose bins do not depend on the order of the values.

A value's bin is the leading bits of an integer that sorts as the float does. Only occupied bins
are stored, and trailing bits are dropped until few enough remain.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evalreport.utils.parallel import split_range
from evalreport.utils.types import Array, FloatArray

# Tuned: the working arrays take many times the memory of the values, so input is chunked.
_CHUNK_SIZE = 2**19


@dataclass(frozen=True)
class Histogram:
    """The value range and the sums of each occupied bin."""

    low: FloatArray
    """The minimum value in each bin, ascending."""
    high: FloatArray
    sums: FloatArray
    """One row for each quantity that is summed, and one column for each bin."""
    dropped_bits: int


@dataclass(frozen=True)
class HistogramBuilder:
    """Builds and merges histograms that have at most `max_bins` bins."""

    max_bins: int
    saturating: bool = False
    """For probabilities: values near 1 get as fine a resolution as values near 0."""

    def build(self, sorted_values: Array, summands: Array | None = None) -> Histogram:
        """Bin `sorted_values`, and sum `summands` of shape (n_sums, n_values) in each bin.

        Without `summands`, the only sum is the number of values.
        """
        if len(sorted_values) > _CHUNK_SIZE:
            chunks = split_range(len(sorted_values), _CHUNK_SIZE)
            histograms = [
                self.build(sorted_values[chunk], None if summands is None else summands[:, chunk])
                for chunk in chunks
            ]
            return self.merge(histograms)
        values = sorted_values.astype(np.float64, copy=False)
        return self._coarsen(values, values, summands, 0)

    def merge(self, parts: Sequence[Histogram]) -> Histogram:
        """Return the histogram of the values of all `parts`."""
        low = np.concatenate([part.low for part in parts])
        order = np.argsort(low, kind="stable")
        return self._coarsen(
            low[order],
            np.concatenate([part.high for part in parts])[order],
            np.concatenate([part.sums for part in parts], axis=1).take(order, axis=1),
            max(part.dropped_bits for part in parts),
        )

    def _coarsen(
        self, low: FloatArray, high: FloatArray, sums: Array | None, dropped_bits: int
    ) -> Histogram:
        """Merge sorted bins by dropping at least `dropped_bits` key bits, to fit `max_bins`."""
        if not len(low):
            return Histogram(low, high, np.zeros((1, 0)) if sums is None else sums, dropped_bits)
        keys = self._compute_sort_keys(low)
        differing_bits = (keys[1:] ^ keys[:-1]).view(np.uint64)
        if len(differing_bits) >= self.max_bins:
            # Dropping all bits of this difference leaves fewer than `max_bins` bin boundaries.
            largest_merged = int(np.partition(differing_bits, -self.max_bins)[-self.max_bins])
            dropped_bits = max(dropped_bits, largest_merged.bit_length())
        is_first = np.append(True, differing_bits >= np.uint64(1 << dropped_bits))
        starts = np.flatnonzero(is_first)
        ends = np.append(starts[1:], len(low))
        if sums is None:
            sums = np.subtract(ends, starts, dtype=np.float64)[None]
        else:  # `reduceat` is slow on many short runs.
            bins = is_first.astype(np.intp).cumsum()
            sums = np.array([np.bincount(bins, row)[1:] for row in sums])
        running_max = low if high is low else np.maximum.accumulate(high)
        return Histogram(low.take(starts), running_max.take(ends - 1), sums, dropped_bits)

    def _compute_sort_keys(self, sorted_values: FloatArray) -> Array:
        """Return an int64 key for each of `sorted_values` that sorts as the value does.

        If `saturating`, a magnitude above 0.5 is keyed by its distance from 1.
        """
        magnitudes = sorted_values if sorted_values[0] > 0 else np.abs(sorted_values)
        keys = magnitudes.view(np.int64) >> 1
        if self.saturating:
            below, above = (
                sorted_values.searchsorted(-0.5),
                sorted_values.searchsorted(0.5, "right"),
            )
            for outer_range in (slice(below), slice(above, None)):
                if not len(complements := 1 - magnitudes[outer_range]):
                    continue
                distance = np.abs(complements).view(np.int64) >> 1
                np.negative(distance, out=distance, where=complements < 0)
                np.subtract(np.float64(0.5).view(np.int64), distance, out=keys[outer_range])
        keys[: sorted_values.searchsorted(0)] *= -1
        return keys
