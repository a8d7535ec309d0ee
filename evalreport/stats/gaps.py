"""Intervals of the largest difference and the smallest ratio among several proportions.

The extreme pair is selected on the data, which overstates the gap. The bound towards equality is
therefore simultaneous over all pairs. The other bound needs no correction, since it holds whenever
that of the truly extreme pair does.

References
----------
Zou and Donner (2008), Statistics in Medicine 27(10), 1693-1702.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from evalreport.utils.arrays import ALPHA, safe_divide
from evalreport.utils.types import FloatArray


class Proportions(NamedTuple):
    """Estimates of one proportion in each of several populations."""

    values: FloatArray
    compute_bounds: Callable[[float], FloatArray]
    """Maps a two-sided error rate to the lower and upper bounds, shape (2, len(values))."""
    correlations: FloatArray | float = 0.0
    """Between the estimates, shape (len(values), len(values))."""


def compute_ratio_lower_bound(
    numerator: Any, numerator_low: Any, denominator: Any, denominator_high: Any, correlation: Any
) -> FloatArray:
    """Return the lower bound of p / q, from a lower bound l of p and an upper bound u of q.

    It is the R at which the lower bound of p - R q is 0, by the method of variance estimates
    recovery: a / (c + sqrt(c² - a b)), with a = l (2p - l), b = u (2q - u) and
    c = p q - ρ (p - l) (u - q). `correlation`, ρ, must not be positive.
    """
    a = numerator_low * (2 * numerator - numerator_low)
    b = denominator_high * (2 * denominator - denominator_high)
    c = numerator * denominator - correlation * (numerator - numerator_low) * (
        denominator_high - denominator
    )
    return safe_divide(a, c + np.sqrt(np.maximum(c**2 - a * b, 0)), 0)


def compute_difference_interval(families: Sequence[Proportions]) -> tuple[float, float]:
    """Return the 95% interval of the largest difference within any of `families`.

    A pair's lower bound is p - q - sqrt(a² + b² - 2 ρ a b), for the margins a of p and b of q.
    """

    def compute_lower_bounds(family: Proportions, alpha: float) -> FloatArray:
        """Return the lower bound of the difference for each ordered pair."""
        values = family.values
        low, high = family.compute_bounds(alpha)
        down, up = (values - low)[:, None], high - values
        margins = np.sqrt(down**2 + up**2 - 2 * _get_correlations(family) * down * up)
        return _drop_diagonal(values[:, None] - values - margins)

    alpha = ALPHA / sum(map(_count_pairs, families))
    low = max(compute_lower_bounds(family, alpha).max() for family in families)
    high = -min(compute_lower_bounds(family, ALPHA).min() for family in families)
    return max(float(low), 0.0), min(float(high), 1.0)


def compute_ratio_interval(family: Proportions) -> tuple[float, float]:
    """Return the 95% interval of the smallest proportion divided by the largest."""

    def compute_lower_bounds(alpha: float) -> FloatArray:
        """Return the lower bound of the ratio for each ordered pair."""
        values = family.values
        low, high = family.compute_bounds(alpha)
        return _drop_diagonal(
            compute_ratio_lower_bound(
                values[:, None], low[:, None], values, high, _get_correlations(family)
            )
        )

    largest_ratio_low = compute_lower_bounds(ALPHA / _count_pairs(family)).max()
    return float(compute_lower_bounds(ALPHA).min()), 1 / max(float(largest_ratio_low), 1.0)


def _count_pairs(family: Proportions) -> int:
    """Return the number of unordered pairs, which is Bonferroni's divisor."""
    return len(family.values) * (len(family.values) - 1) // 2


def _get_correlations(family: Proportions) -> Any:
    """Return `family.correlations` with positive values set to 0, so that none narrows a bound."""
    return np.minimum(family.correlations, 0)


def _drop_diagonal(matrix: FloatArray) -> FloatArray:
    """Return the off-diagonal entries of the square `matrix`, as a flat array."""
    return matrix[~np.eye(len(matrix), dtype=bool)]
