"""The regression metrics that are smooth functions of `ErrorSums`."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from evalreport.aggregation.rows import RowData
from evalreport.aggregation.statistics import SufficientStatistics
from evalreport.metrics.base import (
    ConstantPredictor,
    Metric,
    MetricInputs,
    MetricValue,
    UndefinedMetric,
)
from evalreport.metrics.catalog import MetricDescription
from evalreport.stats.influence import Influence
from evalreport.stats.interval_methods import IntervalMethod
from evalreport.stats.quantiles import EmpiricalDistribution
from evalreport.stats.sampling_design import NoInterval
from evalreport.tasks.regression.error_sums import ErrorSums, Term, compute_term, get_error_sums
from evalreport.tasks.regression.intervals import ExtremeUnitInterval, check_sample_size
from evalreport.tasks.regression.order_statistics import get_target_distribution
from evalreport.utils import formatting
from evalreport.utils.arrays import compute_dot_product, safe_divide
from evalreport.utils.parallel import split_for_cache
from evalreport.utils.types import FloatArray
from evalreport.variance.aligned import AlignedModel
from evalreport.variance.sample import Sample
from evalreport.variance.task_sampling import STREAMED_GROUPS

# Tuned for coverage with benchmarks/regression.py: the part of an extreme unit's effect that a
# side allows for, where the units that a sample lacks are not known to lie on that side.
_TUNED_TWO_SIDED_SHIFT = 0.5
# Tuned likewise: where a tail counts as heavy, and the limit of its shift in units of n^(-1/3).
_TUNED_LIGHT_TAIL_RATIO = 1.5
_TUNED_MAX_TAIL_SHIFT = 1.2
_BASIS = np.eye(len(Term))


class SmoothMetric(Metric):
    """A metric whose interval is built on a working scale, such as its logarithm."""

    has_squared_errors: ClassVar[bool] = False
    """Whether the working scale is the logarithm of a sum of squared errors, plus other terms."""
    group_shift_factors: ClassVar[tuple[float, float]] = _TUNED_TWO_SIDED_SHIFT, 1.0
    """The part of the most extreme group's influence that each side allows for."""

    @abstractmethod
    def compute_from_sums(self, sums: ErrorSums) -> float:
        """Return the value, or raise `UndefinedMetric`."""

    @abstractmethod
    def compute_gradient(self, sums: ErrorSums) -> FloatArray:
        """Return the derivative on the working scale with respect to each of `sums.sums`."""

    @abstractmethod
    def compute_slope(self, value: float) -> float:
        """Return the metric's derivative with respect to the working scale, at `value`."""

    @abstractmethod
    def apply_offsets(self, value: float, offsets: FloatArray) -> FloatArray:
        """Return the values that lie `offsets` from `value` on the working scale."""

    @abstractmethod
    def compute_extreme_effects(self, sums: ErrorSums) -> FloatArray:
        """Return n times the downward and upward shift that one more extreme row would cause."""

    def compute_value(self, data: MetricInputs) -> MetricValue:
        """Compute the value from the sums."""
        return MetricValue(self.compute_from_sums(get_error_sums(data.state)))

    def build_interval(self, units: Sample, per_class: Mapping[str, FloatArray]) -> IntervalMethod:
        """Return the interval from the linearized variance over the rows or the groups."""
        check_sample_size(units)
        sums = get_error_sums(units.state)
        shifts = self.compute_extreme_effects(sums) / units.counts.effective_unit_count
        unit_count = units.effective_size
        if units.state.groups is None:
            gradient = self.compute_gradient(sums)
            variance = max(float(gradient @ sums.products @ gradient), 0)
        else:
            influences = self._compute_group_influences(units.state)
            variance = float(np.square(influences).sum())
            extremes = np.array([-influences.min(), influences.max()])
            shifts = np.maximum(shifts, extremes * self.group_shift_factors)
        if self.has_squared_errors:
            shifts[1] = _scale_shift_for_tail(shifts[1], unit_count)
        return ExtremeUnitInterval(variance, shifts, unit_count, self.apply_offsets)

    def compute_influence(self, model: AlignedModel) -> Influence | None:
        """Return each row's or group's first-order influence, or None if it is undefined."""
        state = model.units.state
        try:
            check_sample_size(model.units)
            slope = self.compute_slope(self.compute_from_sums(get_error_sums(state)))
        except (NoInterval, UndefinedMetric):
            return None
        return Influence.from_rows(slope * self._compute_row_influences(state), model.groups)

    def _compute_row_influences(self, state: SufficientStatistics) -> FloatArray:
        """Return each kept row's influence on the working scale."""
        assert state.rows is not None
        sums, pairs = get_error_sums(state), state.rows.record.numeric_pairs
        gradient = self.compute_gradient(sums)
        influences = np.zeros(len(pairs))
        for rows in split_for_cache(len(pairs)):
            chunk = pairs.select_rows(rows)
            for term in map(Term, np.flatnonzero(gradient).tolist()):
                influences[rows] += gradient[term] * compute_term(chunk, term, sums.center)
        weights = state.rows.record.weights
        return influences if weights is None else influences * weights

    def _compute_group_influences(self, state: SufficientStatistics) -> FloatArray:
        """Return each group's influence on the working scale, or raise `NoInterval`."""
        if state.rows is None:
            raise NoInterval(STREAMED_GROUPS)
        return Influence.from_rows(self._compute_row_influences(state), state.rows.groups).values


