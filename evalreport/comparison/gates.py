"""Evaluates the gates, overall and by slice."""

import math
from dataclasses import replace
from statistics import NormalDist

from evalreport.aggregation.statistics import AggregatedData
from evalreport.comparison.comparability import get_incomparability_reason, get_missing_value_reason
from evalreport.comparison.gate_slices import (
    GateSlice,
    compute_baseline_values,
    get_slice_name,
    measure_gate_slices,
    select_slice_statistics,
)
from evalreport.comparison.verdict import get_metric_change
from evalreport.diagnostics.request import ReportRequest
from evalreport.diagnostics.slices import Estimate
from evalreport.metrics.gate_syntax import Gate
from evalreport.metrics.metric_set import MetricSet
from evalreport.results.report import Results
from evalreport.results.verdict import GateResult
from evalreport.stats.interval_methods import compute_clopper_pearson
from evalreport.utils import formatting
from evalreport.utils.arrays import ALPHA, Z_CRITICAL

_WITHHELD_VALUE = "withheld value"
_PASSING_POSITIONS = {"<": ["below"], "<=": ["below", "at"], ">": ["above"], ">=": ["above", "at"]}
_EQUALITY_TOLERANCE = 1e-12
"""Absorbs rounding errors, so that 0.85 meets "baseline - 0.05" with a baseline of 0.9."""


def evaluate_gate(
    gate: Gate, results: Results, aggregated: AggregatedData, request: ReportRequest
) -> GateResult:
    """Return whether `results` meets `gate`, and why. A gate that cannot be evaluated fails.

    The reason gets a hint if the gate's number looks like a percentage.
    """
    if gate.slice_column is None:
        result = _evaluate_overall_gate(gate, results, request)
    else:
        result = _evaluate_slice_gate(gate, results, aggregated, request)
    metric = request.metric_set.metrics.get(gate.key)
    number = abs(gate.number) if gate.is_relative else gate.number
    if 1 < number <= 100 and (metric is None or metric.get_range(results.schema)[1] == 1):
        hint = f" The metric is at most 1. For {number:g}%, write {number / 100:g}."
        return replace(result, reason=result.reason + hint)
    return result


def _evaluate_overall_gate(gate: Gate, results: Results, request: ReportRequest) -> GateResult:
    """Evaluate a gate on the whole test set, against a constant or the baseline's value."""
    metric_values, schema = results.metric_values, results.schema
    value = metric_values.get_value(gate.key, schema)
    if math.isnan(value):
        reason = metric_values.get_undefined_reason(gate.key, schema)
        return _fail_gate(gate, f"The metric is undefined, because {reason}.")
    error_bound = metric_values.get_error_bound(gate.key, schema)
    if not gate.is_relative:
        no_interval_reason = results.get_no_interval_reason(gate.key)
        estimate = Estimate(value, results.get_interval(gate.key), no_interval_reason, error_bound)
        return _check_limit(gate, estimate, gate.number, request.metric_set)

    assert request.baseline is not None
    baseline = request.baseline.results
    portable_key = metric_values.catalog.to_portable_key(gate.key, schema)
    baseline_value = baseline.metric_values.get_value(portable_key, baseline.schema)
    if math.isnan(baseline_value):
        reason = get_missing_value_reason(baseline, gate.key, portable_key)
        if gate.key in request.metric_set.named and request.baseline.record is None:
            reason += ". Name it there too, or log it with log_predictions=True"
        return _fail_gate(gate, f"The baseline has no such value, because {reason}.", value)
    if mismatch := get_incomparability_reason(portable_key, results, baseline, request.metric_set):
        reason = f"It cannot be compared with the baseline's, because {mismatch}."
        return _fail_gate(gate, reason, value)

    # The baseline's value is uncertain too, so use the interval of the difference.
    change = get_metric_change(gate.key, results)
    interval = None
    if change and change.low is not None and change.high is not None:
        interval = baseline_value + change.low, baseline_value + change.high
    error_bound += baseline.metric_values.get_error_bound(portable_key, baseline.schema)
    estimate = Estimate(value, interval, "the difference from the baseline has none", error_bound)
    return _check_limit(gate, estimate, gate.compute_limit(baseline_value), request.metric_set)


