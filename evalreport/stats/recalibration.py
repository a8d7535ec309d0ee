"""A flexible estimate of the probability of a binary outcome given a score."""

import numpy as np

from evalreport.utils.arrays import safe_divide, sum_by_group
from evalreport.utils.types import Array, FloatArray

# All of these constants are tuned.
_BIN_COUNT = 512
_MAX_SEGMENTS = 24
_SPLINE_PENALTY = 0.25
"""The precision of the normal prior on each spline coefficient, in log-odds."""
_LINEAR_PENALTY = 0.01
"""The same for the intercept and the slope. It keeps them finite if the classes separate."""
_MAX_ITERATIONS = 50
_MAX_STEP = 2.0
_TOLERANCE = 1e-6


class Recalibration:
    """A ridge logistic regression on the score and on a linear spline of its rank.

    log-odds = a + b × score + Σ c_k B_k(rank). The linear term fits calibrated or temperature-
    scaled log-odds exactly. The spline absorbs any other distortion, such as a random forest's,
    so that a residual does not depend on the score. It is fitted to quantile bins of the scores.

    Parameters
    ----------
    scores, outcomes, weights : ndarray of shape (n_entries,)
        Log-odds or decision values, boolean outcomes, and the weights that define the ranks.
        Both outcomes have the same total weight in the ranks, so a rare one gets enough knots.
    """

    def __init__(self, scores: FloatArray, outcomes: Array, weights: FloatArray) -> None:
        self._outcomes = outcomes
        outcome_weights = sum_by_group(outcomes.astype(np.intp), weights, 2)
        shares = safe_divide(weights, 2 * outcome_weights[outcomes.astype(np.intp)], 0)
        distinct_scores, score_indices = np.unique(scores, return_inverse=True)
        score_shares = sum_by_group(score_indices, shares, len(distinct_scores))
        midranks = score_shares.cumsum() - score_shares / 2
        bins = np.minimum(midranks * _BIN_COUNT, _BIN_COUNT - 1).astype(np.int16)
        self._bins = bins[score_indices]
        low, median, high = np.interp([0.1, 0.5, 0.9], midranks, distinct_scores)
        self._scaled_scores = (scores - median) / ((high - low) / 4 or 1)

    def fit_predict(self, weights: FloatArray) -> FloatArray:
        """Fit to entries with `weights`, which count effective rows, and return all log-odds."""
        # Each (outcome, bin) cell is one observation, at the mean score of its entries.
        cells = self._bins + _BIN_COUNT * self._outcomes
        cell_weights = sum_by_group(cells, weights, 2 * _BIN_COUNT)
        score_sums = sum_by_group(cells, weights * self._scaled_scores, 2 * _BIN_COUNT)
        minority_count = cell_weights.reshape(2, -1).sum(axis=1).min()
        segment_count = int(np.clip(np.cbrt(minority_count), 2, _MAX_SEGMENTS))
        knot_distances = np.linspace(0, segment_count, _BIN_COUNT)[:, None] - np.arange(
            segment_count + 1
        )
        spline_basis = np.maximum(1 - np.abs(knot_distances), 0)
        design = np.column_stack(
            [
                np.ones(2 * _BIN_COUNT),
                safe_divide(score_sums, cell_weights, 0),
                np.tile(spline_basis, (2, 1)),
            ]
        )
        penalties = np.repeat([_LINEAR_PENALTY, _SPLINE_PENALTY], [2, segment_count + 1])
        intercept, slope, *spline = _fit_ridge_logistic(
            design, np.repeat([0.0, 1.0], _BIN_COUNT), cell_weights, penalties
        )
        offsets = intercept + spline_basis @ spline
        log_odds: FloatArray = offsets.take(self._bins) + slope * self._scaled_scores
        return log_odds


def _fit_ridge_logistic(
    design: FloatArray, outcomes: FloatArray, weights: FloatArray, penalties: FloatArray
) -> FloatArray:
    """Minimize the weighted log loss + Σ penalty × coefficient² / 2 by damped Newton steps."""
    from scipy import special  # Imported here so that `evaluate` does not load SciPy.

    coefficients = np.zeros(design.shape[1])
    for _ in range(_MAX_ITERATIONS):
        probabilities = special.expit(design @ coefficients)
        gradient = design.T @ (weights * (outcomes - probabilities)) - penalties * coefficients
        curvature = weights * probabilities * (1 - probabilities)
        step = np.linalg.solve((design.T * curvature) @ design + np.diag(penalties), gradient)
        step_size = np.abs(step).max()
        coefficients += step / max(step_size / _MAX_STEP, 1)
        if step_size < _TOLERANCE:
            break
    return coefficients