def _scale_shift_for_tail(shift: float, unit_count: float) -> float:
    """Return the upward `shift` of a log mean squared error, enlarged if the tail is heavy.

    The largest of n squared normal errors is about log n times their mean. The further the largest
    exceeds that, the more of the mean lies in errors that the sample has not seen. The enlargement
    is limited to `_TUNED_MAX_TAIL_SHIFT` / ∛`unit_count`.
    """
    tail_factor = (shift * unit_count + 1) / (_TUNED_LIGHT_TAIL_RATIO * math.log(unit_count))
    return max(shift, min(shift * tail_factor, _TUNED_MAX_TAIL_SHIFT / float(np.cbrt(unit_count))))


@dataclass(frozen=True)
class TermMean(SmoothMetric):
    """A function of the weighted mean of one term."""

    term: Term

    def _compute_group_influences(self, state: SufficientStatistics) -> FloatArray:
        """Return each group's influence from its sums, which a stream also keeps."""
        assert state.groups is not None
        gradient = self.compute_gradient(get_error_sums(state))
        return float(gradient[self.term]) * state.groups.means[self.description.key].residuals


@dataclass(frozen=True)
class MeanLoss(TermMean):
    """A power of the mean m of a non-negative term. The working scale is log m."""

    exponent: float = 1

    def compute_from_sums(self, sums: ErrorSums) -> float:
        """Return the mean raised to `exponent`."""
        return math.pow(sums.compute_mean(self.term), self.exponent)

    def compute_gradient(self, sums: ErrorSums) -> FloatArray:
        """Return the gradient of log Σwx - log Σw, or 0 if every term is 0."""
        if not sums.sums[self.term]:
            return np.zeros(len(Term))
        gradient: FloatArray = _BASIS[self.term] / sums.sums[self.term]
        gradient[Term.ONE] = -1 / sums.sums[Term.ONE]
        return gradient

    def compute_slope(self, value: float) -> float:
        """Return the derivative of m ** exponent with respect to log m."""
        return self.exponent * value

    def apply_offsets(self, value: float, offsets: FloatArray) -> FloatArray:
        """Multiply the mean by exp(`offsets`)."""
        return value * np.exp(self.exponent * offsets)

    def compute_extreme_effects(self, sums: ErrorSums) -> FloatArray:
        """Return the relative effects of a row with no error, and of one with the largest."""
        largest_term = {
            Term.ABSOLUTE_ERROR: sums.max_error,
            Term.SQUARED_ERROR: sums.max_error**2,
            Term.RELATIVE_ERROR: sums.max_relative_error,
        }[self.term]
        upward = safe_divide(largest_term, sums.compute_mean(self.term), 1) - 1
        # A rare row with a small weight cannot outweigh all the others.
        return np.array([1, min(float(upward), sums.effective_row_count)])

    def compute_row_losses(self, rows: RowData) -> FloatArray | None:
        """Return each row's term, if the metric is their mean and not a power of it."""
        return compute_term(rows.record.numeric_pairs, self.term) if self.exponent == 1 else None


