"""Significance tests of whether a slice is worse than its complement."""

from typing import NamedTuple

import numpy as np
from scipy import special

from evalreport.results.slices import WeakSlice
from evalreport.stats.inference import apply_holm_correction, compute_binomial_tail
from evalreport.stats.means import Mean
from evalreport.uncertainty.excess_loss import StratifiedLosses
from evalreport.utils.arrays import (
    Z_CRITICAL,
    compute_effective_sample_size,
    safe_divide,
    sum_by_group,
)
from evalreport.utils.types import Array, FloatArray

_ALPHA = 0.04
"""The familywise error rate of the slice tests (tuned)."""
_MIN_ERROR_RATIO = 1.1
"""The smallest reported ratio of a slice's error to its complement's (tuned)."""


class SliceTest(NamedTuple):
    """The test of one metric in each slice against the slice's complement."""

    metric_title: str
    values: FloatArray
    complement_values: FloatArray
    p_values: FloatArray
    """One-sided p-values, with NaN for a slice that was not tested."""
    is_loss: bool = False
    """Whether 0 is the best value, and not 1."""

    @property
    def has_more_errors(self) -> Array:
        """A mask of the slices whose error exceeds their complement's by `_MIN_ERROR_RATIO`."""
        if self.is_loss:
            return self.values > _MIN_ERROR_RATIO * self.complement_values
        return 1 - self.values > _MIN_ERROR_RATIO * (1 - self.complement_values)


def compare_means(
    metric_title: str,
    slice_mean: Mean,
    overall_mean: Mean,
    expected_errors: FloatArray | None,
    inflation: FloatArray | float,
) -> SliceTest:
    """Test whether a mean in [0, 1] is lower in each slice than in its complement.

    Parameters
    ----------
    slice_mean : Mean
        The sums of all slices, as arrays of shape (slice_count,).
    expected_errors : ndarray or None
        The errors that each slice's class distribution alone would cause.
    inflation : ndarray or float
        The design effect of groups on the variance of each slice's difference.
    """
    complement = overall_mean.subtract(slice_mean)
    complement.weight_sum[complement.weight_sum < 1e-12 * overall_mean.weight_sum] = 0
    complement.squared_weight_sum[complement.weight_sum == 0] = 0
    values, complement_values = (
        safe_divide(mean.weighted_sum, mean.weight_sum).clip(0, 1)
        for mean in (slice_mean, complement)
    )
    # Fisher's test, as a binomial tail of the same variance, on effective counts.
    scale = (
        min(overall_mean.value, 1 - overall_mean.value)
        / (overall_mean.variance * overall_mean.effective_size)
        / inflation
    )
    sizes = np.array(
        [
            compute_effective_sample_size(mean.weight_sum, mean.squared_weight_sum, np.nan) * scale
            for mean in (slice_mean, complement)
        ]
    )
    error_rates = np.full(sizes.shape, 1 - overall_mean.value)
    if expected_errors is not None:
        errors = [
            expected_errors,
            np.maximum(overall_mean.weight_sum - overall_mean.weighted_sum - expected_errors, 0),
        ]
        error_rates = safe_divide(
            np.array(errors), np.array([slice_mean.weight_sum, complement.weight_sum])
        ).clip(0, 1)
    if overall_mean.value >= 0.5:
        counts = sizes * [1 - values, 1 - complement_values]
        expected = sizes * error_rates
    else:  # Successes are rarer than errors, so test whether the complement has too many.
        counts = (sizes * [values, complement_values])[::-1]
        expected = (sizes * (1 - error_rates))[::-1]
    expected_share = safe_divide(expected[0], expected.sum(axis=0))
    p_values = np.where(
        np.isnan(expected_share),
        np.nan,
        compute_binomial_tail(counts[0], counts.sum(axis=0), expected_share),
    )
    return SliceTest(metric_title, values, complement_values, p_values)


