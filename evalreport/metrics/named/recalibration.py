"""Cox's logistic regression of the outcome on the log-odds: the calibration slope and intercept."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evalreport.aggregation.rows import RowData
from evalreport.metrics.base import UndefinedMetric
from evalreport.metrics.catalog import MetricDescription
from evalreport.metrics.named.base import BinaryScoreMetric
from evalreport.stats.interval_methods import IntervalMethod, SymmetricInterval
from evalreport.utils.arrays import Z_CRITICAL, compute_dot_product
from evalreport.utils.parallel import parallel_map, split_for_cache
from evalreport.utils.types import Array, FloatArray
from evalreport.variance.sample import Sample

_MAX_ITERATIONS = 60
# Multiples of the typical influence that are added to the margin, tuned for coverage.
_TUNED_ROW_PADDING, _TUNED_GROUP_PADDING = 1.5, 2.5


class RecalibrationFit(NamedTuple):
    """The coefficients of a logistic regression of the outcome on the log-odds."""

    intercept: float
    slope: float
    sensitivity: tuple[float, float]
    """The coefficient's change per unit of residual is this line in the log-odds."""

    def compute_gradient(self, log_odds: FloatArray, outcomes: Array) -> FloatArray:
        """Return the derivative of the slope, or else the intercept, by each row's weight."""
        gradient = np.empty(len(log_odds))
        for chunk in split_for_cache(len(gradient)):
            x = log_odds[chunk]
            residuals = outcomes[chunk] - _compute_logistic(x, self.intercept, self.slope)
            gradient[chunk] = residuals * (self.sensitivity[0] + self.sensitivity[1] * x)
        return gradient


def _compute_logistic(x: FloatArray, intercept: float, slope: float) -> FloatArray:
    """Return 1 / (1 + exp(-(intercept + slope x))), without overflow."""
    probability: FloatArray = 0.5 + 0.5 * np.tanh(x * (slope / 2) + intercept / 2)
    return probability


def fit_recalibration(
    log_odds: FloatArray, outcomes: Array, weights: FloatArray, *, holds_slope: bool
) -> RecalibrationFit:
    """Fit logit P(y) = a + b `log_odds` by Newton's method, with b = 1 if `holds_slope`.

    Raise `UndefinedMetric` if no finite coefficients fit.

    References
    ----------
    Cox (1958), Biometrika 45(3-4), 562-565.
    """
    _check_overlap(log_odds, outcomes, weights, holds_slope)
    total = weights.sum()
    center = (
        0.0
        if holds_slope
        else float(np.clip(compute_dot_product(log_odds, weights) / total, -9, 9))
    )
    coefficients = np.array([center, 1.0])

    def compute_derivatives(chunk: slice) -> list[float]:
        """Return the log-likelihood's gradient and negative Hessian (00, 01, 11) on `chunk`."""
        x = log_odds[chunk] - center
        probability = _compute_logistic(x, *coefficients)
        residuals, variance = (
            (outcomes[chunk] - probability) * weights[chunk],
            weights[chunk] * probability,
        )
        variance *= 1 - probability
        if holds_slope:
            return [residuals.sum(), 0, variance.sum(), 0, 0]
        return [
            residuals.sum(),
            compute_dot_product(residuals, x),
            variance.sum(),
            compute_dot_product(variance, x),
            compute_dot_product(variance * x, x),
        ]

    step, ascent = np.zeros(2), math.inf
    for _ in range(_MAX_ITERATIONS):
        sums = np.sum(
            parallel_map(compute_derivatives, split_for_cache(len(weights)), len(weights)), axis=0
        )
        score, (hessian_00, hessian_01, hessian_11) = sums[:2], sums[2:]
        if score @ step < -ascent / 2:  # The last step overshot the maximum.
            step, ascent = step / 2, ascent / 2
            coefficients = coefficients - step
            continue
        inverse = np.linalg.pinv(
            np.array([[hessian_00, hessian_01], [hessian_01, hessian_11]]), rcond=1e-30
        )
        step = inverse @ score
        step /= max(np.abs(step).max() / max(np.abs(coefficients).max(), 2), 1)
        coefficients, ascent = coefficients + step, score @ step
        if np.abs(step).max() < 1e-5 and np.abs(score).max() < 1e-3 * total:
            offset, coefficient = inverse[0 if holds_slope else 1]
            return RecalibrationFit(
                float(coefficients[0] - coefficients[1] * center),
                float(coefficients[1]),
                (offset - coefficient * center, coefficient),
            )
    raise UndefinedMetric("the regression does not converge")


def _check_overlap(
    log_odds: FloatArray, outcomes: Array, weights: FloatArray, holds_slope: bool
) -> None:
    """Raise `UndefinedMetric` if the likelihood has no finite maximum.

    That is so if a class is absent or, unless `holds_slope` fixes the slope at 1, if the classes'
    `log_odds` do not overlap.
    """
    positive_log_odds, negative_log_odds = (
        np.compress(is_in_class & (weights > 0), log_odds) for is_in_class in (outcomes, ~outcomes)
    )
    if not len(positive_log_odds) or not len(negative_log_odds):
        raise UndefinedMetric("y must contain both classes")
    if not holds_slope and (
        positive_log_odds.min() >= negative_log_odds.max()
        or positive_log_odds.max() <= negative_log_odds.min()
    ):
        raise UndefinedMetric("the scores are all the same, or separate the classes perfectly")


@dataclass(frozen=True)
class Recalibration(BinaryScoreMetric):
    """The calibration slope or, with the slope fixed at 1, the calibration intercept."""

    holds_slope: bool

    def _get_fit(self, rows: RowData) -> RecalibrationFit:
        """Return the regression on `rows`, which is fitted once and cached."""
        key = self.description.key
        if key not in rows.cache:
            rows.cache[key] = fit_recalibration(
                rows.log_odds, rows.is_positive, rows.weights, holds_slope=self.holds_slope
            )
        fit: RecalibrationFit = rows.cache[key]
        return fit

    def compute_from_rows(self, rows: RowData) -> float:
        """Return the fitted intercept if the slope is held fixed, else the fitted slope."""
        return self._get_fit(rows).intercept if self.holds_slope else self._get_fit(rows).slope

    def compute_gradient(self, rows: RowData) -> FloatArray:
        """Return the derivative of the coefficient with respect to each row's weight."""
        return self._get_fit(rows).compute_gradient(rows.log_odds, rows.is_positive)

    def build_row_interval(self, units: Sample) -> IntervalMethod:
        """Return a padded Wald interval, since a few outliers dominate the variance."""
        influence = units.compute_influence(self.compute_gradient(units.rows))
        factor = _TUNED_ROW_PADDING if units.rows.groups is None else _TUNED_GROUP_PADDING
        error = math.sqrt(units.design.compute_variance(influence))
        return SymmetricInterval(
            Z_CRITICAL * error + factor * influence.compute_typical_magnitude()
        )


SLOPE = Recalibration(
    MetricDescription(
        "calibration_slope",
        "Calibration slope",
        "The ideal is 1. Below 1 the model is overconfident, and above 1 underconfident.",
        "b in logit P(y) = a + b logit p",
        target=1,
    ),
    holds_slope=False,
    needs="probabilities",
    range=(-math.inf, math.inf),
)
INTERCEPT = Recalibration(
    MetricDescription(
        "calibration_intercept",
        "Calibration intercept",
        "The ideal is 0. Below 0 the probabilities are too high on average, and above 0 too low.",
        "a in logit P(y) = a + logit p",
        target=0,
    ),
    holds_slope=True,
    needs="probabilities",
    range=(-math.inf, math.inf),
)
