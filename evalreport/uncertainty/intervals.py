"""The 95% confidence intervals of an evaluation's metrics."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evalreport.metrics.conventions import Needs
from evalreport.metrics.metric_set import MetricSet
from evalreport.metrics.values import MetricValues
from evalreport.results.uncertainty import Interval, Uncertainty
from evalreport.stats.sampling_design import NoInterval
from evalreport.utils.parallel import parallel_map
from evalreport.utils.types import FloatArray
from evalreport.variance.sample import Sample


class _ClassIntervals(NamedTuple):
    """The intervals of one per-class metric."""

    bounds: FloatArray
    """The lower and upper bounds, of shape (2, n_classes). NaN if a class has no interval."""
    missing_reason: str
    """Why a class may have no interval."""


class IntervalCalculator:
    """Computes the intervals of `metric_values` on demand, from the sample that gave them."""

    def __init__(self, units: Sample, metric_values: MetricValues, metric_set: MetricSet) -> None:
        self._units = units
        self._metric_values = metric_values
        self._metric_set = metric_set
        self._schema = units.schema

    def compute_all(self) -> Uncertainty:
        """Return the interval of every defined metric and class, or why it has none."""
        metric_values = self._metric_values
        keys = [*metric_values.values, *metric_values.unlisted]
        class_keys = {key: metric_values.catalog.find_class_key(key, self._schema) for key in keys}
        overall_keys = [key for key in keys if class_keys[key] is None]
        work = self._units.estimate_work() * len(overall_keys)

        uncertainty = Uncertainty({}, {}, {}, {})
        by_column = parallel_map(self._compute_class_intervals, metric_values.columns, work)
        for column, class_intervals in zip(metric_values.columns, by_column, strict=True):
            uncertainty.by_class[column] = class_intervals.bounds
            uncertainty.class_missing_reasons[column] = class_intervals.missing_reason

        results = parallel_map(self._compute_interval_or_reason, overall_keys, work)
        results_by_key = dict(zip(overall_keys, results, strict=True))
        for key, class_key in class_keys.items():
            result = uncertainty.get_class_interval(class_key) if class_key else results_by_key[key]
            if isinstance(result, str):
                uncertainty.missing_reasons[key] = result
            elif result is not None:
                uncertainty.intervals[key] = result
        return uncertainty

    def _compute_interval_or_reason(self, key: str) -> Interval | str:
        """Return the interval of the metric `key`, or why it has none."""
        try:
            return self.compute_interval(key)
        except NoInterval as reason:
            return str(reason)

    def compute_interval(self, key: str) -> Interval:
        """Return the interval of a metric or of one class's value, or raise `NoInterval`.

        With binned scores, the interval is widened by the value's error bound.
        """
        metric_values, schema = self._metric_values, self._schema
        if class_key := metric_values.catalog.find_class_key(key, schema):
            class_intervals = self._compute_class_intervals(class_key.column)
            low, high = class_intervals.bounds[:, class_key.class_index].tolist()
            if math.isnan(low):
                raise NoInterval(class_intervals.missing_reason)
            return low, high
        metric = self._metric_set.metrics[key]
        value = metric_values.get_value(key, schema)
        minimum, maximum = metric.get_range(schema)
        method = metric.build_interval(self._select_units(metric.needs), metric_values.per_class)
        low, high = method.compute_bounds(value, (minimum, maximum)).tolist()
        if math.isnan(low + high):
            raise NoInterval(
                f"the jackknife fails, since removing one {schema.sampling_unit_noun} can make it "
                f"undefined"
            )
        error_bound = metric_values.error_bounds.get(key, 0.0)
        low = min(low, value) - error_bound
        high = max(high, value) + error_bound
        return max(low, minimum), min(high, maximum)

    def _select_units(self, needs: Needs) -> Sample:
        """Return the full sample if `needs` is "predictions", and otherwise the score sample."""
        return self._units if needs == "predictions" else self._score_units

    @cached_property
    def _score_units(self) -> Sample:
        """The sample for the intervals of metrics that use scores."""
        return self._units.build_score_sample()

    def _compute_class_intervals(self, key: str) -> _ClassIntervals:
        """Return every class's interval for the per-class metric `key`.

        A class with no interval has NaN bounds. Binned scores widen the bounds by their error.
        """
        column = self._metric_set.columns[key]
        if column.interval_transform is not None:
            source_key, transform = column.interval_transform
            source = self._compute_class_intervals(source_key)
            return _ClassIntervals(transform(source.bounds), source.missing_reason)
        values = self._metric_values.per_class[key]
        try:
            method = column.build_interval(self._select_units(column.needs), values)
        except NoInterval as reason:
            return _ClassIntervals(np.full((2, len(values)), np.nan), str(reason))
        bounds = method.compute_bounds(values)
        if key in self._metric_values.class_bounds:
            bounds = np.clip(bounds + (self._metric_values.class_bounds[key] - values), 0, 1)
        return _ClassIntervals(bounds, self._units.count_model.class_interval_requirement)