def compare_intervals(
    metric_title: str,
    values: FloatArray,
    intervals: FloatArray,
    columns: Array,
    row_counts: FloatArray,
) -> SliceTest:
    """Test each slice's value against the weighted mean of the other slices in its column.

    The half-widths of `intervals`, of shape (2, slice_count), are added in quadrature.
    """
    column_indices = np.unique(columns, return_inverse=True)[1]
    weights = row_counts * ~np.isnan(intervals[0])

    def sum_other_slices(terms: FloatArray) -> FloatArray:
        """Return, for each slice, the sum of `terms` over the other slices of its column."""
        terms = np.nan_to_num(terms)
        return np.maximum(
            sum_by_group(column_indices, terms, column_indices.max() + 1)[column_indices] - terms, 0
        )

    complement_weights = sum_other_slices(weights)
    complement_values = safe_divide(sum_other_slices(weights * values), complement_weights)
    complement_variance = safe_divide(
        sum_other_slices((weights * (values - intervals[0])) ** 2), complement_weights**2
    )
    combined_error = np.sqrt((intervals[1] - values) ** 2 + complement_variance) / Z_CRITICAL
    return SliceTest(
        metric_title,
        values,
        complement_values,
        special.ndtr(safe_divide(values - complement_values, combined_error)),
    )


def compare_losses(
    metric_title: str, losses: StratifiedLosses, rows_by_slice: list[Array]
) -> SliceTest:
    """Test whether the mean loss is higher in each slice than its strata predict."""
    terms = np.vstack([losses.weights, losses.weights * losses.values, losses.moments])
    sums = np.transpose([terms.take(indices, axis=1).sum(axis=1) for indices in rows_by_slice])
    complement_weight, complement_total = terms[:2].sum(axis=1, keepdims=True) - sums[:2]
    p_values = losses.compute_p_values(
        sums[2:], np.array(list(map(losses.compute_design_effect, rows_by_slice)))
    )
    return SliceTest(
        metric_title,
        safe_divide(sums[1], sums[0]),
        safe_divide(complement_total, complement_weight),
        p_values,
        True,
    )


def find_weak_slices(tests: list[SliceTest], columns: Array) -> tuple[WeakSlice, ...]:
    """Return the weak slices after Holm's correction, each with its most significant metric.

    The most significant slice comes first. `columns` has the column name of each slice. A slice
    must also satisfy `has_more_errors`. A column of two slices yields at most one.
    """
    if not tests:
        return ()
    # Both arrays have shape (slice_count, test_count).
    p_values = np.transpose([test.p_values for test in tests])
    values = np.transpose([test.values for test in tests])
    is_weak = apply_holm_correction(p_values.ravel(), _ALPHA).reshape(p_values.shape)
    is_weak &= np.transpose([test.has_more_errors for test in tests])
    _keep_worse_of_two_slices(is_weak, tests, columns)
    cells = sorted(
        map(tuple, np.argwhere(is_weak).tolist()), key=lambda cell: (p_values[cell], values[cell])
    )
    weak_by_index: dict[int, WeakSlice] = {}
    for slice_index, test_index in cells:
        test = tests[test_index]
        weak_slice = WeakSlice(
            slice_index,
            test.metric_title,
            float(test.values[slice_index]),
            float(test.complement_values[slice_index]),
        )
        weak_by_index.setdefault(slice_index, weak_slice)
    return tuple(weak_by_index.values())


def _keep_worse_of_two_slices(is_weak: Array, tests: list[SliceTest], columns: Array) -> None:
    """In a column of two slices that each fail a test, clear the one with the smaller gap.

    Each is the other's complement, so that they trade one metric for another.
    """
    gaps = np.transpose([np.abs(test.values - test.complement_values) for test in tests])
    largest_gaps = np.where(is_weak, gaps, 0).max(axis=1)
    for name in np.unique(columns):
        indices = np.flatnonzero(columns == name)
        if len(indices) == 2:
            is_weak[indices[largest_gaps[indices].argmin()]] = False


def merge_weak_slices(
    systematic: tuple[WeakSlice, ...], high_error: tuple[WeakSlice, ...]
) -> tuple[WeakSlice, ...]:
    """Return the `systematic` slices, followed by those of `high_error` that are not among them."""
    systematic_indices = {weak_slice.index for weak_slice in systematic}
    return (*systematic, *(weak for weak in high_error if weak.index not in systematic_indices))
