"""Multiple comparisons with the best, after Edwards and Hsu, for any covariance."""

from typing import NamedTuple

import numpy as np
from scipy import special

from evalreport.stats.inference import simulate_max_z
from evalreport.utils.arrays import Z_CRITICAL, safe_divide
from evalreport.utils.types import Array, FloatArray

# Tuned: the probability of excluding the true best. No critical value is below `Z_CRITICAL`,
# since either of two equal entries can win, and each then gets half of the 5% error rate.
_ALPHA = 0.04
# Tuned: the range of the number of draws, and the target for draws × entries².
_DRAW_COUNT_RANGE = 2000, 20_000
_SIMULATION_BUDGET = 2e7


class GapErrors(NamedTuple):
    """The sampling error of each pairwise difference. Each field is (n_entries, n_entries)."""

    variances: FloatArray
    """NaN where the variance is unknown."""
    degrees_of_freedom: FloatArray
    continuity_corrections: FloatArray
    """The continuity correction."""


def compute_gaps_to_best(
    values: FloatArray, covariance: FloatArray, gaps: GapErrors
) -> tuple[FloatArray, FloatArray]:
    """Return simultaneous (low, high) confidence bounds on each value minus the true best value.

    Higher values are better. An entry may be the best if its high bound is 0.

    References
    ----------
    Edwards and Hsu (1983), Journal of the American Statistical Association 78(384), 965-971.
    """
    tail_probabilities = special.ndtr(-_compute_critical_values(covariance))[:, None]
    margins = (
        -special.stdtrit(gaps.degrees_of_freedom, tail_probabilities) * np.sqrt(gaps.variances)
        + gaps.continuity_corrections
    )
    margins = np.where(np.isnan(margins), np.inf, margins)
    np.fill_diagonal(margins, 0)
    differences = values[:, None] - values
    high = (differences + margins).min(axis=1)
    high[high > -1e-12] = 0
    low = (differences - margins.T)[:, high == 0].min(axis=1)
    return np.minimum(low, high), high


def _compute_critical_values(covariance: FloatArray) -> FloatArray:
    """Return each entry's critical z for its largest deficit, if all true values are equal.

    The values come from a seeded simulation of normal draws with this `covariance`. None is below
    `Z_CRITICAL`, which two entries get with no simulation.
    """
    entry_count = len(covariance)
    if entry_count == 2:
        return np.full(2, Z_CRITICAL)
    entry_variances = covariance.diagonal()
    scale = np.sqrt(entry_variances.max()) or 1.0
    variances = (entry_variances[:, None] + entry_variances - 2 * covariance) / scale**2
    inverse_errors = safe_divide(1.0, np.sqrt(variances * (variances > 1e-9)), 0).astype(np.float32)

    def compute_max_deficits(draws: FloatArray) -> list[Array]:
        """Return, for each entry, the largest z by which another exceeds it in each draw."""
        scaled = ((draws - draws.mean(axis=0)) / scale).astype(np.float32)
        return [
            ((scaled - scaled[i]) * inverse_errors[i, :, None]).max(axis=0)
            for i in range(entry_count)
        ]

    draw_count = int(np.clip(_SIMULATION_BUDGET / entry_count**2, *_DRAW_COUNT_RANGE))
    quantiles = simulate_max_z(covariance, compute_max_deficits, _ALPHA, draw_count)
    return np.maximum(quantiles, Z_CRITICAL).astype(np.float64)
