"""Builds the contents of a leaderboard from its runs."""

from collections.abc import Sequence

import numpy as np

from evalreport.builder.leaderboard.entries import (
    Entry,
    UnrankableError,
    estimate_metric,
    load_comparable_evaluation,
    validate_rankable,
)
from evalreport.builder.leaderboard.influences import Pairing, select_pairing
from evalreport.builder.leaderboard.reference import load_reference
from evalreport.builder.leaderboard.sampling_errors import (
    EntryErrors,
    estimate_entry_errors,
    estimate_seed_variances,
)
from evalreport.builder.leaderboard.significant_differences import find_significant_differences
from evalreport.builder.leaderboard.test_sets import LeaderboardRun, select_common_test_set
from evalreport.builder.metric_selection import MetricSelection, select_metrics
from evalreport.metrics.metric_set import MetricSet
from evalreport.results.curves import Curve
from evalreport.results.leaderboard import ExcludedRun, LeaderboardResults, LeaderboardRow
from evalreport.results.report import Evaluation, Results
from evalreport.stats.comparison_with_best import compute_gaps_to_best
from evalreport.stats.inference import compute_t_critical_value
from evalreport.stats.selection_bias import estimate_selection_bias
from evalreport.utils import formatting
from evalreport.utils.errors import InputError
from evalreport.utils.types import FloatArray

_MAX_LEADER_COUNT = 5
_MAX_LISTED_REASONS = 5


def build_leaderboard(
    runs: list[LeaderboardRun],
    unreadable_runs: list[ExcludedRun],
    metric: str | None,
    metrics: str | Sequence[str] | None,
) -> LeaderboardResults:
    """Rank the runs on the most common test set by `metric`, and list the excluded runs.

    Raises
    ------
    InputError
        If a key in `metric` or `metrics` is unknown, or if fewer than two entries can be ranked.
    """
    _validate_entry_count([run.entry_name for run in runs], unreadable_runs)
    runs, runs_on_other_test_sets = select_common_test_set(runs)
    reports = [run.report for run in runs]
    selection = select_metrics(metric, metrics, [report.results for report in reports])
    reference = load_reference(reports, selection)
    key, catalog = selection.key, reference.results.metric_values.catalog
    portable_key = catalog.to_portable_key(key, reference.results.schema)
    pairing = select_pairing(reports, reference, portable_key, selection.metric_set)
    entries, unrankable_runs = _estimate_entries(runs, reference, selection, pairing)
    excluded_runs = [*unreadable_runs, *runs_on_other_test_sets, *unrankable_runs]
    _validate_entry_count([entry.name for entry in entries], excluded_runs)

    entries.sort(key=lambda entry: -catalog.to_higher_is_better(key, entry.values.mean()))
    values = np.array([entry.values.mean() for entry in entries])
    target = catalog.get_description(key).target
    signs = np.ones(len(values)) if target is None else np.sign(target - values)
    all_results = [results for entry in entries for results in entry.results]
    errors = estimate_entry_errors(entries, signs, all_results, uses_blocks=pairing.uses_blocks)
    rows = _build_rows(entries, errors, reference.results, selection)
    contenders = [row for row in rows if row.is_contender]
    settings = selection.get_settings(reference.results)
    return LeaderboardResults(
        key,
        reference.results,
        rows,
        requested_keys=selection.requested_keys,
        bias_corrected_value=_correct_selection_bias(rows, errors, reference.results, selection),
        excluded_runs=tuple(excluded_runs),
        unpaired_entries=_group_unpaired_entries(entries),
        leaders=tuple(contenders[:_MAX_LEADER_COUNT]) if len(contenders) > 1 else rows[:2],
        subset_differences=find_significant_differences(entries, reference, selection),
        recomputed_entries=tuple(
            entry.name
            for entry in entries
            if any(selection.get_settings(run.report.results) != settings for run in entry.runs)
        ),
    )


def _estimate_entries(
    runs: list[LeaderboardRun], reference: Evaluation, selection: MetricSelection, pairing: Pairing
) -> tuple[list[Entry], list[ExcludedRun]]:
    """Return the entries and the runs that cannot be ranked. One run's rows are held at a time."""
    catalog = reference.results.metric_values.catalog
    key = catalog.to_portable_key(selection.key, reference.results.schema)
    entries: dict[str, Entry] = {}
    excluded_runs = []
    for run in runs:
        needs_rows = pairing.needs_rows(run.report.results, key)
        evaluation = load_comparable_evaluation(run, reference, selection, needs_rows=needs_rows)
        results = evaluation.results
        try:
            validate_rankable(results, reference.results, selection.key, selection.metric_set)
        except UnrankableError as error:
            excluded_runs.append(ExcludedRun(run.entry_name, run.report.source_name, str(error)))
            continue
        entry = entries.setdefault(run.entry_name, Entry([], run.entry_name, [], []))
        entry.estimates.append(estimate_metric(results, key, pairing.bind(evaluation)))
        entry.runs.append(run)
        entry.results.append(results)
    return list(entries.values()), excluded_runs


