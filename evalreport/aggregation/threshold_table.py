"""The threshold table behind every ranking metric, curve and variance."""

import bisect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from evalreport.stats.histogram import Histogram
from evalreport.utils.arrays import compute_effective_sample_size, compute_reverse_cumsum
from evalreport.utils.parallel import split_for_cache
from evalreport.utils.types import Array, FloatArray

_SEARCH_BLOCK_SIZE = 256


@dataclass(frozen=True)
class CumulativeCounts:
    """The weight of the positives, or of the negatives, that reaches each threshold."""

    at_least: Array
    """The weight with score >= threshold."""
    above: Array
    """The weight with score > threshold. It is the same object as `at_least` if none ties."""
    total: float

    @staticmethod
    def from_weights(weights: Array) -> "CumulativeCounts":
        """Accumulate the weight at each threshold, where no score lies between thresholds."""
        return CumulativeCounts.from_tail_sums(compute_reverse_cumsum(weights))

    @staticmethod
    def from_tail_sums(tail_sums: Array) -> "CumulativeCounts":
        """Wrap the weight from each threshold upwards, which is followed by a final 0."""
        return CumulativeCounts(tail_sums[:-1], tail_sums[1:], float(tail_sums[0]))

    @property
    def tied(self) -> Array:
        """The weight with score == threshold."""
        tied: Array = self.at_least - self.above
        return tied

    @property
    def has_ties(self) -> bool:
        """Whether any score may equal a threshold."""
        return self.above is not self.at_least

    def __getitem__(self, indices: Array | slice) -> "CumulativeCounts":
        """Select thresholds. The result is float64, also where a long table stores integers."""
        at_least = self.at_least[indices].astype(np.float64, copy=False)
        above = self.above[indices].astype(np.float64, copy=False) if self.has_ties else at_least
        return CumulativeCounts(at_least, above, self.total)

    def find_last_reaching(self, weights: Array) -> Array:
        """Return the highest index where `at_least` reaches each of `weights`, or -1."""
        # A binary search, since `searchsorted` would copy the counts to reverse and widen them.
        size, indices = len(self.at_least), np.full(len(weights), -1)
        for bit in reversed(range(size.bit_length())):
            candidates = np.minimum(indices + (1 << bit), size - 1)
            indices = np.where(self.at_least.take(candidates) >= weights, candidates, indices)
        return indices


class PredictedPositives(NamedTuple):
    """The sums of weights, and of squared weights, predicted positive at some thresholds."""

    tp: Any
    fp: Any
    tp_squares: Any
    fp_squares: Any


