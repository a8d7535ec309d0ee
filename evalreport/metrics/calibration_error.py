"""The expected calibration error (ECE), with an interval that allows for its bias."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from evalreport.aggregation.score_sums import RESIDUAL_KEY, CalibrationSums
from evalreport.metrics.base import (
    ComparedEvaluation,
    ConstantPredictor,
    Metric,
    MetricInputs,
    MetricValue,
    describe_missing_scores,
    get_positive_label_key,
)
from evalreport.metrics.conventions import get_metric_conventions
from evalreport.schema.input_schema import InputSchema
from evalreport.stats.interval_methods import BetaInterval, IntervalMethod
from evalreport.stats.sampling_design import NoInterval
from evalreport.utils.arrays import (
    Z_CRITICAL,
    compute_dot_product,
    count_effective_units,
    safe_divide,
)
from evalreport.utils.types import FloatArray
from evalreport.variance.sample import Sample

_MIN_UNITS, _TUNED_PRIOR_UNITS = 8, 5
_NORMAL = NormalDist()
# In standard errors: a bin's true gaps, and what folding at zero adds to each on average.
_GAPS = np.linspace(0, 5, 101)
_FOLDING_BIASES = np.array([2 * (_NORMAL.pdf(gap) - gap * _NORMAL.cdf(-gap)) for gap in _GAPS])


@dataclass(frozen=True)
class _CalibrationErrorInterval(IntervalMethod):
    """The interval of a sum of absolute gaps, which sampling noise biases upwards."""

    variance: float
    shift: float
    """The effect of one more misclassified row."""
    error: float
    bias: float
    noise: float
    """The sum of the bins' standard errors."""

    def compute_bounds(self, value: Any, limits: tuple[float, float] = (0, 1)) -> FloatArray:
        """Return the lower and upper bound of ECE, corrected for the estimate's upward bias."""
        margin = Z_CRITICAL * math.sqrt(self.variance)
        _, high = BetaInterval(self.variance, up_shift=self.shift).compute_bounds(value, limits)
        high = max(float(high), self.error + margin)  # A Beta's upper bound collapses near 0.
        # Gaps far below the noise, as after fitting to these rows, are no evidence.
        high = max(_remove_folding_bias(high, self.noise), self.error + self.shift, margin)
        return np.array([self.error - margin - self.bias - self.shift, high]).clip(*limits)


class CalibrationError(Metric):
    """The sum over bins of |Σw(y - p)| / Σw.

    References
    ----------
    Naeini, Cooper and Hauskrecht (2015), AAAI, 2901-2907.
    """

    def compute_value(self, data: MetricInputs) -> MetricValue:
        """Compute Σ |predicted - observed| over the bins, divided by the total weight."""
        assert data.state.score_sums is not None and data.state.score_sums.calibration is not None
        bins = CalibrationSums(*data.state.score_sums.calibration)
        return MetricValue(float(np.abs(bins.predicted - bins.observed).sum() / bins.weight.sum()))

    def build_interval(self, units: Sample, per_class: Mapping[str, FloatArray]) -> IntervalMethod:
        """Return the interval, which models each bin's absolute gap as a folded normal.

        Raise `NoInterval` if a unit's probabilities are dependent, or with fewer than `_MIN_UNITS`
        effective units.
        """
        assert units.state.score_sums is not None and units.state.score_sums.calibration is not None
        if reason := get_metric_conventions(units.schema.task).describe_dependent_probabilities():
            raise NoInterval(reason)
        if units.effective_size < _MIN_UNITS:
            raise NoInterval(f"an interval needs {_MIN_UNITS} {units.schema.sampling_unit_noun}s")
        bins, inflation = (
            CalibrationSums(*units.state.score_sums.calibration),
            compute_calibration_design_effect(units),
        )
        total, totals = bins.weight.sum(), units.counts.totals
        gaps = (bins.observed - bins.predicted) / total
        independent_counts = (
            bins.row_count * units.counts.effective_unit_count / totals.unit_count / inflation
        )
        squares = _shrink_squared_residuals(bins, independent_counts)
        row_variances, error = squares / total**2, np.abs(gaps).sum()
        # What groups add to the variance may be shared between bins, and then does not fold.
        variance = inflation * _compute_folded_variance(gaps, row_variances)
        # The rows' signed residuals r vary about the error e, and not about 0:
        # Σw²(r - e)² = Σw²r² - e(2Σw²r - eΣw²).
        centering = error * (
            2 * compute_dot_product(np.sign(gaps), bins.residuals)
            - error * totals.squared_weight_sum
        )
        variance *= max(1 - float(safe_divide(centering, squares.sum(), 0)), 0)
        shift = units.count_model.error_weight_ratio / (units.counts.effective_unit_count + 1)
        return _CalibrationErrorInterval(
            variance,
            shift=shift,
            error=error,
            bias=_estimate_folding_bias(gaps, inflation * row_variances),
            noise=float(np.sqrt(row_variances).sum()),
        )

    def compute_constant_value(self, predictor: ConstantPredictor) -> float:
        """Return 0, or NaN if the constant predictor has no distribution."""
        return math.nan if predictor.distribution is None else 0.0

    def get_incomparability_reason(
        self, candidate: ComparedEvaluation, baseline: ComparedEvaluation
    ) -> str | None:
        """Return a reason if the positive classes differ, else None."""
        if get_positive_label_key(candidate.schema) != get_positive_label_key(baseline.schema):
            return "the two reports have different positive classes"
        return None

    def _check_scores(self, schema: InputSchema) -> str | None:
        """Return a reason if the required scores are missing, else None."""
        return describe_missing_scores(self.needs, schema, for_each_class=False)


