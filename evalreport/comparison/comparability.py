"""Checks whether two evaluations agree in their classes, metric definitions and class shares."""

from dataclasses import replace
from typing import Any

import numpy as np

from evalreport.comparison.task_comparison import get_task_comparison
from evalreport.metrics.base import ComparedEvaluation, Metric
from evalreport.metrics.metric_set import MetricSet
from evalreport.results.report import Results
from evalreport.schema.input_schema import InputSchema
from evalreport.stats.inference import compute_binomial_tail
from evalreport.utils import formatting
from evalreport.utils.types import Array, FloatArray
from evalreport.validation.labels import get_label_key

_CLASS_SHARE_ALPHA = 0.01
"""The familywise significance level at which class shares count as different."""


def build_class_index_map(source: InputSchema, target: InputSchema) -> Array:
    """Return the index in `target` of each class of `source`, matched by label, or -1."""
    indices = [target.class_index_by_text.get(str(label), -1) for label in source.labels]
    return np.array(indices, dtype=np.intp)


def has_same_prevalence(candidate: InputSchema, baseline: InputSchema) -> bool:
    """Return whether both schemas reweight to the same prevalence, or neither reweights."""
    if candidate.prevalence is None or baseline.prevalence is None:
        return candidate.prevalence == baseline.prevalence
    # The index -1 of a class that the baseline lacks selects the appended 0.
    padded_prevalence = np.append(baseline.prevalence, 0)
    baseline_prevalence = padded_prevalence[build_class_index_map(candidate, baseline)]
    return np.allclose(candidate.prevalence, baseline_prevalence, atol=0)


def get_incomparability_reason(
    key: str, candidate: Results, baseline: Results, metric_set: MetricSet
) -> str | None:
    """Return why the metric `key` is defined differently in the two evaluations, or None."""
    schema, catalog = candidate.schema, candidate.metric_values.catalog
    if not has_same_prevalence(schema, baseline.schema):
        is_known = key in metric_set.metrics or catalog.get_column(key) in metric_set.columns
        if not is_known or not metric_set.is_prevalence_invariant(key, schema):
            return "the baseline has a different prevalence, and no stored rows to reweight"
    if key not in catalog.metrics or catalog.find_class_key(key, schema):
        column = metric_set.columns.get(catalog.get_column(key) or key)
        return column.get_incomparability_reason(schema, baseline.schema) if column else None
    if mismatch := get_task_comparison(schema.task).find_schema_mismatch(schema, baseline.schema):
        return mismatch
    if key not in metric_set.metrics:
        return None
    return get_metric_incomparability_reason(metric_set.metrics[key], candidate, baseline)


def get_metric_incomparability_reason(
    metric: Metric, candidate: Results, baseline: Results
) -> str | None:
    """Return the reason that `metric` itself gives against comparing its two values, or None."""
    return metric.get_incomparability_reason(
        ComparedEvaluation(candidate.schema, candidate.metric_values.per_class["support"]),
        ComparedEvaluation(baseline.schema, baseline.metric_values.per_class["support"]),
    )


def get_missing_value_reason(results: Results, key: str, portable_key: str) -> str:
    """Return why `results` lacks a metric, whether the reason is under `key` or `portable_key`."""
    metric_values = results.metric_values
    reason_key = key if key in metric_values.undefined_reasons else portable_key
    return metric_values.get_undefined_reason(reason_key, results.schema)


def describe_label_order(candidate: Results, baseline: Results) -> str | None:
    """Return a warning if the label fingerprints differ, unless both reports have ids."""
    if candidate.has_ids and baseline.has_ids:
        return None
    if len({candidate.fingerprint, baseline.fingerprint} - {None}) < 2:
        return None
    return "The test sets may differ: their true labels are not in the same order."


def ignores_class_shares(
    key: str, candidate: Results, baseline: Results, metric_set: MetricSet
) -> bool:
    """Return whether the metric `key` is comparable between test sets with other class shares.

    It must be prevalence-invariant. Unless it is a per-class metric, the same classes must also
    occur in both test sets.
    """
    if not metric_set.is_prevalence_invariant(key, candidate.schema):
        return False
    if not metric_set.is_prevalence_invariant(key, baseline.schema):
        return False
    if candidate.metric_values.catalog.find_class_key(key, candidate.schema):
        return True
    # An average over classes changes when a class is absent, whatever the model does.
    candidate_support = candidate.metric_values.get_support(candidate.schema)
    baseline_support = baseline.metric_values.get_support(baseline.schema)
    class_index_map = build_class_index_map(candidate.schema, baseline.schema)
    present_classes = set(class_index_map[candidate_support > 0].tolist())
    return present_classes == set(np.flatnonzero(baseline_support).tolist())


