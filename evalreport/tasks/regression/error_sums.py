"""The mergeable sums from which the smooth regression metrics and their variances follow."""

from dataclasses import dataclass
from enum import IntEnum
from functools import reduce

import numpy as np

from evalreport.aggregation.statistics import SufficientStatistics
from evalreport.schema.batch import Batch, NumericPairs
from evalreport.utils.arrays import compute_effective_sample_size
from evalreport.utils.parallel import split_range
from evalreport.utils.types import FloatArray

MIN_TARGET_MAGNITUDE = float(np.finfo(np.float32).tiny)
"""A smaller target counts as 0, since the square of a ratio to it could overflow."""
_CHUNK_ROWS = 2**13  # Tuned: the terms of this many rows fit in the CPU cache.


class Term(IntEnum):
    """The index of each per-row term. A deviation is the target minus `ErrorSums.center`."""

    ONE = 0
    DEVIATION = 1
    SQUARED_DEVIATION = 2
    ERROR = 3
    ABSOLUTE_ERROR = 4
    SQUARED_ERROR = 5
    RELATIVE_ERROR = 6
    """|error| / |target|, or 0 where the target is 0."""


def compute_term(pairs: NumericPairs, term: Term, center: float = 0.0) -> FloatArray:
    """Return each row's value of `term`."""
    match term:
        case Term.ONE:
            return np.ones(len(pairs))
        case Term.DEVIATION:
            return pairs.truth - center
        case Term.SQUARED_DEVIATION:
            return np.square(pairs.truth - center)
        case Term.ERROR:
            return pairs.compute_errors()
        case Term.ABSOLUTE_ERROR:
            return np.abs(pairs.compute_errors())
        case Term.SQUARED_ERROR:
            return np.square(pairs.compute_errors())
    magnitudes = np.abs(pairs.truth)
    magnitudes[magnitudes < MIN_TARGET_MAGNITUDE] = np.inf
    return np.abs(pairs.compute_errors()) / magnitudes


@dataclass(frozen=True)
class ErrorSums:
    """Sums of the term vectors z of the rows that have a positive weight w."""

    center: float
    """Near the mean target, so that the target's variance suffers no cancellation."""
    sums: FloatArray
    """Σwz"""
    products: FloatArray
    """Σw²zzᵀ. A function of `sums` with the gradient g has the variance gᵀ `products` g."""
    target_range: tuple[float, float]
    error_range: tuple[float, float]
    max_relative_error: float
    zero_target_count: int

    @staticmethod
    def from_batch(batch: Batch) -> "ErrorSums":
        """Return the sums over the rows of `batch`."""
        pairs, weights = batch.numeric_pairs, batch.weights
        if weights is not None and not weights.all():
            pairs, weights = pairs.select_rows(np.flatnonzero(weights)), weights[weights > 0]
        if not len(pairs):
            size, empty_range = len(Term), (np.inf, -np.inf)
            sums, products = np.zeros(size), np.zeros((size, size))
            return ErrorSums(0.0, sums, products, empty_range, empty_range, 0.0, 0)
        center = float(np.average(pairs.truth, weights=weights))
        parts = (
            _sum_chunk(pairs.select_rows(rows), None if weights is None else weights[rows], center)
            for rows in split_range(len(pairs), _CHUNK_ROWS)
        )
        return reduce(ErrorSums.merge, parts)

    def merge(self, other: "ErrorSums") -> "ErrorSums":
        """Return the sums over the rows of both, around the center of the heavier one."""
        if other.sums[Term.ONE] > self.sums[Term.ONE]:
            return other.merge(self)
        # With d' = d + offset, the terms d' and d'² are linear in 1, d and d².
        offset = other.center - self.center
        transform = np.eye(len(Term))
        transform[Term.DEVIATION, Term.ONE] = offset
        transform[Term.SQUARED_DEVIATION, [Term.ONE, Term.DEVIATION]] = offset**2, 2 * offset
        return ErrorSums(
            self.center,
            self.sums + transform @ other.sums,
            self.products + transform @ other.products @ transform.T,
            _merge_ranges(self.target_range, other.target_range),
            _merge_ranges(self.error_range, other.error_range),
            max(self.max_relative_error, other.max_relative_error),
            self.zero_target_count + other.zero_target_count,
        )

    def compute_mean(self, term: Term) -> float:
        """Return the weighted mean of `term`."""
        return float(self.sums[term] / self.sums[Term.ONE])

    @property
    def effective_row_count(self) -> float:
        """Kish's effective sample size."""
        one = Term.ONE
        return float(compute_effective_sample_size(self.sums[one], self.products[one, one]))

    @property
    def max_error(self) -> float:
        """The largest absolute error."""
        return max(map(abs, self.error_range))

    @property
    def target_variance(self) -> float:
        """The weighted population variance of the targets."""
        if self.target_range[0] == self.target_range[1]:
            return 0.0
        mean_deviation = self.compute_mean(Term.DEVIATION)
        return max(self.compute_mean(Term.SQUARED_DEVIATION) - mean_deviation**2, 0.0)


def _sum_chunk(pairs: NumericPairs, weights: FloatArray | None, center: float) -> ErrorSums:
    """Return the sums of at least one row, all of which have positive `weights`."""
    terms = np.array([compute_term(pairs, term, center) for term in Term])
    weighted = terms if weights is None else terms * weights
    return ErrorSums(
        center,
        weighted.sum(axis=1),
        weighted @ weighted.T,
        (float(pairs.truth.min()), float(pairs.truth.max())),
        (float(terms[Term.ERROR].min()), float(terms[Term.ERROR].max())),
        float(terms[Term.RELATIVE_ERROR].max()),
        int(np.count_nonzero(np.abs(pairs.truth) < MIN_TARGET_MAGNITUDE)),
    )


def _merge_ranges(left: tuple[float, float], right: tuple[float, float]) -> tuple[float, float]:
    """Return the smallest range that contains both."""
    return min(left[0], right[0]), max(left[1], right[1])


def get_error_sums(state: SufficientStatistics) -> ErrorSums:
    """Return the sums in the statistics of a regression task."""
    sums = state.counts.task_statistics
    assert isinstance(sums, ErrorSums)
    return sums
