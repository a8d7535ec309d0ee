"""The test of whether a subset of rows has a higher loss than expected."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from evalreport.aggregation.groups import GroupSums, factorize_groups
from evalreport.stats.means import Mean
from evalreport.uncertainty.clustering import GroupCorrelation
from evalreport.utils.arrays import safe_divide, sum_by_group
from evalreport.utils.types import Array, FloatArray

_MIN_SKEWNESS = 1e-3  # Keeps the Gamma distribution's shape finite. It is then nearly normal.


class _GroupModel(NamedTuple):
    """Each row's group index, and the correlation of the residuals within groups."""

    group_indices: Array
    clustering: GroupCorrelation
    residuals: FloatArray
    weights: FloatArray


class ExcessLosses(ABC):
    """Each row's loss minus its expected value, and the test of their sum over a subset."""

    _groups: Array | None

    @property
    @abstractmethod
    def moments(self) -> FloatArray:
        """Shape (3, n_rows): the excess, and its variance and third moment under the null."""

    @abstractmethod
    def restrict_to_rows(self, mask: Array) -> "ExcessLosses":
        """Estimate the expected losses again from the rows in `mask`. The others get weight 0."""

    @abstractmethod
    def _standardize_residuals(self) -> tuple[FloatArray, FloatArray]:
        """Factor each row's excess into a residual, of similar variance in all, and a weight."""

    def compute_p_values(self, sums: FloatArray, inflation: Any = 1.0) -> FloatArray:
        """Return one-sided p-values for the excess loss of subsets.

        The null distribution is the shifted Gamma (Pearson type III) distribution with mean 0 and
        the subset's variance and third moment, corrected for estimating the expected losses.

        Parameters
        ----------
        sums : ndarray of shape (3, ...)
            The sums of `moments` over each subset.
        inflation : float or ndarray
            Each subset's design effect.
        """
        excess, variance, third_moment = sums
        total_excess, total_variance, total_third_moment = self._moment_totals
        fraction = safe_divide(variance, total_variance, 1).clip(0, 1)
        excess = excess - fraction * total_excess  # A penalized fit leaves a nonzero total.
        rest_third_moment = self._get_rest_third_moment(
            total_variance - variance, total_third_moment - third_moment
        )
        variance = variance * (1 - fraction) * inflation
        from_subset = third_moment * (1 - fraction) ** 3
        from_rest = rest_third_moment * fraction**3
        third_moment = (from_subset - from_rest) * inflation**2
        z_scores = safe_divide(excess, np.sqrt(variance), 0)
        skewness = np.maximum(safe_divide(third_moment, variance**1.5, 0), _MIN_SKEWNESS)
        shape = 4 / skewness**2
        gamma_variates = np.maximum(shape + z_scores * np.sqrt(shape), 0)
        from scipy import special  # Imported here so that `evaluate` does not load SciPy.

        p_values: FloatArray = special.gammaincc(shape, gamma_variates)
        return p_values

    def _get_rest_third_moment(self, variance: FloatArray, third_moment: FloatArray) -> FloatArray:
        """Return the third moment of the rows outside a subset, given their sums of `moments`.

        The default returns `third_moment` unchanged.
        """
        return third_moment

    @cached_property
    def _moment_totals(self) -> FloatArray:
        """The sums of `moments` over all rows."""
        totals: FloatArray = self.moments.sum(axis=1)
        return totals

    @cached_property
    def _group_model(self) -> _GroupModel:
        """The rows' groups and their correlation."""
        assert self._groups is not None
        residuals, weights = self._standardize_residuals()
        group_indices, groups = factorize_groups(self._groups)
        sums = _sum_groups(group_indices, len(groups), weights, self.moments[0])
        clustering = GroupCorrelation(sums, Mean.from_values(residuals, weights))
        return _GroupModel(group_indices, clustering, residuals, weights)

    def compute_design_effect(self, rows: Array) -> float:
        """Return the factor by which groups raise the variance of the excess at indices `rows`.

        It is 1 without groups, or if those rows have no variance.
        """
        if self._groups is None or not self.moments[1, rows].any():
            return 1.0
        group_indices, clustering, residuals, weights = self._group_model
        subset_indices, subset_groups = factorize_groups(group_indices[rows])
        sums = _sum_groups(subset_indices, len(subset_groups), weights[rows], self.moments[0, rows])
        return clustering.compute_design_effect(
            subset_groups, sums, Mean.from_values(residuals[rows], weights[rows])
        )