def describe_class_share_difference(candidate: Results, baseline: Results) -> str | None:
    """Describe the class whose share differs most significantly, or return None if none does.

    Under equal shares, the units of a class split between the two test sets binomially, in
    proportion to their sizes. Each class gets a two-sided test of that, with a Bonferroni
    correction. The test is conservative for clustered data. Return None also if the task has no
    classes, or if both are reweighted to the same prevalence.
    """
    schema = candidate.schema
    if not schema.has_classes:
        return None
    if schema.prevalence is not None and has_same_prevalence(schema, baseline.schema):
        return None  # Both evaluations are reweighted to the same shares.
    names_by_key: dict[str, str] = {}
    for results in (baseline, candidate):
        label_keys = map(get_label_key, results.schema.labels)
        names_by_key.update(zip(label_keys, results.schema.class_names, strict=True))
    keys = list(names_by_key)
    shares = np.array([_compute_shares(candidate, keys), _compute_shares(baseline, keys)])
    unit_counts = np.array([candidate.independent_unit_count, baseline.independent_unit_count])
    class_sizes = shares * unit_counts[:, None]
    pooled_sizes = class_sizes.sum(axis=0)
    expected_fractions = (unit_counts / unit_counts.sum())[:, None]
    p_values = 2 * compute_binomial_tail(class_sizes, pooled_sizes, expected_fractions).min(axis=0)
    index = int(p_values.argmin())
    if p_values[index] * np.count_nonzero(pooled_sizes) >= _CLASS_SHARE_ALPHA:
        return None
    candidate_share, baseline_share = map(formatting.format_percent, shares[:, index])
    name = formatting.format_quoted(names_by_key[keys[index]])
    return (
        f"The prevalence of {name} is {candidate_share} here and {baseline_share} in the baseline."
    )


def _compute_shares(results: Results, label_keys: list[str]) -> list[float]:
    """Return the share of the weight of each class in `label_keys`, or 0 for an unknown class."""
    schema = results.schema
    task = get_task_comparison(schema.task)
    shares = task.compute_true_class_shares(results.metric_values, schema).tolist()
    shares_by_key = dict(zip(map(get_label_key, schema.labels), shares, strict=True))
    return [shares_by_key.get(key, 0.0) for key in label_keys]


def widen_intervals_for_groups(reference: Results, results: Results) -> Results:
    """Widen the intervals of `results` to those of `reference`, if only that has groups.

    Intervals that ignore the groups are too narrow, and would make noise look significant. The
    reference's margins are scaled by the square root of the ratio of the sample sizes.
    """
    if reference.groups is None or results.groups is not None:
        return results
    scale = np.sqrt(reference.unit_count / results.unit_count)
    class_index_map = build_class_index_map(results.schema, reference.schema)

    def widen_bounds(
        bounds: Any, value: Any, reference_bounds: Any, reference_value: Any
    ) -> FloatArray:
        """Return the union of `bounds` and the scaled reference margins around `value`."""
        low, high = value + scale * (np.asarray(reference_bounds) - reference_value)
        return np.array([np.minimum(bounds[0], low), np.maximum(bounds[1], high)])

    intervals = dict(results.uncertainty.intervals)
    for key in intervals.keys() & reference.uncertainty.intervals.keys():
        low, high = widen_bounds(
            intervals[key],
            results.metric_values.get_value(key, results.schema),
            reference.uncertainty.intervals[key],
            reference.metric_values.get_value(key, reference.schema),
        ).tolist()
        intervals[key] = low, high
    by_class = dict(results.uncertainty.by_class)
    for key in by_class.keys() & reference.uncertainty.by_class.keys():
        by_class[key] = widen_bounds(
            by_class[key],
            results.metric_values.per_class[key],
            reference.uncertainty.by_class[key][:, class_index_map],
            reference.metric_values.per_class[key][class_index_map],
        )
    uncertainty = replace(results.uncertainty, intervals=intervals, by_class=by_class)
    return replace(results, uncertainty=uncertainty)
