"""The metrics of each slice, and the slices that are significantly worse than their complement."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from evalreport.aggregation.groups import GroupStatistics, GroupSums
from evalreport.aggregation.statistics import AggregatedData, SliceKey
from evalreport.diagnostics.search_targets import SearchTarget, is_judged_by_ranking
from evalreport.diagnostics.streamed_losses import compare_mean_losses
from evalreport.diagnostics.systematic_slices import find_systematic_slices
from evalreport.diagnostics.task_diagnostics import get_task_diagnostics
from evalreport.diagnostics.weak_slices import (
    compare_intervals,
    compare_losses,
    compare_means,
    find_weak_slices,
    merge_weak_slices,
)
from evalreport.metrics.base import Metric, PerClassMetric
from evalreport.metrics.metric_set import MetricSet
from evalreport.metrics.values import MetricValues, compute_metrics
from evalreport.results.slices import SliceMetrics
from evalreport.results.uncertainty import Interval
from evalreport.schema.batch import SliceColumn
from evalreport.schema.input_schema import InputSchema
from evalreport.stats.means import Mean
from evalreport.stats.sampling_design import NoInterval
from evalreport.uncertainty.clustering import GroupCorrelation
from evalreport.uncertainty.excess_loss import StratifiedLosses
from evalreport.uncertainty.intervals import IntervalCalculator
from evalreport.utils import formatting
from evalreport.utils.arrays import compute_dot_product, safe_divide, split_indices_by_group
from evalreport.utils.types import Array, FloatArray
from evalreport.validation.slices import MISSING, make_unique_name
from evalreport.variance.sample import Sample

_ACCURACY = "accuracy"


def _list_slice_keys(aggregated: AggregatedData) -> list[SliceKey]:
    """List the (column, value) pairs in display order, without the identifier columns."""
    return [
        (name, value)
        for name, binning in aggregated.binnings.items()
        if not binning.is_identifier
        for value in binning.sort_values(
            {value for column, value in aggregated.slices if column == name}
        )
    ]


def compute_slice_metrics(
    aggregated: AggregatedData,
    design: Sample,
    overall: MetricValues,
    primary_metric: str,
    metric_set: MetricSet,
    targets: list[SearchTarget],
) -> SliceMetrics | None:
    """Compute the metrics of each slice and test for weak slices, or return None without slices.

    The systematic ones among the search's `targets` are also tested in each slice.
    """
    schema = aggregated.schema
    keys = _list_slice_keys(aggregated)
    if not keys:
        return None
    metrics = {
        key: np.full(len(keys), np.nan)
        for key in (*overall.values, *metric_set.named, primary_metric)
    }
    intervals = np.full((2, len(keys)), np.nan)
    systematic_slices = find_systematic_slices(
        aggregated, keys, [target for target in targets if target.kind == "systematic"]
    )
    monitored_classes = select_monitored_classes(overall, schema)
    if systematic_slices is not None:
        # A common class's recall is low in any slice whose scores favor another class.
        monitored_classes = [index for index in monitored_classes if index in overall.rare_classes]
    slice_means = []
    expected_errors = []
    supports = []
    error_bounds: dict[str, float] = {}
    false_negative_rates = safe_divide(
        design.confusion_counts.fn, design.confusion_counts.support, 0
    )
    for index, key in enumerate(keys):
        slice_design = Sample(aggregated.slices[key], schema)
        metric_values = compute_metrics(slice_design.state, schema, metric_set, is_slice=True)
        for name, column in metrics.items():
            column[index] = _get_slice_value(name, slice_design, metric_values, metric_set)
        for name, error_bound in metric_values.error_bounds.items():
            error_bounds[name] = max(error_bound, error_bounds.get(name, 0))
        supports.append(
            metric_values.get_support(schema).sum()
            if schema.class_weights
            else slice_design.counts.totals.weight_sum
        )
        slice_means.append(_compute_tested_means(slice_design, monitored_classes))
        expected_errors.append(
            compute_dot_product(slice_design.confusion_counts.support, false_negative_rates)
        )
        intervals[:, index] = (
            estimate_slice_metric(primary_metric, slice_design, metric_values, metric_set).interval
            or np.nan
        )
    totals = [aggregated.slices[key].counts.totals for key in keys]
    columns = np.array([name for name, _ in keys])
    row_counts = np.array([total.unit_count for total in totals])
    design_effects = _compute_design_effects(
        aggregated, keys, design, monitored_classes, slice_means
    )
    loss_metrics = _list_loss_metrics(schema, metric_set)
    source = metric_set.get_definition(primary_metric)
    uses_predictions = schema.has_predictions and not is_judged_by_ranking(source, schema)
    tests = []
    for name, mean in _compute_tested_means(design, monitored_classes).items():
        stacked_means = Mean.stack([means[name] for means in slice_means])
        inflation = design_effects.get(name, 1.0)
        if name in loss_metrics:
            if losses := _compute_losses(aggregated, loss_metrics[name]):
                tests.append(compare_losses(name, losses, _find_slice_rows(aggregated, keys)))
            else:
                tests.append(compare_mean_losses(name, stacked_means, mean, inflation))
        elif uses_predictions and mean.weight_sum and 0 < mean.value < 1 and mean.variance:
            expected = np.array(expected_errors) if name == _ACCURACY else None
            tests.append(compare_means(name, stacked_means, mean, expected, inflation))
    title = formatting.to_sentence_case(overall.catalog.get_title(primary_metric, schema))
    # Given the class distribution, the recalls tested above determine every count metric.
    if source.prevalence_invariance != "never" and source.needs != "predictions":
        tests.append(
            compare_intervals(title, metrics[primary_metric], intervals, columns, row_counts)
        )
    elif not loss_metrics and (losses := _compute_losses(aggregated, source)):
        tests.append(compare_losses(title, losses, _find_slice_rows(aggregated, keys)))
    weak_slices = merge_weak_slices(systematic_slices or (), find_weak_slices(tests, columns))
    missing_name = make_unique_name(MISSING, {value for _, value in keys})
    return SliceMetrics(
        tuple(name for name, _ in keys),
        tuple(missing_name if value is None else value for _, value in keys),
        row_counts,
        np.array(supports),
        metrics,
        intervals,
        weak_slices,
        error_bounds,
        tuple(test.metric_title for test in tests),
        systematic_slices is not None,
    )


def _list_loss_metrics(schema: InputSchema, metric_set: MetricSet) -> dict[str, Metric]:
    """Return the task's `slice_means` that are unbounded losses and not rates, by title."""
    metrics = {title: metric_set.metrics.get(key) for key, title in schema.task.slice_means}
    return {
        title: metric
        for title, metric in metrics.items()
        if metric is not None and not metric.description.higher_is_better
    }


