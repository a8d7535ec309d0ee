"""The classes and slices where the leading entries differ significantly from the best."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evalreport.builder.leaderboard.entries import (
    Entry,
    Estimate,
    SeedEstimates,
    estimate_metric,
    load_comparable_evaluation,
)
from evalreport.builder.leaderboard.influences import Pairing, select_pairing
from evalreport.builder.leaderboard.sampling_errors import (
    estimate_entry_errors,
    estimate_seed_variances,
)
from evalreport.builder.metric_selection import MetricSelection
from evalreport.metrics.catalog import make_class_key
from evalreport.results.leaderboard import SignificantDifference, SubsetDifferences
from evalreport.results.report import Evaluation, Results
from evalreport.stats.differences import compare_independent_intervals, run_t_test
from evalreport.stats.inference import apply_holm_correction, compute_t_critical_value
from evalreport.utils.types import FloatArray

_MAX_ENTRY_COUNT = 10
_MAX_PAIRED_CLASS_COUNT = 30
"""Only the classes with the largest unpaired differences get the slower paired test."""


class _Subset(NamedTuple):
    """One metric in one class or slice."""

    name: str
    metric_title: str
    class_key: str | None
    """The metric's key for a class, and None for a slice."""


def find_significant_differences(
    entries: list[Entry], reference: Evaluation, selection: MetricSelection
) -> SubsetDifferences:
    """Test each class and slice of the first `entries` against the best, with Holm's correction.

    A class gets the test of a leaderboard's gaps, which is paired where the runs allow it. An
    unpaired test overstates the test set's error, so an unpaired subset is also tested on the
    variation between seeds alone, and such a difference is marked. At most `_MAX_ENTRY_COUNT`
    entries are tested, and `_MAX_PAIRED_CLASS_COUNT` classes paired.
    """
    entries = entries[:_MAX_ENTRY_COUNT]
    table = _tabulate_subsets(entries, reference.results)
    if not table:
        return SubsetDifferences((), len(entries), 0, 0, 0)
    subsets = list(table)
    p_values = np.array([_test_unpaired(table[subset]) for subset in subsets])
    is_paired = np.zeros(p_values.shape, dtype=bool)
    order = np.argsort(np.fmin.reduce(p_values, axis=1), kind="stable")
    keys_by_index = {index: key for index in order if (key := subsets[index].class_key)}
    indices = list(keys_by_index)[:_MAX_PAIRED_CLASS_COUNT]
    keys = [keys_by_index[index] for index in indices]
    for index, paired_p_values in zip(
        indices, _test_paired(entries, keys, reference, selection), strict=True
    ):
        is_paired[index] = ~np.isnan(paired_p_values)
        p_values[index, is_paired[index]] = paired_p_values[is_paired[index]]

    is_significant = apply_holm_correction(p_values.ravel()).reshape(p_values.shape)
    seed_p_values = np.where(is_paired, np.nan, [_test_seeds(table[subset]) for subset in subsets])
    differs_by_seeds = apply_holm_correction(seed_p_values.ravel()).reshape(p_values.shape)
    differences = []
    for subset_index, rank in np.argwhere(is_significant | differs_by_seeds):
        subset = subsets[subset_index]
        best, *others = (float(estimates.values.mean()) for estimates in table[subset])
        differences.append(
            SignificantDifference(
                entries[rank + 1].name,
                subset.name,
                subset.metric_title,
                others[rank],
                best,
                is_specific_to_test_set=not is_significant[subset_index, rank],
            )
        )
    class_count = len(keys_by_index)
    return SubsetDifferences(
        tuple(differences),
        len(entries),
        class_count,
        len(subsets) - class_count,
        int(np.count_nonzero(~is_paired & ~np.isnan(p_values))),
    )


def _tabulate_subsets(
    entries: list[Entry], reference: Results
) -> dict[_Subset, list[SeedEstimates]]:
    """Return each entry's estimates in each class and slice that the best entry has."""
    estimates = [
        [
            _get_subset_estimates(results, reference, entries[0].results[0])
            for results in entry.results
        ]
        for entry in entries
    ]
    missing = Estimate(np.nan, None)
    return {
        subset: [SeedEstimates([run.get(subset, missing) for run in runs]) for runs in estimates]
        for subset, estimate in estimates[0][0].items()
        if not np.isnan(estimate.value)
    }