@dataclass(frozen=True)
class ThresholdTable:
    """Cumulative counts at ascending thresholds, which include every positive's score."""

    low: Array
    """The thresholds or, for binned scores, each bin's lowest score."""
    high: Array
    """Each bin's highest score. It is the same object as `low` if the scores are exact."""
    positives: CumulativeCounts
    negatives: CumulativeCounts
    squares: tuple[CumulativeCounts, CumulativeCounts] | None = None
    """The positives' and the negatives' squared weights, if the rows are weighted."""

    @staticmethod
    def from_bins(bins: Histogram) -> "ThresholdTable":
        """Build a stream's table. `bins.sums` has positives, negatives, then any squares."""
        positives, negatives, *squares = map(CumulativeCounts.from_weights, bins.sums)
        return ThresholdTable(
            bins.low, bins.high, positives, negatives, (squares[0], squares[1]) if squares else None
        )

    @property
    def is_binned(self) -> bool:
        """Whether each threshold stands for a range of scores rather than one score."""
        return self.high is not self.low

    @property
    def has_both_classes(self) -> bool:
        """Whether both the positives and the negatives have any weight."""
        return bool(self.positives.total and self.negatives.total)

    @property
    def squared_counts(self) -> tuple[CumulativeCounts, CumulativeCounts]:
        """The positives' and the negatives' squared weights, also for unweighted rows."""
        return self.squares or (self.positives, self.negatives)

    def __getitem__(self, indices: Array | slice) -> "ThresholdTable":
        """Return the table at the threshold `indices`, with float64 counts and the same totals."""
        squares = self.squares and (self.squares[0][indices], self.squares[1][indices])
        positives, negatives = self.positives[indices], self.negatives[indices]
        return ThresholdTable(self.low[indices], self.high[indices], positives, negatives, squares)

    def iterate_chunks(self) -> Iterator[tuple[slice, "ThresholdTable"]]:
        """Yield index ranges with their float64 subtables, small enough for the CPU cache."""
        chunks = split_for_cache(len(self.low))
        is_float = self.positives.at_least.dtype == self.negatives.at_least.dtype == np.float64
        for chunk in chunks:
            yield chunk, self if len(chunks) == 1 and is_float else self[chunk]

    def get_predicted_positives(self, indices: Array) -> PredictedPositives:
        """Return the counts at `indices`. The index past the last predicts no positive."""
        in_range = 1.0 * (indices < len(self.low))
        columns = (self.positives, self.negatives, *self.squared_counts)
        return PredictedPositives(
            *(column.at_least.take(indices, mode="clip") * in_range for column in columns)
        )

    def find_last_predicting(self, weight: float) -> int:
        """Return the highest index that predicts at least `weight` as positive, or -1."""
        tp, fp = self.positives.at_least, self.negatives.at_least
        return bisect.bisect(range(len(tp)), -weight, key=lambda index: -tp[index] - fp[index]) - 1

    def maximize(
        self, objective: Callable[[PredictedPositives], FloatArray]
    ) -> tuple[Array, float]:
        """Return the ascending indices where `objective` is greatest, and its value there.

        Parameters
        ----------
        objective : callable
            It returns -inf for an infeasible threshold. It must not decrease with `tp`, must not
            increase with `fp`, and must be monotonic in each sum of squares.
        """
        indices = self._find_candidates(objective)
        values = objective(self.get_predicted_positives(indices))
        return indices[values == values.max()], float(values.max())

    def find_best_f1_index(self) -> int:
        """Return the highest index at which F1 is greatest. There must be a positive."""
        positives = self.positives.total
        indices, _ = self.maximize(lambda counts: counts.tp / (counts.tp + counts.fp + positives))
        return int(indices[-1])

    def _find_candidates(self, objective: Callable[[PredictedPositives], FloatArray]) -> Array:
        """Return the indices that may maximize `objective`, by branch and bound.

        No threshold in a block beats the block's highest `tp` together with its lowest `fp`.
        """
        size = len(self.low)
        boundaries = np.append(np.arange(0, size, _SEARCH_BLOCK_SIZE), size)
        counts = self.get_predicted_positives(boundaries)
        corners = [
            PredictedPositives(counts.tp[:-1], counts.fp[1:], tp_squares, fp_squares)
            for tp_squares in (counts.tp_squares[:-1], counts.tp_squares[1:])
            for fp_squares in (counts.fp_squares[:-1], counts.fp_squares[1:])
        ]
        upper_bounds = np.max([objective(corner) for corner in corners], axis=0)
        may_be_best = (upper_bounds >= objective(counts).max()) & (upper_bounds > -np.inf)
        indices = (boundaries[:-1][may_be_best, None] + np.arange(_SEARCH_BLOCK_SIZE)).ravel()
        return np.append(indices[indices < size], size)

    def find_mixed_bins(self) -> Array:
        """Return the indices of the bins that have a positive and more than one distinct score.

        The order of positives and negatives within such a bin is unknown.
        """
        return np.flatnonzero((self.high > self.low) & (self.positives.tied > 0))

    def compute_effective_sizes(self) -> tuple[float, float]:
        """Return the effective sample sizes of the positives and of the negatives."""
        positive_squares, negative_squares = self.squared_counts
        return (
            float(compute_effective_sample_size(self.positives.total, positive_squares.total)),
            float(compute_effective_sample_size(self.negatives.total, negative_squares.total)),
        )

    def downsample(self, quantile_count: int) -> "ThresholdTable":
        """Keep the thresholds at quantiles of each class, with more among the top scores."""
        top_fractions = np.geomspace(1e-5, 0.05, quantile_count // 4)
        fractions = np.append(np.linspace(0, 1, quantile_count), top_fractions)
        indices = [np.array([0, len(self.low) - 1])]
        for counts in (self.positives, self.negatives):
            indices.append(counts.find_last_reaching(fractions * counts.total))
        return self[np.unique(np.concatenate(indices).clip(0))]

    def merge_skipped(self, row_weight: float = 1) -> "ThresholdTable":
        """Move the positives that `downsample` skipped to the next threshold up.

        The result is a valid table again. Its squares assume that each row weighs `row_weight`.
        """
        positives = CumulativeCounts.from_tail_sums(
            np.append(self.positives.total, self.positives.above)
        )
        # The copy sets `has_ties`, since rows outside this table may equal its thresholds.
        negatives = CumulativeCounts(
            self.negatives.at_least, self.negatives.above.copy(), self.negatives.total
        )
        positive_squares, negative_squares = (
            CumulativeCounts(
                counts.at_least * row_weight, counts.above * row_weight, counts.total * row_weight
            )
            for counts in (positives, negatives)
        )
        squares = positive_squares, negative_squares
        return ThresholdTable(self.low, self.high, positives, negatives, squares)
