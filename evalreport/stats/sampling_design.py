"""Sampling designs, which turn any metric's influence into a variance and an interval."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from evalreport.stats.influence import Influence, InfluenceMoments
from evalreport.stats.interval_methods import BetaInterval
from evalreport.utils.arrays import compute_dot_product, safe_divide

MIN_CLUSTERS = 5
# Tuned for coverage with benchmarks/groups.py.
CLUSTER_CONTINUITY_FACTOR = 0.8
_TUNED_MIN_SHIFT_FACTOR = 1.6
_TUNED_HALVING_CLUSTER_COUNT = 2


class NoInterval(Exception):
    """A metric has no confidence interval. The message gives the reason."""


@dataclass(frozen=True)
class SamplingDesign:
    """Independent rows. A design knows nothing of classes, or of particular metrics."""

    effective_size: float
    """Kish's effective number of units."""

    def check_sample_size(self) -> None:
        """Raise `NoInterval` if the units are too few for any metric.

        For independent rows, it never raises.
        """

    def compute_variance(self, influence: Influence) -> float:
        """Return the jackknife variance, (n - 1) / n Σ (I - mean(I))².

        If `influence` has strata, within each of which it is centered, return the sum of their
        variances n_h / (n_h - 1) Σ I² instead.

        References
        ----------
        Efron and Tibshirani (1993), An Introduction to the Bootstrap, chapters 11 and 21.
        """
        values, multiplicities = influence.values, influence.multiplicities
        if influence.strata:
            return sum(
                compute_dot_product(values * mask, values) * size / (size - 1)
                for mask, size in influence.strata
            )
        unit_count = multiplicities.sum()
        centered = values - compute_dot_product(multiplicities, values) / unit_count
        return float(
            compute_dot_product(multiplicities, centered**2) * (unit_count - 1) / unit_count
        )

    def compute_moments(self, influence: Influence) -> InfluenceMoments:
        """Return the variance of `influence`, with a typical magnitude of NaN."""
        return InfluenceMoments(self.compute_variance(influence))

    def build_interval(
        self, moments: InfluenceMoments, down_shift: Any, up_shift: Any, bias: float = 0.0
    ) -> BetaInterval:
        """Return the interval, given how far one more unit could lower and raise the metric."""
        return BetaInterval(moments.variance, down_shift, up_shift, bias)

    def build_linearized_interval(
        self, influence: Influence, down_shift: float, up_shift: float
    ) -> BetaInterval:
        """Return the interval for a first-order `influence`, given the shifts of one more row."""
        return self.build_interval(self.compute_moments(influence), down_shift, up_shift)


@dataclass(frozen=True)
class ClusterDesign(SamplingDesign):
    """Independent clusters of dependent items: groups of rows, or images of pixels."""

    rows_per_cluster: float
    unit_name: str

    @property
    def requirement(self) -> str:
        """The reason to report when there are too few clusters for an interval."""
        return f"an interval needs {MIN_CLUSTERS} {self.unit_name}s"

    def check_sample_size(self) -> None:
        """Raise `NoInterval` if the effective number of clusters is below `MIN_CLUSTERS`."""
        if self.effective_size < MIN_CLUSTERS:
            raise NoInterval(self.requirement)

    def compute_moments(self, influence: Influence) -> InfluenceMoments:
        """Return the variance, and the magnitude of a typical cluster's influence."""
        magnitude = influence.compute_typical_magnitude()
        return InfluenceMoments(self.compute_variance(influence), magnitude)

    def build_interval(
        self, moments: InfluenceMoments, down_shift: Any, up_shift: Any, bias: float = 0.0
    ) -> BetaInterval:
        """Return the interval, given the shifts of a cluster that is all wrong or all right.

        The more clusters are observed to move the metric, the less likely such an extreme one is,
        so the shifts shrink towards a typical cluster's influence.
        """
        variance, magnitude = moments
        is_rounding_error = magnitude < 1e-9 * np.maximum(down_shift, up_shift)
        influential_count = safe_divide(variance, np.where(is_rounding_error, 0, magnitude**2), 0)

        def shrink_shift(shift: Any) -> Any:
            """Return `shift` reduced for the number of influential clusters, down to a floor."""
            floor = np.minimum(_TUNED_MIN_SHIFT_FACTOR * magnitude, shift)
            return np.maximum(floor, shift / (1 + influential_count / _TUNED_HALVING_CLUSTER_COUNT))

        return BetaInterval(variance, shrink_shift(down_shift), shrink_shift(up_shift), bias)

    def build_linearized_interval(
        self, influence: Influence, down_shift: float, up_shift: float
    ) -> BetaInterval:
        """Return the interval for a first-order `influence`, with shifts scaled to a cluster."""
        variance, magnitude = self.compute_moments(influence)
        # G / (G - 1) scales a first-order influence to a leave-one-out one.
        variance *= (self.effective_size / (self.effective_size - 1)) ** 2
        return self.build_interval(
            InfluenceMoments(variance, magnitude),
            down_shift * self.rows_per_cluster,
            up_shift * self.rows_per_cluster,
        )

    def compute_design_effect(self, influence: Influence, independent_variance: float) -> float:
        """Return a conservative ratio of the variance to that of independent rows, at least 1.

        It is the greater of the observed ratio and a prior, which falls from `rows_per_cluster` as
        more clusters have influence.
        """
        variance, magnitude = self.compute_moments(influence)
        error = variance**0.5 + CLUSTER_CONTINUITY_FACTOR * magnitude
        observed = safe_divide(error**2, independent_variance, 1)
        # With few influential clusters, assume that a cluster's rows are perfectly correlated.
        influential_count = safe_divide(variance, magnitude**2, 0)
        prior = self.rows_per_cluster / (1 + influential_count / _TUNED_HALVING_CLUSTER_COUNT)
        return float(np.max([observed, prior, 1]))