def _correct_selection_bias(
    rows: Sequence[LeaderboardRow],
    errors: EntryErrors,
    reference: Results,
    selection: MetricSelection,
) -> float:
    """Return the best entry's expected value on new rows, or NaN if a contender is unpaired.

    The bias depends on the correlations between the entries, which only pairing reveals. If the
    best entry is the only contender and pairing is unavailable, its value is returned uncorrected.
    """
    is_contender = np.array([row.is_contender for row in rows])
    value = rows[0].value
    if not errors.is_paired[is_contender].all() or errors.is_paired.sum() < 2:
        return value if is_contender.sum() == 1 else np.nan
    key, catalog = selection.key, reference.metric_values.catalog
    utilities: FloatArray = catalog.to_higher_is_better(key, np.array([row.value for row in rows]))
    paired = np.ix_(errors.is_paired, errors.is_paired)
    bias = estimate_selection_bias(utilities[errors.is_paired], errors.test_set_covariance[paired])
    description = catalog.get_description(key)
    is_higher_better = (
        description.higher_is_better if description.target is None else value < description.target
    )
    corrected_value = value - bias if is_higher_better else value + bias
    return float(np.clip(corrected_value, *_get_metric_range(key, reference, selection.metric_set)))


def _validate_entry_count(entry_names: list[str], excluded_runs: list[ExcludedRun]) -> None:
    """Raise an `InputError` that lists the exclusions if there are fewer than two entries."""
    if len(set(entry_names)) >= 2:
        return
    subject = f"only {formatting.format_quoted(entry_names[0])}" if entry_names else "no model"
    message = (
        f"There is nothing to compare: {subject} is left. Pass two or more models that were "
        "evaluated on the same test set."
    )
    names_by_reason: dict[str, list[str]] = {}
    for run in excluded_runs:
        names_by_reason.setdefault(run.reason, []).append(formatting.format_quoted(run.entry_name))
    exclusions = [
        f"{formatting.join_items(list(dict.fromkeys(names)))}, since {reason}"
        for reason, names in names_by_reason.items()
    ]
    if exclusions:
        message += f" Excluded: {'; '.join(exclusions[:_MAX_LISTED_REASONS])}."
    raise InputError(message)


def _group_unpaired_entries(entries: list[Entry]) -> dict[str, list[str]]:
    """Return the names of the entries that have an unpaired run, by that run's reason."""
    names_by_reason: dict[str, list[str]] = {}
    for entry in entries:
        reasons = [run.unpaired_reason for run in entry.estimates if run.unpaired_reason]
        if reasons:
            names_by_reason.setdefault(reasons[0], []).append(entry.name)
    return names_by_reason


def _build_rows(
    entries: list[Entry], errors: EntryErrors, results: Results, selection: MetricSelection
) -> tuple[LeaderboardRow, ...]:
    """Return each entry's value and gap to the best, with intervals. `entries` is best first."""
    key, catalog = selection.key, results.metric_values.catalog
    description = catalog.get_description(key)
    values = np.array([entry.values.mean() for entry in entries])
    utilities = catalog.to_higher_is_better(key, values)
    gap_lows, gap_highs = compute_gaps_to_best(utilities, errors.covariance, errors.gap_errors)
    if description.higher_is_better and description.target is None:
        gaps = np.array([utilities - utilities[0], gap_lows, gap_highs])
    else:  # Subtracting from 0.0 avoids the -0.0 that negation gives.
        gaps = 0.0 - np.array([utilities - utilities[0], gap_highs, gap_lows])
    minimum, maximum = _get_metric_range(key, results, selection.metric_set)
    gaps = np.where(np.isinf(gaps), np.nan, gaps.clip(minimum - maximum, maximum - minimum))

    seeds = estimate_seed_variances(entries)
    other_keys = selection.list_other_keys(results)
    rows = []
    for index, entry in enumerate(entries):
        seed_margin = compute_t_critical_value(seeds.degrees_of_freedom[index]) * np.sqrt(
            seeds.variances[index]
        )
        margins = np.hypot(entry.margins, seed_margin)
        low, high = np.clip(values[index] + margins * [-1, 1], minimum, maximum).tolist()
        gap, gap_low, gap_high = gaps[:, index].tolist()
        rows.append(
            LeaderboardRow(
                entry.name,
                tuple(run.report.source_name for run in entry.runs),
                float(values[index]),
                low,
                high,
                gap,
                gap_low,
                gap_high,
                is_contender=bool(gap_highs[index] == 0),
                other_metrics={
                    name: _average_metric(name, entry, results, selection) for name in other_keys
                },
                params=_get_common_params(entry.runs),
                curve=_get_curve(entry.results[0], results),
            )
        )
    return tuple(rows)


def _get_metric_range(key: str, results: Results, metric_set: MetricSet) -> tuple[float, float]:
    """Return the smallest and the largest possible value of the metric `key`.

    A per-class key without a definition in `metric_set` has (0, 1), and any other such key is
    unbounded.
    """
    if metric := metric_set.metrics.get(key):
        return metric.get_range(results.schema)
    if results.metric_values.catalog.find_class_key(key, results.schema):
        return 0, 1
    return -np.inf, np.inf


def _get_common_params(runs: list[LeaderboardRun]) -> dict[str, str]:
    """Return the parameters that have the same value in all `runs`."""
    return {
        name: value
        for name, value in runs[0].report.params.items()
        if all(run.report.params.get(name) == value for run in runs)
    }


def _average_metric(
    key: str, entry: Entry, reference: Results, selection: MetricSelection
) -> float:
    """Return the mean of the metric `key`, or NaN if any run is incomparable with `reference`."""
    values = [selection.get_comparable_value(key, results, reference) for results in entry.results]
    return float(np.mean(values))


def _get_curve(results: Results, reference: Results) -> Curve | None:
    """Return the curve of the reference's positive class, or the micro-average if not binary."""
    schema = reference.schema
    if not schema.is_binary:
        return results.curves.micro_average
    positive_label = schema.labels[schema.positive_class_index]
    class_index = results.schema.class_index_by_text.get(str(positive_label), -1)
    return results.curves.by_class.get(class_index)
