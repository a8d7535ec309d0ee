"""Confidence intervals and p-values for the difference between two models."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from evalreport.stats.inference import compute_t_critical_value, compute_two_sided_p_value
from evalreport.stats.sampling_design import CLUSTER_CONTINUITY_FACTOR
from evalreport.utils.arrays import Z_CRITICAL, safe_divide
from evalreport.utils.types import FloatArray


class DifferenceTest(NamedTuple):
    """A difference with its 95% confidence interval and its two-sided p-value.

    The fields are scalars, or arrays over classes or slices. NaN means that there was no test.
    """

    difference: Any
    low: Any
    high: Any
    p_value: Any

    def clip_interval(self, span: float) -> "DifferenceTest":
        """Clip the interval to ±`span`, the width of the metric's range."""
        return self._replace(low=np.maximum(self.low, -span), high=np.minimum(self.high, span))

    def inflate_error(self, factor: float) -> "DifferenceTest":
        """Return the test with its standard error multiplied by `factor`.

        The difference is unchanged. The p-value is rescaled as that of a z statistic.
        """
        if factor == 1:
            return self
        low = self.difference + factor * (self.low - self.difference)
        high = self.difference + factor * (self.high - self.difference)
        z = special.ndtri(np.maximum(self.p_value, 1e-300) / 2)
        return DifferenceTest(self.difference, low, high, compute_two_sided_p_value(z / factor))

    def split_elements(self) -> list["DifferenceTest"]:
        """Split array fields into one scalar test for each element."""
        return [DifferenceTest(*row) for row in np.transpose(self).tolist()]


def compare_independent_intervals(
    candidate: Any, candidate_bounds: Any, baseline: Any, baseline_bounds: Any
) -> DifferenceTest:
    """Test an unpaired difference by adding the margins of both intervals in quadrature.

    The difference is `candidate - baseline`, and each `*_bounds` is a 95% (low, high) pair.

    References
    ----------
    Newcombe (1998), Statistics in Medicine 17(8), 873-890.
    """
    difference = candidate - baseline
    candidate_low, candidate_high = candidate_bounds
    baseline_low, baseline_high = baseline_bounds
    lower_margin = np.hypot(candidate - candidate_low, baseline_high - baseline)
    upper_margin = np.hypot(candidate_high - candidate, baseline - baseline_low)
    margin_towards_zero = np.where(difference > 0, lower_margin, upper_margin)
    z = np.where(
        np.isnan(margin_towards_zero),
        np.nan,
        safe_divide(difference * Z_CRITICAL, margin_towards_zero, 0),
    )
    return DifferenceTest(
        difference,
        difference - lower_margin,
        difference + upper_margin,
        compute_two_sided_p_value(z),
    )


def run_t_test(
    difference: Any, standard_error: Any, continuity_correction: Any, degrees_of_freedom: Any
) -> DifferenceTest:
    """Test (|difference| - continuity_correction) / standard_error against Student's t.

    If `degrees_of_freedom` is None, it is a z test. The interval's margin includes the correction.
    The p-value is NaN if that margin is not finite.
    """
    quantile = (
        Z_CRITICAL if degrees_of_freedom is None else compute_t_critical_value(degrees_of_freedom)
    )
    margin = quantile * standard_error + continuity_correction
    excess = np.maximum(np.abs(difference) - continuity_correction, 0)
    z = np.where(excess > 1e-12, safe_divide(excess, standard_error, np.inf), 0)
    p_value = compute_two_sided_p_value(
        np.where(np.isfinite(margin), z, np.nan), degrees_of_freedom
    )
    return DifferenceTest(difference, difference - margin, difference + margin, p_value)


def run_cluster_t_test(
    difference: Any, standard_error: Any, typical_magnitude: Any, cluster_count: Any
) -> DifferenceTest:
    """Run a t test with `cluster_count` - 1 degrees of freedom, or give NaN below 3 clusters.

    `cluster_count` is the effective number of clusters. The continuity correction is
    `CLUSTER_CONTINUITY_FACTOR` times `typical_magnitude`, the size of one cluster's influence.
    """
    degrees_of_freedom = np.where(cluster_count >= 3, cluster_count - 1, np.nan)
    return run_t_test(
        difference,
        standard_error,
        CLUSTER_CONTINUITY_FACTOR * typical_magnitude,
        degrees_of_freedom,
    )


def run_block_t_test(
    difference: float, block_influences: FloatArray, padding: float, degrees_of_freedom: float
) -> DifferenceTest:
    """Run a t test of a paired `difference`, from the influence d of B independent blocks on it.

    The variance is B / (B - 1) Σd² + `padding`², for centered d. Where few units differ between
    the models, the difference is discrete. The continuity correction is then the size of one
    unit's influence, which is √(k / Σd²) for the fourth cumulant k = Σd⁴ - 3 (Σd²)² / B. That is
    about 0 where many units differ, and the correction is at least `padding`.

    Parameters
    ----------
    difference : float
        The candidate's value minus the baseline's.
    block_influences : ndarray of shape (n_blocks,)
        The candidate's block sums minus the baseline's.
    padding : float
        How far one more row could move the metric. The blocks show no variance in a small class
        whose rows all changed the same way.
    degrees_of_freedom : float
        At most B - 1.
    """
    variance, correction = estimate_block_error(block_influences, padding)
    return run_t_test(difference, np.sqrt(variance), correction, degrees_of_freedom)


def estimate_block_error(block_influences: FloatArray, padding: Any) -> tuple[Any, Any]:
    """Return the variance and the continuity correction of `run_block_t_test`.

    The blocks are the last axis of `block_influences`.
    """
    block_count = block_influences.shape[-1]
    squares = np.square(block_influences - block_influences.mean(axis=-1, keepdims=True))
    square_sum = squares.sum(axis=-1)
    variance = square_sum * block_count / (block_count - 1) + padding**2
    shares = safe_divide(squares, square_sum[..., None], 0)
    concentration = np.square(shares).sum(axis=-1) - 3 / block_count
    unit_influence = np.sqrt(square_sum * np.maximum(concentration, 0))
    return variance, np.maximum(unit_influence, padding)
