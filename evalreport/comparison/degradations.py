"""Finds the classes and slices that got significantly worse, with Holm's correction."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from evalreport.comparison.paired_subsets import NO_TEST, SubsetComparison
from evalreport.diagnostics.slices import index_rows_by_slice
from evalreport.metrics.catalog import make_class_key
from evalreport.metrics.metric_set import MetricSet
from evalreport.results.comparison import Degradation, MetricChange
from evalreport.results.report import Evaluation, Results
from evalreport.results.slices import SliceMetrics
from evalreport.schema.batch import SliceColumn
from evalreport.stats.differences import DifferenceTest, compare_independent_intervals
from evalreport.stats.inference import apply_holm_correction, compute_two_sided_p_value
from evalreport.utils.arrays import Z_CRITICAL, safe_divide
from evalreport.utils.types import Array


class _SubsetTest(NamedTuple):
    """The test of one metric's difference in one class or slice."""

    subset_name: str
    metric_title: str
    test: DifferenceTest


def find_degraded_classes(
    candidate: Results, changes: Mapping[str, MetricChange]
) -> tuple[Degradation, ...]:
    """Return the classes in which the task's per-class rate fell significantly."""
    schema = candidate.schema
    if not schema.has_classes:
        return ()
    rate_key = schema.task.class_comparison_key
    title = candidate.metric_values.catalog.columns[rate_key].title
    tests_by_name = {}
    for label, name in zip(schema.labels, schema.class_names, strict=True):
        if change := changes.get(make_class_key(rate_key, label)):
            test = DifferenceTest(change.difference, change.low, change.high, change.p_value)
            tests_by_name[name] = _SubsetTest(name, title, test)
    return _select_degradations(list(tests_by_name.values()))


def find_degraded_slices(
    candidate: Evaluation,
    baseline: Results,
    paired: SubsetComparison | None,
    changes: Mapping[str, MetricChange],
    metric_set: MetricSet,
    error_inflation: float,
) -> tuple[Degradation, ...]:
    """Return the slices whose primary metric got worse, and not only as the whole test set's did.

    The tests are paired if the rows allow that. `error_inflation` multiplies each standard error.
    The result is empty if the metric was not compared, has a target value, or `is_threshold_shift`
    holds.
    """
    results = candidate.results
    slices, key = results.slices, results.primary_metric
    catalog = results.metric_values.catalog
    overall = changes.get(catalog.to_portable_key(key, results.schema))
    description = catalog.get_description(key)
    if slices is None or overall is None or description.target is not None:
        return ()
    if is_threshold_shift(changes, overall):
        return ()
    tests = _compare_stored_slices(results, baseline)
    if paired and candidate.record is not None and candidate.record.slices:
        for index, rows in enumerate(_find_slice_rows(slices, candidate.record.slices)):
            test = paired.compare_subset(rows, key, metric_set)
            tests[index] = tests[index] if np.isnan(test.p_value) else test
    title = results.get_metric_title(key)
    subset_tests = []
    for index, test in enumerate(tests):
        test = DifferenceTest(*map(float, test.inflate_error(error_inflation)))
        share = slices.unit_counts[index] / results.unit_count
        test = test._replace(p_value=compute_degradation_p_value(results, test, overall, share))
        subset_tests.append(_SubsetTest(slices.format_name(index), title, test))
    return _select_degradations(subset_tests, higher_is_better=description.higher_is_better)


def is_threshold_shift(changes: Mapping[str, MetricChange], overall: MetricChange) -> bool:
    """Return whether the `overall` verdict is "worse" while the ROC AUC is unchanged.

    Then only the threshold or the calibration changed. That is one change, although it is largest
    in the slices whose scores lie near the threshold.
    """
    ranking = changes.get("roc_auc") or changes.get("roc_auc_macro")
    return overall.verdict == "worse" and ranking is not None and abs(ranking.difference) < 1e-12


def compute_degradation_p_value(
    results: Results, test: DifferenceTest, overall: MetricChange, share: float
) -> float:
    """Return the two-sided p-value of a subset's change in the primary metric: 1 unless worse.

    If it also got worse `overall`, the subset must have lost more than the other rows. The standard
    error of its difference minus the overall one is sqrt(1 - share) times its own, where `share` is
    its share of the units. A NaN `test.p_value` is returned unchanged.
    """
    p_value = float(test.p_value)
    if np.isnan(p_value):
        return p_value
    catalog = results.metric_values.catalog
    sign = 1 if catalog.get_description(results.primary_metric).higher_is_better else -1
    if sign * test.difference >= 0:
        return 1.0
    if overall.verdict != "worse":
        return p_value
    excess_loss = sign * (overall.difference - test.difference)
    if excess_loss <= 0 or share >= 1:
        return 1.0
    margin = test.high - test.difference if sign > 0 else test.difference - test.low
    z = safe_divide(Z_CRITICAL * excess_loss, margin * np.sqrt(1 - share), np.inf)
    return max(p_value, float(compute_two_sided_p_value(z)))


def _find_slice_rows(slices: SliceMetrics, columns: Mapping[str, SliceColumn]) -> list[Array]:
    """Return the row indices of each of `slices`."""
    rows = index_rows_by_slice(columns)
    # The results name the missing value with a string, where the rows have None.
    return [
        rows[key if key in rows else (key[0], None)]
        for key in zip(slices.columns, slices.values, strict=True)
    ]


def _compare_stored_slices(candidate: Results, baseline: Results) -> list[DifferenceTest]:
    """Test the primary metric of each candidate slice unpaired, by the stored intervals.

    All tests are `NO_TEST` if the baseline has no slices or another primary metric.
    """
    slices, baseline_slices, key = candidate.slices, baseline.slices, candidate.primary_metric
    assert slices is not None
    if baseline_slices is None or key != baseline.primary_metric:
        return [NO_TEST] * len(slices.values)
    baseline_index_by_name = {
        baseline_slices.format_name(index): index for index in range(len(baseline_slices.values))
    }
    names = map(slices.format_name, range(len(slices.values)))
    indices = np.array([baseline_index_by_name.get(name, -1) for name in names])
    baseline_values = np.where(indices < 0, np.nan, baseline_slices.metrics[key][indices])
    return compare_independent_intervals(
        slices.metrics[key],
        slices.intervals,
        baseline_values,
        baseline_slices.intervals[:, indices],
    ).split_elements()


def _select_degradations(
    subset_tests: list[_SubsetTest], *, higher_is_better: bool = True
) -> tuple[Degradation, ...]:
    """Return each subset's largest loss that is significant by Holm's method, largest first."""
    differences = np.array([subset.test.difference for subset in subset_tests], dtype=float)
    p_values = np.array([subset.test.p_value for subset in subset_tests], dtype=float)
    losses = -differences if higher_is_better else differences
    indices = np.flatnonzero(apply_holm_correction(p_values) & (losses > 0))
    degradations: dict[str, Degradation] = {}
    for index in indices[np.argsort(-losses[indices], kind="stable")].tolist():
        name, title, test = subset_tests[index]
        if name not in degradations:
            degradations[name] = Degradation(name, title, test.difference, test.low, test.high)
    return tuple(degradations.values())
