"""Recomputes a baseline from its stored rows, with the candidate's settings.

The settings are the costs, the prevalence, the class order and the named metrics.
"""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from evalreport.aggregation.statistics import AggregatedData, aggregate_batch
from evalreport.comparison.comparability import (
    build_class_index_map,
    get_metric_incomparability_reason,
    has_same_prevalence,
)
from evalreport.comparison.pairing import NotPairedError, align_baseline_rows
from evalreport.comparison.task_comparison import RecodedRows, get_task_comparison
from evalreport.diagnostics.request import ReportRequest
from evalreport.metrics.base import MetricInputs, UndefinedMetric, get_positive_label_key
from evalreport.metrics.catalog import MetricCatalog
from evalreport.metrics.metric_set import MetricSet
from evalreport.metrics.named.keys import find_named_metric
from evalreport.metrics.task_metrics import get_task_metrics
from evalreport.metrics.values import MetricValues, compute_metric_value, compute_metrics
from evalreport.results.report import Evaluation, Results
from evalreport.schema.batch import Batch
from evalreport.schema.input_schema import InputSchema
from evalreport.stats.means import Mean
from evalreport.stats.sampling_design import NoInterval
from evalreport.uncertainty.intervals import IntervalCalculator
from evalreport.utils.types import FloatArray
from evalreport.variance.sample import Sample

ResultsBuilder = Callable[[AggregatedData, MetricValues, ReportRequest], Evaluation]
Value = TypeVar("Value")


def recompute_baseline(
    baseline: Evaluation,
    candidate: Evaluation,
    metric_set: MetricSet,
    build_results: ResultsBuilder,
) -> Evaluation:
    """Return `baseline` as if it had been evaluated with the settings of `candidate`.

    It is returned unchanged if it has no rows, if no setting differs, or if its classes cannot be
    converted. `build_results` is a parameter because the report builder imports this package.
    """
    if baseline.record is None:
        return baseline
    schema, baseline_schema = candidate.results.schema, baseline.results.schema
    is_same_prevalence = has_same_prevalence(schema, baseline_schema)
    is_same_encoding = (
        baseline_schema.labels == schema.labels
        and baseline_schema.pos_label_index == schema.pos_label_index
    )
    if not is_same_prevalence or (metric_set.named and not is_same_encoding):
        support = baseline.results.metric_values.get_support(baseline_schema)
        if schema.prevalence and np.count_nonzero(support) < schema.n_classes:
            return baseline  # An absent class cannot be reweighted.
        recoded = _recode_rows(baseline.record, baseline_schema, schema)
        if recoded is None:
            return baseline
        recomputed = _evaluate_recoded_rows(recoded, baseline, build_results)
        baseline = _merge_stored_results(recomputed, baseline) if is_same_prevalence else recomputed
    return _add_named_metrics(baseline, candidate, metric_set) if metric_set.named else baseline


def aggregate_baseline_by_slice(
    baseline: Evaluation, results: Results, aggregated: AggregatedData, request: ReportRequest
) -> AggregatedData | None:
    """Aggregate the baseline's rows with the slices and costs of the candidate.

    `results`, `aggregated` and `request` are the candidate's. Return None if the rows cannot be
    paired or recoded.
    """
    record, schema = aggregated.record, aggregated.schema
    try:
        baseline_record = align_baseline_rows(results, record, baseline)
    except NotPairedError:
        return None
    recoded = _recode_rows(baseline_record, baseline.results.schema, schema)
    if record is None or recoded is None:
        return None
    batch = replace(
        recoded.batch,
        slices=record.slices,
        gate_slices=record.gate_slices,
        fp_costs=record.fp_costs,
        fn_costs=record.fn_costs,
    )
    baseline_schema = replace(
        recoded.schema,
        costs=schema.costs,
        is_ordinal=schema.is_ordinal,
        ordinal_values=schema.ordinal_values,
    )
    ranking_plan = request.build_ranking_plan(baseline_schema)
    return aggregate_batch(batch, baseline_schema, aggregated.binnings, ranking_plan)


def _recode_rows(
    record: Batch, baseline: InputSchema, candidate: InputSchema
) -> RecodedRows | None:
    """Return `record` in the candidate's class indices, or None if that is not possible."""
    class_index_map = build_class_index_map(baseline, candidate)
    if (class_index_map < 0).any():
        return None
    task = get_task_comparison(baseline.task)
    return task.recode_baseline_rows(record, baseline, candidate, class_index_map)


def _evaluate_recoded_rows(
    recoded: RecodedRows, baseline: Evaluation, build_results: ResultsBuilder
) -> Evaluation:
    """Compute the built-in metrics and the results from the recoded rows of `baseline`."""
    metric_set = get_task_metrics(recoded.schema.task).metric_set
    ranking_plan = metric_set.build_ranking_plan(recoded.schema, ())
    aggregated = aggregate_batch(recoded.batch, recoded.schema, {}, ranking_plan)
    record = aggregated.record
    assert record is not None and baseline.record is not None
    metric_values = compute_metrics(aggregated.overall, aggregated.schema, metric_set)
    request = ReportRequest(metric_set, baseline.results.title)
    results = build_results(aggregated, metric_values, request).results
    if recoded.batch.scores is None:
        # Multiclass rows store their losses instead of their scores, so average those.
        losses = {
            key: row_values
            for key, row_values in (baseline.record.metric_terms or {}).items()
            if key in metric_set.metrics and not metric_set.catalog.get_column(key)
        }
        for key, row_values in losses.items():
            metric_values.values[key] = Mean.from_values(row_values, record.weights).value
        record = replace(record, metric_terms=losses)
    return Evaluation(replace(results, run=baseline.results.run), record)


