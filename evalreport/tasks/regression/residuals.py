"""Reduces the rows, or a stream's bins, to the data of the regression figures."""

from typing import NamedTuple

import numpy as np

from evalreport.aggregation.sparse_counts import sum_by_key
from evalreport.aggregation.statistics import AggregatedData
from evalreport.results.residuals import BinnedErrors, DensityGrid, ResidualSummary
from evalreport.stats.quantiles import EmpiricalDistribution
from evalreport.stats.sampling_design import MIN_CLUSTERS
from evalreport.tasks.regression.largest_errors import list_largest_errors
from evalreport.tasks.regression.order_statistics import get_target_distribution
from evalreport.tasks.regression.row_summary import get_overall_summary
from evalreport.utils.arrays import compute_effective_sample_size, safe_divide, sum_by_group
from evalreport.utils.types import Array, FloatArray

_GRID_SIZE = 60
_PERCENTILES = (5, 25, 50, 75, 95)
# Tuned for legibility: the number of bins of the mean error, and the fewest rows in each.
_MAX_MEAN_BINS = 15
_MIN_BIN_ROWS = 20
# Tuned: an axis extends at most this many times its central 98% range beyond that range.
_MAX_AXIS_EXTENSION = 0.75


class _Points(NamedTuple):
    """Rows, or cells of several rows each. None stands for ones, or for no groups."""

    predicted: FloatArray
    errors: FloatArray
    weights: FloatArray | None
    row_counts: FloatArray | None = None
    squared_weights: FloatArray | None = None
    """Σw² of each cell. None for rows."""
    groups: Array | None = None