def _estimate_folding_bias(gaps: FloatArray, variances: FloatArray) -> float:
    """Return the bias from taking absolute values. It is unbiased where a true gap is 0."""
    return float(
        (np.sqrt(3 * variances / math.pi) * _compute_zero_proximity(gaps, 2 * variances)).sum()
    )


def _remove_folding_bias(mean: float, noise: float) -> float:
    """Return the greatest true ECE whose estimate has the expectation `mean`.

    `noise` is the sum of the bins' standard errors. The bias is least if every gap is the same
    multiple of its standard error.
    """
    return mean - noise * float(np.interp(mean, noise * (_GAPS + _FOLDING_BIASES), _FOLDING_BIASES))


def _compute_folded_variance(gaps: FloatArray, variances: FloatArray) -> float:
    """Return the variance of Σ|gap|, which is lower by up to the fraction 2 / π near gaps of 0."""
    confidence = 1 - 1 / max(count_effective_units(np.sqrt(variances)), 1) ** 2
    return float(
        (
            variances
            * (1 - 2 / math.pi * confidence * _compute_zero_proximity(gaps, 8 * variances))
        ).sum()
    )


def _compute_zero_proximity(gaps: FloatArray, scale: FloatArray) -> FloatArray:
    """Return exp(-gap² / (2 scale)). The scales are tuned with benchmarks/calibration.py."""
    return np.exp(-safe_divide(gaps**2, 2 * scale, 0))


def _shrink_squared_residuals(bins: CalibrationSums, units: FloatArray) -> FloatArray:
    """Return each bin's Σw²(y - p)², raised towards Σw²p(1 - p) if it has few units.

    `units` has each bin's effective number of independent units.
    """
    data_weight = units / (units + _TUNED_PRIOR_UNITS)
    shortfall: FloatArray = np.maximum(bins.bernoulli_variance - bins.squared_residuals, 0)
    return bins.squared_residuals + (1 - data_weight) * shortfall


def compute_calibration_design_effect(units: Sample) -> float:
    """Return the groups' variance inflation of the residuals or the log loss, at least 1."""
    groups, effect = units.state.groups, 1.0
    for key in (RESIDUAL_KEY, "log_loss"):
        if groups is not None and key in groups.means:
            influences = groups.means[key].compute_influences()
            row_variance = units.state.means[key].variance
            effect = max(
                effect,
                float(safe_divide(compute_dot_product(influences, influences), row_variance, 1)),
            )
    return effect