def _merge_stored_results(recomputed: Evaluation, stored: Evaluation) -> Evaluation:
    """Complete `recomputed` with the stored results that do not depend on the class order.

    These are the slices, and the multiclass score metrics that the rows cannot reproduce. Both
    evaluations must have the same prevalence.
    """
    new, old = recomputed.results, stored.results
    assert recomputed.record is not None and stored.record is not None
    if old.slices and get_positive_label_key(new.schema) == get_positive_label_key(old.schema):
        slice_metrics = _drop_named_metrics(old.slices.metrics)
        if old.primary_metric in slice_metrics:
            new = replace(new, slices=replace(old.slices, metrics=slice_metrics))
    score_format = old.schema.score_format
    if new.schema.is_binary or old.schema.is_binary or score_format is None:
        return Evaluation(new, recomputed.record)

    old_indices = build_class_index_map(new.schema, old.schema)
    new_indices = np.append(build_class_index_map(old.schema, new.schema), new.schema.n_classes)

    def reorder_classes(arrays: dict[str, FloatArray]) -> dict[str, FloatArray]:
        """Put the last axis of each array in the new class order, with NaN for new classes."""
        return {
            key: np.where(old_indices < 0, np.nan, array[..., old_indices])
            for key, array in arrays.items()
        }

    score_columns = tuple(new_indices[list(score_format.columns)].tolist())
    merged = replace(
        new,
        schema=replace(new.schema, score_format=replace(score_format, columns=score_columns)),
        metric_values=replace(
            new.metric_values,
            values=_drop_named_metrics(old.metric_values.values) | new.metric_values.values,
            per_class=reorder_classes(old.metric_values.per_class) | new.metric_values.per_class,
            catalog=old.metric_values.catalog,
        ),
        uncertainty=replace(
            new.uncertainty,
            intervals=_drop_named_metrics(old.uncertainty.intervals) | new.uncertainty.intervals,
            by_class=reorder_classes(old.uncertainty.by_class) | new.uncertainty.by_class,
        ),
        curves=replace(new.curves, micro_average=old.curves.micro_average),
    )
    return Evaluation(merged, replace(recomputed.record, metric_terms=stored.record.metric_terms))


def _drop_named_metrics(values_by_key: dict[str, Value]) -> dict[str, Value]:
    """Return a copy without the named metrics, which depend on the class order or the costs."""
    return {
        key: value for key, value in values_by_key.items() if not find_named_metric(key, "baseline")
    }


def _add_named_metrics(
    baseline: Evaluation, candidate: Evaluation, metric_set: MetricSet
) -> Evaluation:
    """Return `baseline` with the values and intervals of `metric_set.named`.

    They use the candidate's costs and ordinal scale. Both evaluations must have the same class
    indices. Stored values that are incomparable under those settings are dropped, with the slices.
    """
    results, record, candidate_schema = baseline.results, baseline.record, candidate.results.schema
    assert record is not None
    features = candidate.record.sensitive_features if candidate.record else None
    if features:
        with contextlib.suppress(NotPairedError):  # They apply only to the same rows.
            aligned = align_baseline_rows(candidate.results, candidate.record, baseline)
            record = replace(aligned, sensitive_features=features)
            results = replace(results, fingerprint=candidate.results.fingerprint)
    costs = candidate_schema.costs
    if costs is not None:
        record = replace(record, fp_costs=None, fn_costs=None)
    if costs is not None and costs.by_row:
        try:  # Per-row costs apply only to the same rows.
            record = align_baseline_rows(candidate.results, candidate.record, baseline)
        except NotPairedError:
            costs = None
        else:
            cost_rows = candidate.record
            assert cost_rows is not None
            record = replace(
                record,
                fp_costs=cost_rows.fp_costs,
                fn_costs=cost_rows.fn_costs,
                sensitive_features=features,
            )
            results = replace(results, fingerprint=candidate.results.fingerprint)
    schema = replace(
        results.schema,
        costs=costs,
        is_ordinal=candidate_schema.is_ordinal,
        ordinal_values=candidate_schema.ordinal_values,
    )
    units = Sample.from_record(record, schema)

    stored = results.metric_values
    values = dict(stored.values)
    undefined_reasons = dict(stored.undefined_reasons)
    intervals = dict(results.uncertainty.intervals)
    descriptions = {key: metric.description for key, metric in metric_set.named.items()}
    catalog = MetricCatalog(
        stored.catalog.metrics | descriptions, metric_set.catalog.columns | stored.catalog.columns
    )
    metric_values = replace(
        stored, values=values, undefined_reasons=undefined_reasons, catalog=catalog
    )
    # The candidate's settings are compared with the stored ones on the baseline's own rows.
    with_candidate_schema = replace(results, schema=candidate_schema)
    stale_keys = set()
    for key, metric in metric_set.named.items():
        if key in values and get_metric_incomparability_reason(
            metric, with_candidate_schema, results
        ):
            stale_keys.add(key)
            del values[key]
            intervals.pop(key, None)
        try:
            values[key] = compute_metric_value(
                metric, MetricInputs(units.state, schema, units.confusion_counts)
            ).value
        except UndefinedMetric as error:
            if key not in values:  # Otherwise the stored value remains valid.
                undefined_reasons[key] = str(error)
            continue
        with contextlib.suppress(NoInterval):
            intervals[key] = IntervalCalculator(units, metric_values, metric_set).compute_interval(
                key
            )
    results = replace(
        results,
        schema=replace(schema, costs=costs or results.schema.costs),
        metric_values=metric_values,
        uncertainty=replace(results.uncertainty, intervals=intervals),
        slices=None if stale_keys else results.slices,
        block_sums=results.block_sums and results.block_sums.drop_metrics(stale_keys),
    )
    return Evaluation(results, record)