class RootMeanSquaredError(MeanLoss):
    """The square root of the mean squared error."""

    has_squared_errors = True

    def compute_constant_value(self, predictor: ConstantPredictor) -> float:
        """Return the value of predicting the mean target."""
        return math.sqrt(get_error_sums(predictor.state).target_variance)


class MeanAbsoluteError(MeanLoss):
    """The mean absolute error."""

    def compute_constant_value(self, predictor: ConstantPredictor) -> float:
        """Return the value of predicting the median target, or NaN if no rows were kept."""
        if (rows := predictor.state.rows) is None:
            return math.nan
        return _compute_least_deviation(get_target_distribution(rows)) / rows.weight_sum


class MeanAbsolutePercentageError(MeanLoss):
    """The mean of |error| / |target|, as a fraction."""

    def compute_from_sums(self, sums: ErrorSums) -> float:
        """Return the mean, which is undefined if a target is 0."""
        if sums.zero_target_count:
            rows = formatting.format_quantity(sums.zero_target_count, "row")
            raise UndefinedMetric(f"it divides by y, which is 0 in {rows}")
        return super().compute_from_sums(sums)

    def compute_constant_value(self, predictor: ConstantPredictor) -> float:
        """Return the value of predicting the median of the targets, weighted by 1 / |target|.

        It is NaN if no rows were kept, or if a target is 0.
        """
        rows = predictor.state.rows
        if rows is None or get_error_sums(predictor.state).zero_target_count:
            return math.nan
        targets = get_target_distribution(rows)
        reweighted = EmpiricalDistribution(targets.values, targets.weights / np.abs(targets.values))
        return _compute_least_deviation(reweighted) / rows.weight_sum


def _compute_least_deviation(targets: EmpiricalDistribution) -> float:
    """Return the minimum over c of Σ weight × |target - c|, which the weighted median attains."""
    deviations = np.abs(targets.values - targets.compute_quantile(0.5))
    return compute_dot_product(deviations, targets.weights)


class MeanSignedError(TermMean):
    """The mean of prediction minus target. It is its own working scale."""

    group_shift_factors = _TUNED_TWO_SIDED_SHIFT, _TUNED_TWO_SIDED_SHIFT

    def compute_from_sums(self, sums: ErrorSums) -> float:
        """Return the mean error."""
        return sums.compute_mean(self.term)

    def compute_gradient(self, sums: ErrorSums) -> FloatArray:
        """Return the gradient of Σwx / Σw."""
        gradient: FloatArray = _BASIS[self.term] - sums.compute_mean(self.term) * _BASIS[Term.ONE]
        return gradient / float(sums.sums[Term.ONE])

    def compute_slope(self, value: float) -> float:
        """Return 1."""
        return 1.0

    def apply_offsets(self, value: float, offsets: FloatArray) -> FloatArray:
        """Add `offsets`."""
        return value + offsets

    def compute_extreme_effects(self, sums: ErrorSums) -> FloatArray:
        """Return half of the distances from the mean to the lowest and the highest error."""
        distances: FloatArray = np.abs(np.array(sums.error_range) - sums.compute_mean(self.term))
        return _TUNED_TWO_SIDED_SHIFT * distances

    def compute_constant_value(self, predictor: ConstantPredictor) -> float:
        """Return the value of predicting the mean target."""
        return 0.0


