"""Measures a gate's metric in each slice that the gate applies to, also for the baseline."""

import math
from dataclasses import replace
from typing import NamedTuple

from evalreport.aggregation.confusion_counts import ConfusionCounts
from evalreport.aggregation.rows import RowData
from evalreport.aggregation.statistics import AggregatedData, SufficientStatistics, get_rows
from evalreport.comparison.baseline_recomputation import aggregate_baseline_by_slice
from evalreport.comparison.comparability import get_incomparability_reason
from evalreport.comparison.task_comparison import get_task_comparison
from evalreport.diagnostics.request import ReportRequest
from evalreport.diagnostics.slices import Estimate, estimate_slice_metric, is_macro_of_one_class
from evalreport.metrics.base import MetricInputs, UndefinedMetric
from evalreport.metrics.gate_syntax import Gate
from evalreport.metrics.metric_set import MetricSet
from evalreport.metrics.values import compute_metric_value, compute_metrics
from evalreport.results.report import Results
from evalreport.schema.batch import ClassPairs, Outcomes, SliceValue
from evalreport.validation.slices import MISSING, make_unique_name
from evalreport.variance.sample import Sample


class GateSlice(NamedTuple):
    """The metric of a gate in one slice."""

    value: SliceValue
    name: str | None
    """None where no output may name the value."""
    estimate: Estimate
    undefined_reason: str
    is_skipped: bool
    """Whether the true labels leave the metric undefined, so that no model could pass."""
    sample_size: float
    """The effective number of units: those that contain the class, for one class's metric."""


def get_slice_name(value: SliceValue) -> str:
    """Return the text by which a gate selects `value`."""
    return MISSING if value is None else str(value)


def select_slice_statistics(
    gate: Gate, aggregated: AggregatedData
) -> dict[SliceValue, SufficientStatistics]:
    """Return the sufficient statistics of each slice that `gate` applies to."""
    all_slices = aggregated.gate_slices
    if (
        gate.slice_value is not None
        and aggregated.binnings[gate.slice_column or ""].has_integer_codes
    ):
        all_slices = all_slices | aggregated.slices  # The gate may also select a range of codes.
    return {
        value: statistics
        for (column, value), statistics in all_slices.items()
        if column == gate.slice_column and gate.slice_value in (None, get_slice_name(value))
    }


def measure_gate_slices(
    gate: Gate, aggregated: AggregatedData, metric_set: MetricSet
) -> list[GateSlice]:
    """Return the metric of `gate` in each of its slices, sorted by their values as text."""
    schema = aggregated.schema
    binning = aggregated.binnings[gate.slice_column or ""]
    statistics_by_value = select_slice_statistics(gate, aggregated)
    class_key = metric_set.catalog.find_class_key(gate.key, schema)
    slices = []
    for value in sorted(statistics_by_value, key=get_slice_name):
        units = Sample(statistics_by_value[value], schema)
        metric_values = compute_metrics(units.state, schema, metric_set, is_slice=True)
        estimate = estimate_slice_metric(gate.key, units, metric_values, metric_set)
        is_undefined = math.isnan(estimate.value)
        # A value that the gate selects already appears in the gate's text.
        may_show_value = gate.slice_value is not None or binning.may_name(value)
        slices.append(
            GateSlice(
                value,
                get_slice_name(value) if may_show_value else None,
                estimate,
                metric_values.get_undefined_reason(gate.key, schema) if is_undefined else "",
                is_undefined and _is_undefined_by_labels(gate.key, units, metric_set),
                units.class_sizes[class_key.class_index] if class_key else units.effective_size,
            )
        )
    return slices


