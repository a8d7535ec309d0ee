"""Computes the values of a set of metrics from sufficient statistics."""

import math
from dataclasses import dataclass, field

import numpy as np

from evalreport.aggregation.statistics import SufficientStatistics
from evalreport.metrics.base import Metric, MetricInputs, MetricValue, UndefinedMetric
from evalreport.metrics.catalog import ClassMetricKey, MetricCatalog
from evalreport.metrics.metric_set import MetricSet
from evalreport.schema.input_schema import InputSchema
from evalreport.utils import limits
from evalreport.utils.arrays import safe_divide
from evalreport.utils.types import Array, FloatArray

COUNT_COLUMNS = ("support", "tp", "fp", "fn", "tn")


@dataclass(frozen=True)
class MetricValues:
    """The overall and per-class values of an evaluation's metrics."""

    values: dict[str, float]
    undefined_reasons: dict[str, str]
    """Why each of the other metrics is undefined."""
    per_class: dict[str, FloatArray]
    """Each class's confusion counts and per-class metrics, by key. NaN is undefined."""
    error_bounds: dict[str, float]
    """For binned scores: how far a value can be from the exact one."""
    class_bounds: dict[str, FloatArray]
    """For binned scores: the lower and upper bounds of each class's exact value."""
    unlisted: dict[str, float] = field(default_factory=dict)
    """Values that are available by key but not displayed, such as an answer rate of 1."""
    catalog: MetricCatalog = field(default_factory=MetricCatalog)
    mean_weight: float = 1.0
    """The mean sample weight of a unit, which converts a support to a number of units."""

    @property
    def columns(self) -> list[str]:
        """The keys of the per-class metrics that were computed, without the confusion counts."""
        return [key for key in self.per_class if key not in COUNT_COLUMNS]

    @property
    def rare_classes(self) -> Array:
        """The indices of the classes in y with under half the mean support of those classes."""
        return find_rare_classes(self.per_class["support"])

    def get_support(self, schema: InputSchema) -> FloatArray:
        """Return each class's support before any reweighting to a prevalence."""
        return remove_class_weights(self.per_class["support"], schema)

    def get_value(self, key: str, schema: InputSchema) -> float:
        """Return the overall or per-class value named `key`, or NaN if it is undefined."""
        if key in self.catalog.metrics:
            return self.values.get(key, self.unlisted.get(key, math.nan))
        class_key = self.catalog.find_class_key(key, schema)
        if class_key is None or class_key.column not in self.per_class:
            return math.nan
        return float(self.per_class[class_key.column][class_key.class_index])

    def get_error_bound(self, key: str, schema: InputSchema) -> float:
        """Return the maximum error of the value of `key` due to binned scores, or 0 if exact."""
        class_key = self.catalog.find_class_key(key, schema)
        if class_key is None or class_key.column not in self.class_bounds:
            return self.error_bounds.get(key, 0.0)
        lower, upper = self.class_bounds[class_key.column][:, class_key.class_index]
        return float(upper - lower) / 2

    def get_undefined_reason(self, key: str, schema: InputSchema) -> str:
        """Return why the overall or per-class value named `key` is undefined."""
        class_key = self.catalog.find_class_key(key, schema)
        if class_key is not None and class_key.column not in self.per_class:
            macro_key = f"{class_key.column}_macro"  # It is undefined for the same reason.
            if macro_key in self.undefined_reasons:
                key = macro_key
        if key in self.undefined_reasons or class_key is None:
            return self.undefined_reasons.get(key, "its report has no such metric or class")
        return self.get_class_undefined_reason(class_key)

    def get_class_undefined_reason(self, class_key: ClassMetricKey) -> str:
        """Return why one class's value of a computed per-class metric is undefined."""
        if class_key.column in self.class_bounds:
            lower, upper = self.class_bounds[class_key.column][:, class_key.class_index]
            if upper > lower:
                return _describe_coarse_bins(lower, upper)
        return self.catalog.columns[class_key.column].undefined_reason