def _compute_losses(
    aggregated: AggregatedData, metric: Metric | PerClassMetric
) -> StratifiedLosses | None:
    """Return the per-unit losses of `metric`, or None without a mean loss or kept rows."""
    rows = aggregated.overall.rows
    if rows is None or not isinstance(metric, Metric):
        return None
    return get_task_diagnostics(aggregated.schema.task).compute_unit_losses(rows, metric)


def _find_slice_rows(aggregated: AggregatedData, keys: list[SliceKey]) -> list[Array]:
    """Return the row indices of each slice in `keys`."""
    assert aggregated.overall.rows is not None
    rows = index_rows_by_slice(aggregated.overall.rows.record.slices or {})
    return [rows[key] for key in keys]


def index_rows_by_slice(columns: Mapping[str, SliceColumn]) -> dict[SliceKey, Array]:
    """Return the row indices of each value of each of `columns`."""
    return {
        (name, value): indices
        for name, column in columns.items()
        for value, indices in zip(
            column.values, split_indices_by_group(column.codes, len(column.values)), strict=True
        )
    }


class Estimate(NamedTuple):
    """A metric's value, with its confidence interval or the reason that it has none."""

    value: float
    interval: Interval | None
    no_interval_reason: str
    error_bound: float = 0.0
    """The largest difference between `value` and the exact value that binned scores can cause."""