def _is_undefined_by_labels(key: str, units: Sample, metric_set: MetricSet) -> bool:
    """Return whether `key` would be undefined in this slice for a perfect model too.

    Return False if the schema does not support the metric at all.
    """
    definition = metric_set.get_definition(key)
    schema, counts = units.schema, units.confusion_counts
    if definition.get_unsupported_reason(schema):
        return False
    if get_task_comparison(schema.task).lacks_ground_truth(counts):
        return True
    if is_macro_of_one_class(key, units, metric_set):
        return True
    location = metric_set.catalog.find_class_key(key, schema)
    if definition.needs != "predictions":
        has_both_outcomes = (counts.support > 0) & (counts.negatives > 0)
        if location is None:
            return not has_both_outcomes.any()
        return not has_both_outcomes[location.class_index]
    perfect_inputs = _build_perfect_model_inputs(units)
    if location is not None:
        class_values = metric_set.columns[location.column].compute_values(perfect_inputs).values
        return math.isnan(class_values[location.class_index])
    try:
        compute_metric_value(metric_set.metrics[key], perfect_inputs)
    except UndefinedMetric:
        return True
    return False


def _build_perfect_model_inputs(units: Sample) -> MetricInputs:
    """Return the counts and the rows of a model that predicts every true label of `units`."""
    schema, counts = units.schema, units.confusion_counts
    zeros = 0 * counts.support
    perfect_counts = ConfusionCounts(
        counts.support, zeros, zeros, counts.negatives, counts.is_present
    )
    record = get_rows(units.state, schema).record
    outcomes: Outcomes
    if units.state.rows:
        outcomes = get_task_comparison(schema.task).make_perfect_outcomes(record.outcomes)
    else:  # In every task, these rows are the cells of the confusion matrix.
        outcomes = ClassPairs(record.class_pairs.truth, record.class_pairs.truth)
    rows = RowData(replace(record, outcomes=outcomes), schema)
    outcome_counts = get_task_comparison(schema.task).make_perfect_counts(units.counts)
    state = replace(units.state, counts=outcome_counts, rows=rows)
    if images := state.counts.images:
        outcomes = get_task_comparison(schema.task).make_perfect_outcomes(images.outcomes)
        state = replace(
            state, counts=replace(state.counts, images=replace(images, outcomes=outcomes))
        )
    return MetricInputs(state, schema, perfect_counts)


def compute_baseline_values(
    gate: Gate,
    slice_values: list[SliceValue],
    results: Results,
    aggregated: AggregatedData,
    request: ReportRequest,
) -> dict[SliceValue, float]:
    """Return the baseline's value of the gate's metric in each slice, or NaN if it is unknown.

    The values come from the baseline's stored slices. If any is missing and the rows pair, they
    are recomputed from the rows.
    """
    assert request.baseline is not None
    stored = _get_stored_values(gate, results, request.baseline.results, request.metric_set)
    missing_name = make_unique_name(MISSING, slice_values)
    metric_by_slice = {
        value: stored.get(missing_name if value is None else str(value), math.nan)
        for value in slice_values
    }
    if not any(map(math.isnan, metric_by_slice.values())):
        return metric_by_slice
    baseline_data = aggregate_baseline_by_slice(request.baseline, results, aggregated, request)
    if baseline_data is not None:
        for gate_slice in measure_gate_slices(gate, baseline_data, request.metric_set):
            if not math.isnan(gate_slice.estimate.value):
                metric_by_slice[gate_slice.value] = gate_slice.estimate.value
    return metric_by_slice


def _get_stored_values(
    gate: Gate, candidate: Results, baseline: Results, metric_set: MetricSet
) -> dict[str, float]:
    """Return the baseline's stored metric by slice name, or {} if it is absent or incomparable."""
    portable_keys = {
        results.metric_values.catalog.to_portable_key(gate.key, results.schema)
        for results in (candidate, baseline)
    }
    slices = baseline.slices
    if slices is None or gate.key not in slices.metrics or len(portable_keys) > 1:
        return {}
    if get_incomparability_reason(gate.key, candidate, baseline, metric_set):
        return {}
    rows = zip(slices.columns, slices.values, slices.metrics[gate.key].tolist(), strict=True)
    return {str(value): metric for column, value, metric in rows if column == gate.slice_column}
