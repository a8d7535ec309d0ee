"""Rates and their sampling errors for each value of a sensitive feature."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from evalreport.aggregation.groups import factorize_groups
from evalreport.aggregation.sensitive_features import FN, FP, TN, TP, FeatureStatistics, FeatureSums
from evalreport.stats.gaps import Proportions
from evalreport.stats.influence import Influence
from evalreport.stats.interval_methods import (
    BetaInterval,
    WeightSums,
    compute_weighted_clopper_pearson,
)
from evalreport.stats.sampling_design import MIN_CLUSTERS, ClusterDesign
from evalreport.utils.arrays import (
    ALPHA,
    compute_effective_sample_size,
    safe_divide,
    split_indices_by_group,
    sum_by_group,
)
from evalreport.utils.types import Array, FloatArray


class FeatureRate(NamedTuple):
    """The weight of the confusion cells `successes`, over that of those and `failures`."""

    successes: tuple[int, ...]
    failures: tuple[int, ...]


FEATURE_RATES = {
    "selection_rate": FeatureRate((TP, FP), (TN, FN)),
    "tpr": FeatureRate((TP,), (FN,)),
    "fpr": FeatureRate((FP,), (TN,)),
    "precision": FeatureRate((TP,), (FP,)),
    "prevalence": FeatureRate((TP, FN), (TN, FP)),
}


class FeatureSample:
    """The values of a feature that have any weight. Every result has one element for each."""

    def __init__(self, statistics: FeatureStatistics) -> None:
        """Sum the entries of `statistics` by value."""
        has_weight = statistics.sums.weight.any(axis=1)
        self._entries = FeatureSums(*(sums[has_weight] for sums in statistics.sums))
        codes, self._value_indices = np.unique(
            statistics.column.codes[has_weight], return_inverse=True
        )
        self.values = [statistics.column.values[code] for code in codes.tolist()]
        self.sums = self._entries.sum_entries(self._value_indices, len(self.values))
        keys = statistics.cluster_keys
        self._cluster_keys = None if keys is None else keys[has_weight]

    def compute_rates(self, rate: FeatureRate) -> FloatArray:
        """Return each value's `rate`, or NaN where its denominator is 0."""
        successes, failures = (self.sums.weight[:, cells].sum(axis=1) for cells in rate)
        return safe_divide(successes, successes + failures)

    def count_units(self, rate: FeatureRate) -> FloatArray:
        """Return the effective number of rows, or of clusters, in the denominator of `rate`."""
        if self._cluster_keys is None:
            return self._count_rows(rate)
        weights = self._entries.weight[:, rate.successes + rate.failures].sum(axis=1)
        return compute_effective_sample_size(
            self._sum_by_value(weights), self._sum_by_value(weights**2)
        )

    def estimate_rates(self, rate: FeatureRate) -> Proportions:
        """Return each value's `rate` with weighted Clopper-Pearson bounds.

        With clusters, each row's weight is scaled by the value's design effect. A value with too
        few clusters, or with no denominator, has the bounds 0 and 1. The latter has the rate 0.
        """
        weights, squares = (
            np.array([sums[:, cells].sum(axis=1) for cells in rate])
            for sums in (self.sums.weight, self.sums.squared_weight)
        )
        values = np.nan_to_num(self.compute_rates(rate))
        design_effects = np.ones(len(values))
        correlations: FloatArray | float = 0.0
        if self._cluster_keys is not None:
            successes, failures = (self._entries.weight[:, cells].sum(axis=1) for cells in rate)
            residuals = successes - (successes + failures) * values[self._value_indices]
            row_variances = squares[0] * (1 - values) ** 2 + squares[1] * values**2
            design_effects = self._compute_design_effects(rate, residuals, row_variances)
            correlations = self._compute_correlations(residuals)
        typical_weights = safe_divide(squares.sum(axis=0), weights.sum(axis=0), 0)
        next_weights = np.maximum(safe_divide(squares, weights, 0), typical_weights)
        sums = list(
            map(WeightSums, weights, squares * design_effects, next_weights * design_effects)
        )
        has_bounds = self.has_intervals(rate)

        def compute_bounds(alpha: float) -> FloatArray:
            """Return the bounds at the two-sided error rate `alpha`."""
            low, high = compute_weighted_clopper_pearson(sums[0], sums[1], alpha)
            return np.where(has_bounds, [np.fmin(low, values), np.fmax(high, values)], [[0], [1]])

        return Proportions(values, compute_bounds, correlations)

    def has_intervals(self, rate: FeatureRate) -> Array:
        """Return whether each value has enough units for an interval of `rate`.

        The denominator needs one effective row or, with clusters, `MIN_CLUSTERS` effective
        clusters.
        """
        min_count = 1 if self._cluster_keys is None else MIN_CLUSTERS
        return self.count_units(rate).round(6) >= min_count

    def tabulate_rates(self, rate: FeatureRate) -> FloatArray:
        """Return each value's `rate` and its 95% bounds as three rows, with NaN for none."""
        bounds = self.estimate_rates(rate).compute_bounds(ALPHA)
        return np.vstack(
            [self.compute_rates(rate), np.where(self.has_intervals(rate), bounds, np.nan)]
        )

    def tabulate_calibration_errors(self) -> FloatArray:
        """Return each value's mean of p - y and its 95% bounds, as three rows.

        The bounds are NaN for a value with too few units.
        """
        sums = FeatureSums(*(sums.sum(axis=1) for sums in self.sums))
        rate = FEATURE_RATES["prevalence"]
        means = sums.residual / sums.weight
        variances = np.maximum(
            sums.squared_residual
            - 2 * means * sums.weighted_residual
            + means**2 * sums.squared_weight,
            0,
        )
        design_effects = np.ones(len(means))
        if self._cluster_keys is not None:
            weights, totals = self._entries.weight.sum(axis=1), self._entries.residual.sum(axis=1)
            residuals = totals - weights * means[self._value_indices]
            design_effects = self._compute_design_effects(rate, residuals, variances)
        # One more row with p - y = -1 lowers the mean, and one with p - y = 1 raises it.
        shares = design_effects / (self._count_rows(rate) + design_effects)
        method = BetaInterval(
            variances * design_effects / sums.weight**2, shares * (1 + means), shares * (1 - means)
        )
        bounds = method.compute_bounds(means, (-1, 1))
        return np.vstack([means, np.where(self.has_intervals(rate), bounds, np.nan)])

    def _count_rows(self, rate: FeatureRate) -> FloatArray:
        """Return the effective number of rows in the denominator of `rate`."""
        cells = rate.successes + rate.failures
        return compute_effective_sample_size(
            self.sums.weight[:, cells].sum(axis=1), self.sums.squared_weight[:, cells].sum(axis=1)
        )

    def _sum_by_value(self, entry_values: FloatArray) -> FloatArray:
        """Sum `entry_values`, which has one element for each entry, by value."""
        return sum_by_group(self._value_indices, entry_values, len(self.values))

    def _compute_design_effects(
        self, rate: FeatureRate, residuals: FloatArray, row_variances: FloatArray
    ) -> FloatArray:
        """Return the ratio of the variance of each value's `residuals` to its `row_variances`.

        It is 1 for a value with too few clusters for an interval of `rate`.
        """
        design_effects = np.ones(len(self.values))
        cluster_counts = self.count_units(rate)
        cluster_sizes = safe_divide(self._count_rows(rate), cluster_counts, 1)
        entry_indices = split_indices_by_group(self._value_indices, len(self.values))
        for index in np.flatnonzero(self.has_intervals(rate)):
            design = ClusterDesign(cluster_counts[index], cluster_sizes[index], "group")
            influence = Influence.from_rows(residuals[entry_indices[index]])
            design_effects[index] = design.compute_design_effect(influence, row_variances[index])
        return design_effects

    def _compute_correlations(self, residuals: FloatArray) -> FloatArray:
        """Return the correlations between the values' rates, from the clusters that they share."""
        from scipy import sparse  # Deferred: it is slow to import, and metric values do without.

        matrix = sparse.csr_array((residuals, (self._value_indices, self._cluster_indices)))
        covariances = (matrix @ matrix.T).toarray()
        deviations = np.sqrt(covariances.diagonal())
        return safe_divide(covariances, np.outer(deviations, deviations), 0)

    @cached_property
    def _cluster_indices(self) -> Array:
        """Each entry's cluster, counted from 0."""
        assert self._cluster_keys is not None
        return factorize_groups(self._cluster_keys)[0]
