"""Builds the comparison of one model's reports on several data sets."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from evalreport.builder.analysis import build_results
from evalreport.builder.loaded_report import LoadedReport
from evalreport.builder.metric_selection import MetricSelection, select_metrics
from evalreport.comparison.baseline_recomputation import recompute_baseline
from evalreport.comparison.comparability import (
    describe_class_share_difference,
    get_incomparability_reason,
    get_missing_value_reason,
    ignores_class_shares,
)
from evalreport.comparison.metric_changes import MetricComparator, Pairing
from evalreport.comparison.score_drift import compute_score_drift
from evalreport.comparison.task_comparison import get_task_comparison
from evalreport.results.comparison import MetricChange
from evalreport.results.datasets import DatasetResults, DatasetRow
from evalreport.results.report import Results
from evalreport.stats.inference import apply_holm_correction
from evalreport.utils import formatting
from evalreport.utils.errors import InputError, mark_argument


def build_dataset_comparison(
    reports: Mapping[str, LoadedReport], metric: str | None, metrics: str | Sequence[str] | None
) -> DatasetResults:
    """Test `metric` on each data set against the first, with Holm's correction over the tests.

    Unless `metric` or a report's primary metric is explicit, a metric that different class shares
    confound is replaced by one that is independent of them, if there is one.

    Raises
    ------
    InputError
        If the tasks differ, or if `metric` is unknown or undefined on the first data set.
    """
    _validate_tasks(reports)
    stored_results = [report.results for report in reports.values()]
    selection = select_metrics(metric, metrics, stored_results)
    all_results = _recompute_results(list(reports.values()), selection)
    reference = all_results[0] = selection.add_descriptions(all_results[0], stored_results)

    replaced_key = None
    is_explicit = metric is not None or any(
        results.headline.primary_is_explicit for results in stored_results
    )
    if not is_explicit and (key := _find_share_independent_key(all_results, selection)):
        replaced_key, selection = selection.key, selection._replace(key=key)
    key = selection.key
    if math.isnan(reference.metric_values.get_value(key, reference.schema)):
        raise InputError(
            f"The first data set, {formatting.format_quoted(next(iter(reports)))}, has no {key}, "
            f"because {get_missing_value_reason(reference, key, key)}. Pass another "
            f"{mark_argument('metric')}."
        )

    outcomes = [_test_difference(results, reference, selection) for results in all_results[1:]]
    p_values = [None if isinstance(outcome, str) else outcome.p_value for outcome in outcomes]
    is_significant = apply_holm_correction(np.array(p_values, dtype=float))
    first_row, *other_rows = (
        _build_row(name, report.source_name, results, reference, selection)
        for (name, report), results in zip(reports.items(), all_results, strict=True)
    )
    rows = (
        replace(first_row, verdict="reference", score_drift=None),
        *map(_add_test, other_rows, outcomes, is_significant),
    )
    return DatasetResults(key, reference, rows, selection.requested_keys, replaced_key)


def _validate_tasks(reports: Mapping[str, LoadedReport]) -> None:
    """Raise `InputError` unless all `reports` have the same task."""
    names_by_task = {report.results.schema.task.name: name for name, report in reports.items()}
    if len(names_by_task) > 1:
        descriptions = [
            f"{formatting.format_quoted(name)} is {task}" for task, name in names_by_task.items()
        ]
        raise InputError(
            f"The reports have different tasks: {formatting.join_items(descriptions)}. Pass "
            "reports of one model."
        )


def _recompute_results(reports: list[LoadedReport], selection: MetricSelection) -> list[Results]:
    """Return each report's results with the selected metrics and the first report's settings."""
    first = reports[0]
    is_stale = [selection.needs_recomputation(report.results, first.results) for report in reports]
    reference = first.load_evaluation(with_rows=any(is_stale))
    return [
        recompute_baseline(
            report.load_evaluation(with_rows=needs_rows),
            reference,
            selection.metric_set,
            build_results,
        ).results
        for report, needs_rows in zip(reports, is_stale, strict=True)
    ]


def _is_confounded(results: Results, reference: Results, selection: MetricSelection) -> bool:
    """Return whether the class shares differ, and the tested metric depends on them.

    A user-defined metric is assumed to depend on them.
    """
    if describe_class_share_difference(results, reference) is None:
        return False
    key, metric_set = selection.key, selection.metric_set
    is_user_defined = (
        key in reference.metric_values.catalog.metrics and key not in metric_set.metrics
    )
    return is_user_defined or not ignores_class_shares(key, reference, results, metric_set)


def _find_share_independent_key(
    all_results: list[Results], selection: MetricSelection
) -> str | None:
    """Return a metric to test instead of one that the class shares confound, or None.

    It is balanced accuracy or a score metric that has an interval. The result is None if no data
    set is confounded, or if no other metric qualifies.
    """
    reference, metric_set = all_results[0], selection.metric_set
    if not any(_is_confounded(results, reference, selection) for results in all_results[1:]):
        return None
    schema = reference.schema
    task = get_task_comparison(schema.task)
    score_keys = list(task.get_score_aspects(schema.is_binary))
    # A default threshold is untuned, so the scores say more about the model than the predictions.
    keys = ["balanced_accuracy", *score_keys]
    if schema.has_default_threshold:
        keys = [*score_keys, "balanced_accuracy"]
    for key in keys:
        if reference.get_interval(key) and ignores_class_shares(
            key, reference, reference, metric_set
        ):
            return None if key == selection.key else key
    return None


def _test_difference(
    results: Results, reference: Results, selection: MetricSelection
) -> MetricChange | str:
    """Return the test of the metric against `reference`, or the reason that there is none.

    The test is unpaired. There is none if the metric is undefined, defined differently, confounded
    by the class shares or without an interval.
    """
    key = reference.metric_values.catalog.to_portable_key(selection.key, reference.schema)
    if math.isnan(results.metric_values.get_value(key, results.schema)):
        return get_missing_value_reason(results, selection.key, key)
    if reason := get_incomparability_reason(key, results, reference, selection.metric_set):
        return reason.replace("the baseline", "the first data set")
    if _is_confounded(results, reference, selection):
        return (
            "the class distribution differs from the first data set's, and the metric depends on it"
        )
    unpaired = Pairing(None, None, "the data sets differ")
    comparator = MetricComparator(results, reference, unpaired, selection.metric_set, None)
    change = comparator.compare_all_metrics().get(key)
    if change is None or change.p_value is None:
        return "the metric has no confidence interval"
    return change


def _add_test(row: DatasetRow, outcome: MetricChange | str, is_significant: bool) -> DatasetRow:
    """Return `row` with its difference's interval and verdict, or the reason it is untested.

    `is_significant` is the result of Holm's correction. Without it, the verdict is "unclear".
    """
    if isinstance(outcome, str):
        return replace(row, untested_reason=outcome)
    assert outcome.low is not None and outcome.high is not None
    is_directional = is_significant and outcome.verdict in ("better", "worse")
    verdict = outcome.verdict if is_directional else "unclear"
    return replace(row, difference_low=outcome.low, difference_high=outcome.high, verdict=verdict)


def _build_row(
    name: str, run_name: str, results: Results, reference: Results, selection: MetricSelection
) -> DatasetRow:
    """Return the values of one data set, with no test of its difference."""
    catalog, schema = reference.metric_values.catalog, results.schema
    key = catalog.to_portable_key(selection.key, reference.schema)
    value = results.metric_values.get_value(key, schema)
    low, high = results.get_interval(key) or (math.nan, math.nan)
    shares = get_task_comparison(schema.task).compute_true_class_shares(
        results.metric_values, schema
    )
    return DatasetRow(
        name,
        run_name=run_name,
        unit_count=results.unit_count,
        value=value,
        low=low,
        high=high,
        difference=value - reference.metric_values.get_value(key, reference.schema),
        difference_low=math.nan,
        difference_high=math.nan,
        utility=catalog.to_higher_is_better(key, value),
        verdict="unclear",
        untested_reason=None,
        class_shares=dict(zip(schema.class_names, shares.tolist(), strict=True)),
        has_different_class_shares=describe_class_share_difference(results, reference) is not None,
        score_drift=compute_score_drift(results, reference),
        other_metrics={
            other_key: selection.get_comparable_value(other_key, results, reference)
            for other_key in selection.list_other_keys(reference)
        },
    )
