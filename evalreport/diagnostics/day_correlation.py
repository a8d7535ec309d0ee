"""Tests whether losses are correlated within or between the days of a date column."""

from collections.abc import Iterable, Mapping

import numpy as np
from scipy import sparse, special

from evalreport.results.slices import DayCorrelation
from evalreport.utils.arrays import compute_dot_product, sum_by_group
from evalreport.utils.types import Array, FloatArray

# All of these constants are tuned.
_ALPHA = 0.01
_BANDWIDTH = 7
"""The number of consecutive observed days over which the correlation is summed."""
_MIN_DESIGN_EFFECT = 1.5
"""At this design effect, a 95% interval that assumes independent rows covers 89% of the time."""
_MIN_DAYS = 10


def find_day_correlation(
    days_by_column: Mapping[str, FloatArray],
    residual_series: Iterable[FloatArray],
    groups: Array | None,
) -> DayCorrelation | None:
    """Return the largest significant design effect of any date column on any series, or None.

    It must be at least `_MIN_DESIGN_EFFECT`. Columns with under `_MIN_DAYS` days are skipped.

    Parameters
    ----------
    days_by_column : mapping of str to ndarray of shape (n_rows,)
        Each row's day number, or NaN.
    residual_series : iterable of ndarray of shape (n_rows,)
        Weighted losses minus their expected values, with 0 for the rows to leave out.
    groups : ndarray of shape (n_rows,) or None
        Each row's group index. The intervals already allow for dependence within a group.
    """
    tests = []
    for residuals in residual_series:
        for name, days in days_by_column.items():
            rows = np.flatnonzero(~np.isnan(days) & (residuals != 0))
            distinct_days, day_indices = np.unique(days[rows], return_inverse=True)
            if len(distinct_days) < _MIN_DAYS:
                continue
            units = np.arange(len(rows)) if groups is None else groups[rows]
            # A penalized fit leaves a mean, which would look like a correlation of all rows.
            centered = residuals[rows] - residuals[rows].mean()
            cells = sparse.csr_array((centered, (units, day_indices)))
            within, between = (_test_design_effect(cells, width) for width in (1, _BANDWIDTH))
            spans_days = between[0] > _MIN_DESIGN_EFFECT * within[0]
            tests += [
                (DayCorrelation(name, effect, spans_days), p_value)
                for effect, p_value in (within, between)
            ]
    significant = [
        correlation
        for correlation, p_value in tests
        if p_value < _ALPHA / len(tests) and correlation.design_effect >= _MIN_DESIGN_EFFECT
    ]
    return max(significant, key=lambda correlation: correlation.design_effect, default=None)


def _test_design_effect(cells: "sparse.csr_array[np.float64]", width: int) -> tuple[float, float]:
    """Return the design effect of days on a sum of residuals, and its one-sided p-value.

    `cells` has the residual sums by (independent unit, day). The effect is 1 + T / Σu², where u
    is a unit's sum and T = Σ k(lag) e_i e_j over the pairs of cells in different units, with the
    Bartlett kernel k(lag) = 1 - |lag| / `width`. For independent units T has mean 0 and variance
    2 Σ k² e_i² e_j², and the effect is taken to be a scaled chi-square with that variance.

    References
    ----------
    Newey and West (1987), Econometrica 55(3), 703-708.
    """
    day_count = cells.shape[1]
    lags = np.arange(1 - width, width)
    kernel = sparse.csr_array(
        sparse.diags(1 - np.abs(lags) / width, lags, shape=(day_count, day_count))
    )

    def sum_cross_products(terms: "sparse.csr_array[np.float64]", power: int) -> float:
        """Return Σ k^power × term_i × term_j over the pairs of cells in different units."""
        weights = kernel.power(power)
        day_sums = sum_by_group(terms.indices, terms.data, day_count)
        within_units = float((terms @ weights).multiply(terms).sum())
        return compute_dot_product(day_sums, np.asarray(weights @ day_sums)) - within_units

    independent_variance = float(np.square(cells.sum(axis=1)).sum())
    null_variance = 2 * sum_cross_products(cells.power(2), 2)
    if independent_variance <= 0 or null_variance <= 1e-12 * independent_variance**2:
        return 1.0, 1.0
    effect = 1 + sum_cross_products(cells, 1) / independent_variance
    degrees_of_freedom = 2 * independent_variance**2 / null_variance
    return effect, float(special.chdtrc(degrees_of_freedom, max(effect, 0) * degrees_of_freedom))