def _evaluate_slice_gate(
    gate: Gate, results: Results, aggregated: AggregatedData, request: ReportRequest
) -> GateResult:
    """Evaluate the gate in each of its slices, and return the result of the worst one.

    Slices whose true labels leave the metric undefined are skipped, which makes a pass uncertain.
    The gate fails if no slice remains.
    """
    all_slices = measure_gate_slices(gate, aggregated, request.metric_set)
    if not all_slices:
        return _fail_gate(gate, _describe_available_slices(gate, aggregated))
    skipped = [gate_slice for gate_slice in all_slices if gate_slice.is_skipped]
    slices = [gate_slice for gate_slice in all_slices if not gate_slice.is_skipped]
    if not slices:
        return _fail_gate(
            gate, "The true labels leave the metric undefined in every selected slice."
        )
    limits = [gate.number] * len(slices)
    if gate.is_relative:
        slice_values = [gate_slice.value for gate_slice in slices]
        baseline_values = compute_baseline_values(gate, slice_values, results, aggregated, request)
        limits = [gate.compute_limit(baseline_values[value]) for value in slice_values]
    slice_results = [
        (gate_slice, _check_slice(gate, gate_slice, limit, request.metric_set))
        for gate_slice, limit in zip(slices, limits, strict=True)
    ]
    direction = 1 if gate.operator.startswith(">") else -1

    def compute_sort_key(slice_result: tuple[GateSlice, GateResult]) -> tuple[bool, float, bool]:
        """Order failures first, then by the margin to the limit, then named slices first."""
        gate_slice, result = slice_result
        margin = 0.0
        if result.value is not None and result.limit is not None:
            margin = direction * (result.value - result.limit)
        return result.passed, margin, gate_slice.name is None

    slice_results.sort(key=compute_sort_key)
    worst_slice, worst_result = slice_results[0]
    condition = f"has a {_WITHHELD_VALUE}" if worst_slice.name is None else f"= {worst_slice.name}"
    clause = worst_result.reason[0].lower() + worst_result.reason[1:]
    reason = f"Where {gate.slice_column} {condition}, {clause}"
    failed = [gate_slice for gate_slice, result in slice_results if not result.passed]
    if len(failed) > 1 or (failed and worst_slice.name is None):
        reason += f" It fails in {len(failed):,} of {len(slices):,} slices: {_list_slices(failed)}."
    if skipped:
        reason += f" It is undefined for {_list_slices(skipped)}."
    if not failed:
        is_uncertain = bool(skipped) or any(result.is_uncertain for _, result in slice_results)
        return replace(worst_result, is_uncertain=is_uncertain, reason=reason)
    is_testable = not gate.is_relative and results.get_interval(gate.key) is not None
    is_uncertain = is_testable and all(
        _may_meet_limit(gate, gate_slice, len(slices)) for gate_slice in failed
    )
    if is_uncertain and len(slices) > 1:
        reason += (
            f" No failure is statistically significant, corrected for {len(slices):,} comparisons."
        )
    return replace(worst_result, is_uncertain=is_uncertain, reason=reason)


def _may_meet_limit(gate: Gate, gate_slice: GateSlice, slice_count: int) -> bool:
    """Return whether a failed slice is within sampling error of the gate's constant limit.

    The distance from the value to the interval's bound is scaled by z(α / 2m) / z(α / 2), which
    approximates the Bonferroni interval for m = `slice_count`. In a slice that is too small for
    an interval, a value in [0, 1] is treated as a binomial proportion.
    """
    estimate = gate_slice.estimate
    if estimate.interval is None:
        if not 0 <= estimate.value <= 1:
            return False
        alpha = ALPHA / slice_count
        low, high = compute_clopper_pearson(estimate.value, gate_slice.sample_size, alpha)
        return bool(low < gate.number < high)
    scale = NormalDist().inv_cdf(1 - ALPHA / 2 / slice_count) / Z_CRITICAL
    low, high = (estimate.value + scale * (bound - estimate.value) for bound in estimate.interval)
    return low < gate.number < high


def _check_slice(
    gate: Gate, gate_slice: GateSlice, limit: float, metric_set: MetricSet
) -> GateResult:
    """Compare one slice with `limit`, which is NaN if the baseline has no value for the slice."""
    estimate = gate_slice.estimate
    if math.isnan(estimate.value):
        return _fail_gate(gate, f"it is undefined, because {gate_slice.undefined_reason}.")
    if math.isnan(limit):
        reason = (
            "the baseline has neither this slice's value nor paired rows: log it with "
            "log_predictions=True."
        )
        return _fail_gate(gate, reason, estimate.value)
    if gate.is_relative:
        estimate = estimate._replace(interval=None)  # It is not the interval of the difference.
    return _check_limit(gate, estimate, limit, metric_set)