class RSquared(SmoothMetric):
    """1 - q, where q is the mean squared error over the target's variance. The scale is log q."""

    has_squared_errors = True

    def compute_from_sums(self, sums: ErrorSums) -> float:
        """Return R², which is undefined for a constant target."""
        if not sums.target_variance:
            raise UndefinedMetric("y is constant, so it has no variance to explain")
        return 1 - sums.compute_mean(Term.SQUARED_ERROR) / sums.target_variance

    def compute_gradient(self, sums: ErrorSums) -> FloatArray:
        """Return the gradient of log Σwe² - log Σw(d - m)², where m is the mean deviation."""
        mean = sums.compute_mean(Term.DEVIATION)
        gradient = np.zeros(len(Term))
        gradient[[Term.ONE, Term.DEVIATION, Term.SQUARED_DEVIATION]] = -(mean**2), 2 * mean, -1
        gradient /= sums.target_variance * sums.sums[Term.ONE]
        gradient[Term.SQUARED_ERROR] = safe_divide(1.0, sums.sums[Term.SQUARED_ERROR], 0)
        return gradient

    def compute_slope(self, value: float) -> float:
        """Return the derivative of 1 - q with respect to log q."""
        return value - 1

    def apply_offsets(self, value: float, offsets: FloatArray) -> FloatArray:
        """Multiply q by exp(`offsets`)."""
        return 1 - (1 - value) * np.exp(offsets)

    def compute_extreme_effects(self, sums: ErrorSums) -> FloatArray:
        """Return the relative effects of the most extreme target, and of the largest error."""
        mean_target = sums.center + sums.compute_mean(Term.DEVIATION)
        max_deviation = max(abs(target - mean_target) for target in sums.target_range)
        row_count = sums.effective_row_count
        downward = _TUNED_TWO_SIDED_SHIFT * min(max_deviation**2 / sums.target_variance, row_count)
        return np.array([downward, RMSE.compute_extreme_effects(sums)[1]])

    def compute_constant_value(self, predictor: ConstantPredictor) -> float:
        """Return 0, the value of predicting the mean target, or NaN for a constant target."""
        return 0.0 if get_error_sums(predictor.state).target_variance else math.nan


RMSE = RootMeanSquaredError(
    MetricDescription(
        "rmse",
        "RMSE",
        "The root mean squared error, in the units of the target. Large errors dominate it.",
        "√(mean of (ŷ − y)²)",
        higher_is_better=False,
    ),
    Term.SQUARED_ERROR,
    exponent=0.5,
    range=(0, math.inf),
)
MAE = MeanAbsoluteError(
    MetricDescription(
        "mae",
        "MAE",
        "The mean absolute error, in the units of the target.",
        "mean of |ŷ − y|",
        higher_is_better=False,
    ),
    Term.ABSOLUTE_ERROR,
    range=(0, math.inf),
)
MAPE = MeanAbsolutePercentageError(
    MetricDescription(
        "mape",
        "MAPE",
        "The mean absolute percentage error, as a fraction: 0.1 is 10%.",
        "mean of |ŷ − y| / |y|",
        higher_is_better=False,
    ),
    Term.RELATIVE_ERROR,
    range=(0, math.inf),
)
MEAN_ERROR = MeanSignedError(
    MetricDescription(
        "mean_error",
        "Mean error (ŷ − y)",
        "The bias. It is positive if the predictions are too high on average, and 0 is best.",
        "mean of (ŷ − y)",
        higher_is_better=False,
        target=0.0,
    ),
    Term.ERROR,
    range=(-math.inf, math.inf),
)
R_SQUARED = RSquared(
    MetricDescription(
        "r2",
        "R²",
        "The coefficient of determination. Predicting the mean gives 0, and no error gives 1.",
        "1 − Σ(ŷ − y)² / Σ(y − ȳ)²",
    ),
    range=(-math.inf, 1),
    retained_data="rows",
)
MEAN_ERROR_METRICS = (RMSE, MAE, MAPE, MEAN_ERROR)