def find_rare_classes(support: FloatArray) -> Array:
    """Return the indices of the classes with 0 < `support` < half the mean nonzero support."""
    is_present = support > 0
    threshold = safe_divide(support.sum(), 2 * is_present.sum(), 0)
    return np.flatnonzero(is_present & (support < threshold))


def remove_class_weights(support: FloatArray, schema: InputSchema) -> FloatArray:
    """Return `support` divided by the prevalence weights, with rounding errors removed."""
    if schema.class_weights is None:
        return support
    unweighted: FloatArray = support / np.array(schema.class_weights)
    rounded = unweighted.round()
    return np.where(np.isclose(unweighted, rounded, rtol=1e-9, atol=0), rounded, unweighted)


def compute_metrics(
    state: SufficientStatistics,
    schema: InputSchema,
    metric_set: MetricSet,
    *,
    is_slice: bool = False,
) -> MetricValues:
    """Compute every metric in `metric_set` from `state`, or record why it is undefined.

    With binned scores, a value is undefined if its error bounds are too far apart. `is_slice`
    selects the limit for slices.
    """
    max_error_width = limits.MAX_SLICE_ERROR_BOUND if is_slice else limits.MAX_ERROR_BOUND
    data = MetricInputs(state, schema, state.counts.compute_confusion_counts(schema))
    per_class = {name: getattr(data.confusion_counts, name) for name in COUNT_COLUMNS}
    if not schema.has_predictions:
        per_class |= dict.fromkeys(COUNT_COLUMNS[1:], np.full(schema.n_classes, np.nan))
    totals = state.counts.totals
    mean_weight = float(safe_divide(totals.weight_sum, totals.unit_count, 1))
    metric_values = MetricValues(
        {}, {}, per_class, {}, {}, catalog=metric_set.catalog, mean_weight=mean_weight
    )
    for key, column in metric_set.columns.items():
        if column.get_unsupported_reason(schema):
            continue
        data.columns[key] = column.compute_values(data)
        values, margins = data.columns[key]
        if margins is not None and state.rankings is not None and state.rankings.is_binned:
            metric_values.class_bounds[key] = np.stack([values - margins, values + margins])
            values = np.where(2 * margins > max_error_width, np.nan, values)
        per_class[key] = values
    for key, metric in metric_set.metrics.items():
        try:
            value, margin = compute_metric_value(metric, data, max_error_width)
        except UndefinedMetric as undefined:
            metric_values.undefined_reasons[key] = str(undefined)
            continue
        if metric.display_condition is None or metric.display_condition(data):
            metric_values.values[key] = value
        else:
            metric_values.unlisted[key] = value
        if margin:
            metric_values.error_bounds[key] = margin
    return metric_values


def compute_metric_value(
    metric: Metric, data: MetricInputs, max_error_width: float = limits.MAX_ERROR_BOUND
) -> MetricValue:
    """Return the value of `metric` with its error bound, or raise `UndefinedMetric`.

    `max_error_width` limits the width of the range to which binned scores confine the value.
    """
    if not data.state.counts.totals.weight_sum:
        raise UndefinedMetric("the total weight is 0")
    if reason := metric.get_unsupported_reason(data.schema):
        raise UndefinedMetric(reason)
    value, margin = metric.compute_value(data)
    if math.isnan(value):
        raise UndefinedMetric(metric.description.undefined_reason)
    if metric.needs != "predictions" and 2 * margin > max_error_width:
        raise UndefinedMetric(_describe_coarse_bins(value - margin, value + margin))
    return MetricValue(value, margin)


def _describe_coarse_bins(lower: float, upper: float) -> str:
    """Return the reason for a value that binned scores only confine to [`lower`, `upper`]."""
    return (
        f"the stream's binned scores only show that it lies between {lower:.4f} and {upper:.4f}: "
        "pass all rows to evaluate() at once for the exact value"
    )