def _list_slices(slices: list[GateSlice]) -> str:
    """Name the first three of `slices` that may be named, and count the others."""
    names = [formatting.format_quoted(entry.name) for entry in slices if entry.name is not None]
    phrases = [formatting.join_items(names, 3)] if names else []
    if withheld_count := len(slices) - len(names):
        phrases.append(formatting.format_quantity(withheld_count, _WITHHELD_VALUE))
    return ", and ".join(phrases)


def _describe_available_slices(gate: Gate, aggregated: AggregatedData) -> str:
    """Return the failure reason of a gate whose value does not occur in its column."""
    binning = aggregated.binnings[gate.slice_column or ""]
    values = select_slice_statistics(replace(gate, slice_value=None), aggregated)
    names = formatting.join_reprs(sorted(map(get_slice_name, filter(binning.may_name, values))))
    reason = (
        f"No row has {gate.slice_column} = {gate.slice_value}, so the gate cannot be evaluated."
    )
    return f"{reason} The slices include {names}." if names else reason


def _check_limit(gate: Gate, estimate: Estimate, limit: float, metric_set: MetricSet) -> GateResult:
    """Compare the estimate, or the bound of its interval that `gate` names, with `limit`.

    The gate fails if it names a bound and there is no interval, or if the value is within
    `estimate.error_bound` of `limit`.
    """
    value, interval = estimate.value, estimate.interval
    if gate.interval_bound is not None:
        if interval is None:
            reason = f"it has no interval: {estimate.no_interval_reason}."
            return _fail_gate(gate, reason, value, limit)
        value = interval[0] if gate.interval_bound == "low" else interval[1]
    if abs(value - limit) < estimate.error_bound:
        reason = (
            f"it cannot be judged: binned scores leave {formatting.format_number(value)} "
            f"uncertain by {estimate.error_bound:.1e}, which spans the limit. Pass all rows to "
            "evaluate(), or --exact to the command."
        )
        return _fail_gate(gate, reason, value, limit)

    position, digits = "at", 3
    if abs(value - limit) > _compute_tolerance(gate, limit, metric_set):
        position = "above" if value > limit else "below"
        digits = _count_distinguishing_digits(value, limit)
    value_text = formatting.format_number(value, digits)
    reason = f"{value_text} is {position} {formatting.format_number(limit, digits)}"
    interval_name = (
        "the 95% interval (baseline + difference)" if gate.is_relative else "the 95% interval"
    )
    passed = position in _PASSING_POSITIONS[gate.operator]
    is_uncertain = interval is not None and interval[0] < limit < interval[1]
    if gate.interval_bound is not None:
        is_uncertain = is_uncertain and not passed
        bound_name = "lower" if gate.interval_bound == "low" else "upper"
        reason = f"At the {bound_name} bound of {interval_name}, {reason}"
    elif interval is not None and is_uncertain:
        low, high = map(formatting.format_number, interval)
        reason += f", but {interval_name}, {low} to {high}, includes the limit"
    reason = f"{reason[0].upper()}{reason[1:]}."
    return GateResult(gate.text, value, limit, passed, is_uncertain, reason, gate.key)


def _compute_tolerance(gate: Gate, limit: float, metric_set: MetricSet) -> float:
    """Return the largest distance from `limit` that counts as a rounding error.

    It is relative for a metric with no maximum, such as RMSE, whose unit is arbitrary. It is
    absolute for other metrics, and for a limit of 0, which gives no scale.
    """
    if math.isfinite(metric_set.get_definition(gate.key).range[1]):
        return _EQUALITY_TOLERANCE
    return _EQUALITY_TOLERANCE * (max(abs(limit), abs(gate.number)) or 1)


def _count_distinguishing_digits(value: float, limit: float) -> int:
    """Return the smallest number of digits, at least 3, with which the two numbers print apart."""
    for digits in range(3, 18):
        if formatting.format_number(value, digits) != formatting.format_number(limit, digits):
            return digits
    return 3


def _fail_gate(
    gate: Gate, reason: str, value: float | None = None, limit: float | None = None
) -> GateResult:
    """Return the failed result of a gate that cannot be evaluated, with `reason` capitalized."""
    sentence = reason[0].upper() + reason[1:]
    return GateResult(gate.text, value, limit, False, False, sentence, gate.key)
