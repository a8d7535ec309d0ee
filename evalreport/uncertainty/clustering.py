"""The design effect of groups on the difference between a subset's mean and the other rows'."""

import numpy as np

from evalreport.aggregation.groups import GroupSums
from evalreport.stats.means import Mean
from evalreport.utils.arrays import compute_dot_product, count_effective_units, safe_divide
from evalreport.utils.types import Array, FloatArray

_TUNED_INFLATION = 2  # Over the square root of the group count: few groups determine little.


class GroupCorrelation:
    """The intraclass correlation of a per-row value, and the design effects that it causes.

    The correlation ρ is estimated from the overall design effect, 1 + ρ (m - 1), where m is the
    size-weighted mean group size. It is biased upwards on purpose.

    Parameters
    ----------
    group_sums : GroupSums
        The value's sums in each group.
    overall : Mean
        The value's mean over all rows.

    References
    ----------
    Kish (1965), Survey Sampling, Wiley.
    """

    def __init__(self, group_sums: GroupSums, overall: Mean) -> None:
        self._weights = group_sums.weight
        self._residuals = group_sums.residuals
        self._overall = overall
        self._squared_weight_sum = compute_dot_product(self._weights, self._weights)
        self._row_variance = overall.variance * overall.effective_size
        clustered_variance = compute_dot_product(self._residuals, self._residuals)
        independent_variance = overall.variance * overall.weight_sum**2
        design_effect = float(safe_divide(clustered_variance, independent_variance, 1))
        design_effect *= 1 + _TUNED_INFLATION / np.sqrt(count_effective_units(self._weights))
        mean_group_size = self._squared_weight_sum / overall.squared_weight_sum
        correlation = safe_divide(design_effect - 1, mean_group_size - 1, 0)
        self._correlation = float(np.clip(correlation, 0, 1))

    def compute_design_effect(
        self, group_indices: Array, subset_sums: GroupSums, subset: Mean
    ) -> float:
        """Return the design effect, at least 1, on a subset's mean minus the other rows' mean.

        A few groups can agree by chance, so the result is the greater of the observed effect and
        the one that the overall correlation implies. It is 1 if the subset or the other rows have
        no weight.

        Parameters
        ----------
        group_indices : ndarray of shape (n_subset_groups,)
            The groups that have rows in the subset.
        subset_sums : GroupSums
            The sums over the subset's rows in each of those groups.
        subset : Mean
            The mean over the subset's rows.
        """
        overall = self._overall
        subset_weight = subset.weight_sum
        rest_weight = overall.weight_sum - subset_weight
        if min(subset_weight, rest_weight) <= 1e-12 * overall.weight_sum:
            return 1.0

        def sum_squared_contrasts(
            in_subset: FloatArray, totals: FloatArray, squared_total_sum: float
        ) -> float:
            """Return Σ(in_subset / subset_weight - rest / rest_weight)² over all groups."""
            totals = totals[group_indices]
            contrasts = in_subset / subset_weight - (totals - in_subset) / rest_weight
            other_groups = squared_total_sum - compute_dot_product(totals, totals)
            return float(compute_dot_product(contrasts, contrasts) + other_groups / rest_weight**2)

        rest_square = overall.squared_weight_sum - subset.squared_weight_sum
        by_rows = subset.squared_weight_sum / subset_weight**2 + rest_square / rest_weight**2
        by_groups = sum_squared_contrasts(
            subset_sums.weight, self._weights, self._squared_weight_sum
        )
        implied_effect = 1 + self._correlation * (by_groups / by_rows - 1)

        # Center the subset and the rest separately, so that a true difference is not variance.
        rest_mean = (overall.weighted_sum - subset.weighted_sum) / rest_weight
        subset_residuals = subset_sums.total - subset_sums.weight * subset.value
        residuals = self._residuals + self._weights * (overall.value - rest_mean)
        residuals[group_indices] -= subset_sums.weight * (subset.value - rest_mean)
        clustered_variance = sum_squared_contrasts(
            subset_residuals, residuals, compute_dot_product(residuals, residuals)
        )
        observed_effect = safe_divide(clustered_variance, by_rows * self._row_variance, 1)
        return float(max(implied_effect, observed_effect, 1))