def _get_subset_estimates(
    results: Results, reference: Results, best: Results
) -> dict[_Subset, Estimate]:
    """Return each class's rate, then each slice's value of the primary metric of `best`.

    The slices are omitted if `results` has another primary metric than `best`.
    """
    schema = reference.schema
    estimates = {}
    for label, name in zip(schema.labels, schema.class_names, strict=True):
        rate_key = schema.task.class_comparison_key
        key = make_class_key(rate_key, label)
        subset = _Subset(name, reference.metric_values.catalog.columns[rate_key].title, key)
        estimates[subset] = estimate_metric(results, key, None)
    if (slices := results.slices) and results.primary_metric == best.primary_metric:
        title = best.get_metric_title(best.primary_metric)
        for index, value in enumerate(slices.metrics[results.primary_metric]):
            low, high = slices.intervals[:, index]
            estimates[_Subset(slices.format_name(index), title, None)] = Estimate(
                value, (low, high)
            )
    return estimates


def _test_unpaired(entries: Sequence[SeedEstimates]) -> FloatArray:
    """Return the p-value of each later entry against the first, from their intervals.

    The margin of the mean over the seeds is added to the test set's margins in quadrature.
    """
    seeds = estimate_seed_variances(entries)
    seed_margins = compute_t_critical_value(seeds.degrees_of_freedom) * np.sqrt(seeds.variances)
    values = np.array([entry.values.mean() for entry in entries])
    margins = np.hypot(np.transpose([entry.margins for entry in entries]), seed_margins)
    bounds = values + margins * [[-1], [1]]
    test = compare_independent_intervals(values[1:], bounds[:, 1:], values[0], bounds[:, 0])
    return np.asarray(test.p_value)


def _test_seeds(entries: Sequence[SeedEstimates]) -> FloatArray:
    """Return the p-value of each later entry against the first, given this test set.

    It is NaN unless both entries have several seeds, and the seeds vary.
    """
    seeds = estimate_seed_variances(entries)
    values = np.array([entry.values.mean() for entry in entries])
    errors = np.sqrt(seeds.variances + seeds.variances[0])
    degrees_of_freedom = np.minimum(seeds.degrees_of_freedom, seeds.degrees_of_freedom[0])
    has_seeds = np.array([len(entry.estimates) > 1 for entry in entries])
    errors = np.where(has_seeds & has_seeds[0] & (errors > 1e-12), errors, np.nan)
    return np.asarray(run_t_test(values - values[0], errors, 0, degrees_of_freedom).p_value[1:])


def _test_paired(
    entries: list[Entry], keys: list[str], reference: Evaluation, selection: MetricSelection
) -> FloatArray:
    """Return the paired p-values against the first entry, of shape (n_keys, n_entries - 1).

    They are NaN where either entry cannot be paired.
    """
    p_values = np.full((len(keys), len(entries) - 1), np.nan)
    if not keys:
        return p_values
    reports = [run.report for entry in entries for run in entry.runs]
    pairing = select_pairing(reports, reference, keys[0], selection.metric_set)
    estimates = [_estimate_classes(entry, keys, pairing, reference, selection) for entry in entries]
    all_results = [results for entry in entries for results in entry.results]
    for key_p_values, class_estimates in zip(p_values, zip(*estimates, strict=True), strict=True):
        errors = estimate_entry_errors(
            class_estimates, np.ones(len(entries)), all_results, uses_blocks=pairing.uses_blocks
        )
        values = np.array([entry.values.mean() for entry in class_estimates])
        variances, degrees_of_freedom, corrections = (matrix[0] for matrix in errors.gap_errors)
        test = run_t_test(values - values[0], np.sqrt(variances), corrections, degrees_of_freedom)
        key_p_values[:] = np.where(errors.is_paired & errors.is_paired[0], test.p_value, np.nan)[1:]
    return p_values


def _estimate_classes(
    entry: Entry,
    keys: list[str],
    pairing: Pairing,
    reference: Evaluation,
    selection: MetricSelection,
) -> list[SeedEstimates]:
    """Return the entry's estimates for each of the class `keys`, loading one run at a time."""
    estimates_by_run = []
    for run, results in zip(entry.runs, entry.results, strict=True):
        needs_rows = any(pairing.needs_rows(results, key) for key in keys)
        evaluation = load_comparable_evaluation(run, reference, selection, needs_rows=needs_rows)
        get_influence = pairing.bind(evaluation)
        estimates_by_run.append([estimate_metric(results, key, get_influence) for key in keys])
    return [SeedEstimates(list(estimates)) for estimates in zip(*estimates_by_run, strict=True)]
