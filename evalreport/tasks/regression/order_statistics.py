"""The regression metrics that are order statistics of the absolute errors."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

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
from evalreport.tasks.regression.error_sums import get_error_sums
from evalreport.tasks.regression.intervals import check_sample_size
from evalreport.tasks.regression.row_summary import RELATIVE_BIN_WIDTH, RowSummary
from evalreport.utils.types import FloatArray
from evalreport.variance.aligned import AlignedModel
from evalreport.variance.sample import Sample
from evalreport.variance.task_sampling import STREAMED_GROUPS

# Tuned: the most weight at the median, relative to the interval's, that is not treated as a tie.
_MAX_TIED_SHARE = 0.25


@dataclass(frozen=True)
class WoodruffInterval(IntervalMethod):
    """The quantiles at the bounds of a t interval for the share of the weight below the median.

    References
    ----------
    Woodruff (1952), Journal of the American Statistical Association 47(260), 635-646.
    """

    distribution: EmpiricalDistribution
    share_margin: float

    def compute_bounds(self, value: Any, limits: tuple[float, float] = (0, 1)) -> FloatArray:
        """Return the quantiles at 0.5 ± `share_margin`."""
        shares = 0.5 - self.share_margin, 0.5 + self.share_margin
        return np.array([self.distribution.compute_quantile(share) for share in shares])


class MedianAbsoluteError(Metric):
    """The weighted median of the absolute errors. A long stream reads it from bins."""

    def compute_value(self, data: MetricInputs) -> MetricValue:
        """Return the median, with the width of its bin as the error bound if there are no rows."""
        median = _build_error_distribution(data.state).compute_quantile(0.5)
        return MetricValue(median, 0.0 if data.state.rows else median * RELATIVE_BIN_WIDTH)

    def compute_constant_value(self, predictor: ConstantPredictor) -> float:
        """Return the value of predicting the midpoint of the targets' shortest half.

        It is NaN if no rows were kept.
        """
        if (rows := predictor.state.rows) is None:
            return math.nan
        return get_target_distribution(rows).compute_shortest_half() / 2

    def build_interval(
        self, units: Sample, per_class: Mapping[str, FloatArray]
    ) -> WoodruffInterval:
        """Return Woodruff's interval, or raise `NoInterval`."""
        from evalreport.stats.inference import compute_t_critical_value  # It imports SciPy.

        check_sample_size(units)
        distribution = _build_error_distribution(units.state)
        row_count, unit_count = units.counts.effective_unit_count, units.effective_size
        variance = 0.25 / row_count
        if units.state.groups is not None:
            if units.state.rows is None:
                raise NoInterval(STREAMED_GROUPS)
            influence = _compute_share_influence(units.rows, distribution.compute_quantile(0.5))
            correction = (unit_count / (unit_count - 1)) ** 2
            variance = max(variance, units.design.compute_variance(influence) * correction)
        margin = float(compute_t_critical_value(unit_count - 1)) * math.sqrt(variance)
        return WoodruffInterval(distribution, margin + 0.5 / row_count)

    def compute_influence(self, model: AlignedModel) -> Influence | None:
        """Return the influence on the share above the median, divided by the density there.

        The density is read from the interval. It is undefined if many errors equal the median.
        Return None in that case, or if there is no interval.
        """
        try:
            interval = self.build_interval(model.units, {})
        except NoInterval:
            return None
        rows, median = model.units.rows, interval.distribution.compute_quantile(0.5)
        is_tied = np.abs(rows.record.numeric_pairs.compute_errors()) == median
        tied_share = rows.weights[is_tied].sum() / rows.weight_sum
        if is_tied.sum() > 1 and tied_share > _MAX_TIED_SHARE * 2 * interval.share_margin:
            return None
        low, high = interval.compute_bounds(median)
        influence = _compute_share_influence(rows, median)
        return Influence.from_rows(influence.values * (high - low) / (2 * interval.share_margin))


def _build_error_distribution(state: SufficientStatistics) -> EmpiricalDistribution:
    """Return the distribution of the absolute errors, from the rows or else from the bins."""
    if (rows := state.rows) is None:
        if not isinstance(state.row_summary, RowSummary):
            raise UndefinedMetric("it needs the rows or their bins, and these are only sums")
        return state.row_summary.build_error_distribution()
    return _sort_once(rows, "errors", lambda: np.abs(rows.record.numeric_pairs.compute_errors()))


def get_target_distribution(rows: RowData) -> EmpiricalDistribution:
    """Return the weighted distribution of the targets."""
    return _sort_once(rows, "targets", lambda: rows.record.numeric_pairs.truth)


def _sort_once(
    rows: RowData, name: str, compute_values: Callable[[], FloatArray]
) -> EmpiricalDistribution:
    """Return the weighted distribution of one value for each row, cached in `rows` by `name`."""
    key = f"sorted {name}"  # No metric key has a space.
    if key not in rows.cache:
        rows.cache[key] = EmpiricalDistribution.from_values(compute_values(), rows.record.weights)
    distribution: EmpiricalDistribution = rows.cache[key]
    return distribution


def _compute_share_influence(rows: RowData, median: float) -> Influence:
    """Return each unit's influence on the share of the weight with an error above `median`."""
    indicators = np.sign(np.abs(rows.record.numeric_pairs.compute_errors()) - median) / 2
    centered = indicators - np.average(indicators, weights=rows.weights)
    return Influence.from_rows(centered * rows.weights / rows.weight_sum, rows.groups)


class MaxError(Metric):
    """The largest absolute error of a row with a positive weight."""

    def compute_value(self, data: MetricInputs) -> MetricValue:
        """Return the largest absolute error."""
        return MetricValue(get_error_sums(data.state).max_error)

    def compute_constant_value(self, predictor: ConstantPredictor) -> float:
        """Return the value of predicting the midpoint of the targets' range."""
        lowest, highest = get_error_sums(predictor.state).target_range
        return (highest - lowest) / 2

    def build_interval(self, units: Sample, per_class: Mapping[str, FloatArray]) -> IntervalMethod:
        """Raise `NoInterval`."""
        raise NoInterval("a maximum grows with the number of rows, so a sample cannot bound it")


MEDIAN_ABSOLUTE_ERROR = MedianAbsoluteError(
    MetricDescription(
        "median_absolute_error",
        "Median absolute error",
        "Half of the absolute errors are smaller. Outliers do not affect it.",
        "median of |ŷ − y|",
        higher_is_better=False,
    ),
    range=(0, math.inf),
    retained_data="rows",
)
MAX_ERROR = MaxError(
    MetricDescription(
        "max_error",
        "Maximum error",
        "The largest absolute error.",
        "max of |ŷ − y|",
        higher_is_better=False,
    ),
    range=(0, math.inf),
)