def _get_slice_value(
    key: str, design: Sample, metric_values: MetricValues, metric_set: MetricSet
) -> float:
    """Return the value of `key` in a slice, or NaN for a macro average over a single class."""
    if is_macro_of_one_class(key, design, metric_set):
        return np.nan
    return metric_values.get_value(key, design.schema)


def is_macro_of_one_class(key: str, design: Sample, metric_set: MetricSet) -> bool:
    """Return whether `key` averages over the classes, and the slice holds fewer than two."""
    metric = metric_set.metrics.get(key)
    is_macro = bool(metric and metric.formula and metric.formula.average == "macro")
    return is_macro and get_task_diagnostics(design.schema.task).lacks_classes_to_average(design)


def estimate_slice_metric(
    key: str, design: Sample, metric_values: MetricValues, metric_set: MetricSet
) -> Estimate:
    """Return the value of `key` in one slice, with its interval or the reason that it has none."""
    value = _get_slice_value(key, design, metric_values, metric_set)
    error_bound = metric_values.get_error_bound(key, design.schema)
    try:
        if np.isnan(value):
            raise NoInterval("it is undefined")
        interval = IntervalCalculator(design, metric_values, metric_set).compute_interval(key)
        return Estimate(value, interval, "", error_bound)
    except NoInterval as reason:
        return Estimate(value, None, str(reason), error_bound)


def select_monitored_classes(overall: MetricValues, schema: InputSchema) -> list[int]:
    """Return the indices of the classes whose recall the task tests in each slice."""
    return get_task_diagnostics(schema.task).select_monitored_classes(overall, schema)


def _list_tested_means(
    schema: InputSchema, monitored_classes: list[int]
) -> dict[str, str | int | None]:
    """Map the title of each tested mean to its key, a recall's class index or None for accuracy."""
    if schema.task.slice_means:
        return {title: key for key, title in schema.task.slice_means}
    return {_ACCURACY: None} | {
        f"recall of {formatting.format_quoted(schema.class_names[class_index])}": class_index
        for class_index in monitored_classes
    }


def _compute_tested_means(design: Sample, monitored_classes: list[int]) -> dict[str, Mean]:
    """Return the sums of each tested mean, by title."""
    counts = design.confusion_counts
    squares = design.squared_counts
    sums = np.stack([counts.support, squares.support, counts.tp, squares.tp, squares.tp])
    return {
        name: design.state.means[mean_source]
        if isinstance(mean_source, str)
        else Mean(*(sums.sum(axis=1) if mean_source is None else sums[:, mean_source]))
        for name, mean_source in _list_tested_means(design.schema, monitored_classes).items()
    }


def _compute_design_effects(
    aggregated: AggregatedData,
    keys: list[SliceKey],
    design: Sample,
    monitored_classes: list[int],
    means: list[dict[str, Mean]],
) -> dict[str, FloatArray]:
    """Return, by title, how much groups inflate the variance of each slice's contrast.

    Without groups, the result is empty.
    """
    overall_groups = aggregated.overall.groups
    if overall_groups is None:
        return {}

    def get_group_sums(groups: GroupStatistics, mean_source: str | int | None) -> GroupSums:
        """Return the per-group sums of one tested mean."""
        return (
            groups.means[mean_source]
            if isinstance(mean_source, str)
            else groups.compute_recall_sums(mean_source)
        )

    slice_groups = [groups for key in keys if (groups := aggregated.slices[key].groups)]
    group_indices = [np.searchsorted(overall_groups.keys, groups.keys) for groups in slice_groups]
    effects = {}
    overall = _compute_tested_means(design, monitored_classes)
    for name, mean_source in _list_tested_means(design.schema, monitored_classes).items():
        if overall[name].weight_sum:
            clustering = GroupCorrelation(
                get_group_sums(overall_groups, mean_source), overall[name]
            )
            effects[name] = np.array(
                [
                    clustering.compute_design_effect(
                        indices, get_group_sums(groups, mean_source), slice_mean[name]
                    )
                    for indices, groups, slice_mean in zip(
                        group_indices, slice_groups, means, strict=True
                    )
                ]
            )
    return effects