class StratifiedLosses(ExcessLosses):
    """Per-row losses, centered on the mean loss of each row's stratum.

    A subset's excess loss is the sum of weight × (loss - stratum mean) over its rows.

    Parameters
    ----------
    values : ndarray of shape (n_rows,)
        Each row's loss, such as 1 for a misclassified row.
    strata : ndarray of shape (n_rows,)
        Each row's stratum index, such as its true class.
    weights, groups : ndarray of shape (n_rows,) or None
        Each row's sample weight and group.
    are_changes : bool
        Whether `values` are differences from a baseline. These have both signs, and their
        variance differs widely between rows, so it is not pooled by stratum.
    """

    def __init__(
        self,
        values: FloatArray,
        strata: Array,
        weights: FloatArray | None,
        groups: Array | None,
        *,
        are_changes: bool = False,
    ) -> None:
        self.values = values
        self.weights = np.ones(len(values)) if weights is None else weights / weights.mean()
        self._strata = strata
        self._groups = groups
        self._are_changes = are_changes
        self._is_weighted = weights is not None

        stratum_count = int(strata.max()) + 1
        strata = strata.astype(np.intp, copy=False)
        weight_sums = sum_by_group(strata, None if weights is None else self.weights, stratum_count)
        self._moments = np.empty((3, len(values)))
        excess, variances, third_moments = self._moments
        weighted_losses = np.multiply(self.weights, values, out=excess)
        means = safe_divide(sum_by_group(strata, weighted_losses, stratum_count), weight_sums, 0)
        self.residuals = values - means.take(strata)
        np.multiply(self.weights, self.residuals, out=excess)
        np.square(excess, out=variances)
        np.multiply(variances, 0 if are_changes else excess, out=third_moments)
        if not are_changes:
            self._pool_moments(strata, weight_sums)

    @property
    def moments(self) -> FloatArray:
        """Shape (3, n_rows): the excess, and its variance and third moment under the null."""
        return self._moments

    def _standardize_residuals(self) -> tuple[FloatArray, FloatArray]:
        """Return each row's loss minus its stratum's mean, and its sample weight."""
        return self.residuals, self.weights

    def _pool_moments(self, strata: Array, weight_sums: FloatArray) -> None:
        """Replace each row's second and third moments with its stratum's means, in place.

        Otherwise rows whose loss is 0 by chance would seem to have no variance. A row that is
        heavier than is typical of its stratum has its moments scaled up.
        """
        _, variances, third_moments = self._moments
        stratum_count = len(weight_sums)
        row_counts = weight_sums
        if self._is_weighted:
            row_counts = sum_by_group(strata, self.weights > 0, stratum_count)
        for moment in (variances, third_moments):
            moment_sums = sum_by_group(strata, moment, stratum_count)
            moment[:] = safe_divide(moment_sums, row_counts, 0).take(strata)
        if not self._is_weighted:
            return
        mean_weights = safe_divide(weight_sums, row_counts, 1).take(strata).clip(1e-300)
        squared_weights = (self.weights / mean_weights) ** 2
        square_sums = sum_by_group(strata, squared_weights, stratum_count)
        scale = safe_divide(row_counts, square_sums, 0).take(strata) * squared_weights
        scale = np.maximum(scale, self.weights > 0)
        variances *= scale
        third_moments *= scale**1.5

    def restrict_to_rows(self, mask: Array) -> "StratifiedLosses":
        """Return the losses with weight 0 outside `mask`, so that row indices stay valid.

        The stratum means are estimated again. If `mask` is all true, the result is `self`.
        """
        if mask.all():
            return self
        weights = self.weights * mask
        return StratifiedLosses(
            self.values, self._strata, weights, self._groups, are_changes=self._are_changes
        )


def _sum_groups(
    group_indices: Array, group_count: int, weights: FloatArray, excess: FloatArray
) -> GroupSums:
    """Return each group's sum of `weights` and, separately, its sum of `excess`."""
    return GroupSums(
        sum_by_group(group_indices, weights, group_count),
        sum_by_group(group_indices, excess, group_count),
    )
