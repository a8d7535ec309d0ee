"""Test statistics and corrections for multiple comparisons."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import special

from evalreport.utils.arrays import ALPHA
from evalreport.utils.types import Array, FloatArray

_DRAW_COUNT = 50_000


def compute_two_sided_p_value(z: Any, degrees_of_freedom: Any = None) -> FloatArray:
    """Return the two-sided p-value of a z statistic, or of t if `degrees_of_freedom` is given."""
    lower_tail_statistic = -np.abs(z)
    p: FloatArray = 2 * (
        special.ndtr(lower_tail_statistic)
        if degrees_of_freedom is None
        else special.stdtr(degrees_of_freedom, lower_tail_statistic)
    )
    return p


def compute_t_critical_value(degrees_of_freedom: Any) -> FloatArray:
    """Return the two-sided 95% critical value of Student's t."""
    value: FloatArray = special.stdtrit(degrees_of_freedom, 1 - ALPHA / 2)
    return value


def compute_mcnemar_p_value(newly_correct: Any, newly_wrong: Any) -> FloatArray:
    """Return the two-sided p-value of McNemar's exact test on the two discordant counts b and c.

    It is min(1, 2 P(X >= max(b, c))), where X ~ Binomial(b + c, 1/2).

    References
    ----------
    McNemar (1947), Psychometrika 12(2), 153-157.
    """
    p: FloatArray = np.minimum(
        2
        * compute_binomial_tail(
            np.maximum(newly_correct, newly_wrong), newly_correct + newly_wrong, 0.5
        ),
        1,
    )
    return p


def compute_binomial_tail(successes: Any, trials: Any, probability: Any) -> FloatArray:
    """Return P(X >= successes) for X ~ Binomial(trials, probability). Counts may be fractional."""
    return np.where(
        successes > 0,
        special.betainc(successes, np.maximum(trials - successes, 0) + 1, probability),
        1,
    )


def apply_holm_correction(p_values: Array, alpha: float = ALPHA) -> Array:
    """Return which hypotheses Holm's step-down method rejects. NaN p-values are not counted.

    References
    ----------
    Holm (1979), Scandinavian Journal of Statistics 6(2), 65-70.
    """
    order = np.argsort(p_values)
    test_count = np.count_nonzero(~np.isnan(p_values))
    is_rejected = np.zeros(len(p_values), dtype=bool)
    is_below_alpha = p_values[order] * (test_count - np.arange(len(order))) < alpha
    is_rejected[order] = np.logical_and.accumulate(is_below_alpha)
    return is_rejected


def compute_per_test_alpha(correlations: FloatArray) -> float:
    """Return the per-test alpha that holds the familywise error of correlated tests at `ALPHA`.

    It is simulated, never exceeds `ALPHA`, and equals it for fewer than 2 tests.
    """
    if len(correlations) < 2:
        return ALPHA
    (critical_z,) = simulate_max_z(
        correlations, lambda draws: [np.abs(draws).max(axis=0)], ALPHA, _DRAW_COUNT
    )
    return min(float(compute_two_sided_p_value(critical_z)), ALPHA)


def simulate_max_z(
    covariance: FloatArray,
    compute_maxima: Callable[[FloatArray], Sequence[Array]],
    alpha: float,
    draw_count: int,
) -> FloatArray:
    """Return the 1 - `alpha` quantile of each maximum z statistic, by seeded simulation.

    `compute_maxima` maps normal draws with this `covariance`, of shape (n_variables, draw_count),
    to the maximum z of each draw, for each family of tests.

    References
    ----------
    Westfall and Young (1993), Resampling-Based Multiple Testing: the single-step max-T method.
    """
    draws = draw_normal_samples(covariance, draw_count)
    quantiles: FloatArray = np.quantile(compute_maxima(draws), 1 - alpha, axis=1)
    return quantiles


def draw_normal_samples(covariance: FloatArray, draw_count: int) -> FloatArray:
    """Return seeded draws from N(0, `covariance`), of shape (n_variables, draw_count)."""
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    root = (eigenvectors * np.sqrt(eigenvalues.clip(0))) @ eigenvectors.T
    draws: FloatArray = root @ np.random.default_rng(0).standard_normal((len(root), draw_count))
    return draws