def summarize_residuals(aggregated: AggregatedData) -> ResidualSummary:
    """Return the density grids, the binned mean errors and the largest errors."""
    state = aggregated.overall
    if state.rows is not None:
        record = state.rows.record
        pairs = record.numeric_pairs
        points = _Points(
            pairs.predicted, pairs.compute_errors(), record.weights, groups=state.rows.groups
        )
        largest_errors = list_largest_errors(record, streamed=aggregated.record is None)
        truth, true_values = pairs.truth, get_target_distribution(state.rows)
    else:
        summary = get_overall_summary(state)
        grid, largest_errors = summary.points, summary.largest_errors
        weights = grid.cells.weight_sum
        errors = safe_divide(grid.y_sums, weights, 0)
        points = _Points(
            grid.compute_x_centers(),
            errors,
            weights,
            grid.cells.row_count,
            grid.cells.squared_weight_sum,
        )
        truth = points.predicted - errors
        true_values = EmpiricalDistribution.from_values(truth, weights)
    predictions = EmpiricalDistribution.from_values(points.predicted, points.weights)
    error_values = EmpiricalDistribution.from_values(points.errors, points.weights)
    prediction_limits = _select_limits(predictions)
    low, high = np.transpose([prediction_limits, _select_limits(true_values)])
    common_limits = float(low.min()), float(high.max())
    error_limits = _select_limits(error_values, included_value=0.0)
    totals = state.counts.totals
    rows_per_weight = totals.unit_count / totals.weight_sum
    bin_count = int(np.clip(state.counts.effective_unit_count // _MIN_BIN_ROWS, 1, _MAX_MEAN_BINS))
    edges = [predictions.compute_quantile(index / bin_count) for index in range(1, bin_count)]
    has_margins = state.groups is None or points.groups is not None
    return ResidualSummary(
        _build_grid(truth, points.predicted, common_limits, common_limits, points, rows_per_weight),
        _build_grid(
            points.predicted,
            points.errors,
            prediction_limits,
            error_limits,
            points,
            rows_per_weight,
        ),
        _bin_errors(points, np.unique(edges), has_margins=has_margins),
        {percent: error_values.compute_quantile(percent / 100) for percent in _PERCENTILES},
        largest_errors,
        is_approximate=state.rows is None,
    )


def _select_limits(
    distribution: EmpiricalDistribution, included_value: float | None = None
) -> tuple[float, float]:
    """Return padded axis limits that include all values except extreme outliers.

    The limits are extended to contain `included_value`, unless it is None.
    """
    values = distribution.values
    low, high = distribution.compute_quantile(0.01), distribution.compute_quantile(0.99)
    extension = _MAX_AXIS_EXTENSION * (high - low) or np.inf
    low = float(values[np.searchsorted(values, low - extension)])
    high = float(values[np.searchsorted(values, high + extension, side="right") - 1])
    if included_value is not None:
        low, high = min(low, included_value), max(high, included_value)
    magnitude = max(abs(low), abs(high))
    padding = max(0.03 * (high - low), 1e-9 * magnitude) if low < high else 0.1 * (magnitude or 10)
    return low - padding, high + padding


def _build_grid(
    x: FloatArray,
    y: FloatArray,
    x_limits: tuple[float, float],
    y_limits: tuple[float, float],
    points: _Points,
    rows_per_weight: float,
) -> DensityGrid:
    """Return the histogram of the coordinates `x` and `y` of `points` within the limits.

    `rows_per_weight` scales the weight sums to row counts.
    """

    def find_bins(values: FloatArray, limits: tuple[float, float]) -> Array:
        """Return bin indices from 1, with 0 and `_GRID_SIZE` + 1 for values beyond `limits`."""
        positions = (values - limits[0]) * (_GRID_SIZE / (limits[1] - limits[0])) + 1
        bin_indices: Array = positions.clip(0, _GRID_SIZE + 1, out=positions).astype(np.int32)
        return bin_indices

    size = _GRID_SIZE + 2
    keys = find_bins(x, x_limits) * size + find_bins(y, y_limits)
    row_counts = sum_by_group(keys, points.row_counts, size**2).reshape(size, size)
    weights = row_counts
    if points.weights is not None:
        weights = sum_by_group(keys, points.weights, size**2).reshape(size, size) * rows_per_weight
    outside_count = round(row_counts.sum() - row_counts[1:-1, 1:-1].sum())
    return DensityGrid(x_limits, y_limits, weights[1:-1, 1:-1].round(3), outside_count)


def _bin_errors(points: _Points, edges: FloatArray, *, has_margins: bool) -> BinnedErrors:
    """Return the mean error between consecutive `edges` of the prediction, with t margins.

    Empty bins are omitted. A margin is NaN if `has_margins` is False, or if the bin's effective
    size is below `MIN_CLUSTERS`.
    """
    from evalreport.stats.inference import compute_t_critical_value  # It imports SciPy.

    bin_count = len(edges) + 1
    bins = np.zeros(len(points.predicted), dtype=np.uint8)
    for edge in edges:  # For so few edges, this is several times as fast as `searchsorted`.
        bins += points.predicted > edge
    unit_bins = bins.astype(np.intp)
    weights = np.ones(len(bins)) if points.weights is None else points.weights
    weight_sums = sum_by_group(unit_bins, weights, bin_count)
    predicted, means = (
        safe_divide(sum_by_group(unit_bins, values * weights, bin_count), weight_sums, 0)
        for values in (points.predicted, points.errors)
    )
    deviations = points.errors - means[unit_bins]
    if points.groups is None:
        squared_weights = weights**2 if points.squared_weights is None else points.squared_weights
        squares = squared_weights * deviations**2
    else:
        keys, (weights, residuals) = sum_by_key(
            points.groups * bin_count + unit_bins, [weights, weights * deviations]
        )
        unit_bins, squared_weights, squares = keys % bin_count, weights**2, residuals**2
    sizes = compute_effective_sample_size(
        weight_sums, sum_by_group(unit_bins, squared_weights, bin_count)
    )
    degrees_of_freedom = np.where(has_margins & (sizes >= MIN_CLUSTERS), sizes - 1, np.nan)
    variances = safe_divide(sum_by_group(unit_bins, squares, bin_count), weight_sums**2)
    standard_errors = np.sqrt(variances * sizes / degrees_of_freedom)
    margins = compute_t_critical_value(degrees_of_freedom) * standard_errors
    is_occupied = weight_sums > 0
    return BinnedErrors(predicted[is_occupied], means[is_occupied], margins[is_occupied])
