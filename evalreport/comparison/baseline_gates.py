"""The rules that a baseline adds to the gates: the same test set, and the implied gate."""

from collections.abc import Sequence
from dataclasses import replace

from evalreport.comparison.verdict import (
    IMPLIED_GATE,
    get_comparison_outcome,
    get_deciding_keys,
    get_metric_change,
)
from evalreport.diagnostics.request import ReportRequest
from evalreport.results.report import Results
from evalreport.results.verdict import GateResult


def apply_baseline_rules(
    gate_results: Sequence[GateResult], results: Results, request: ReportRequest
) -> tuple[GateResult, ...]:
    """Fail the relative gates if the test sets differ, or add the implied gate if there is none.

    Without a comparison, `gate_results` is returned unchanged.

    Parameters
    ----------
    gate_results : sequence of GateResult
        One for each of `request.gates`, in that order.
    results : Results
        With its comparison, if there is a baseline.
    request : ReportRequest
        The gates, and whether they require the same test set.
    """
    if results.comparison is None:
        return tuple(gate_results)
    difference = results.comparison.test_set_difference if request.require_same_test_set else None
    if not gate_results:
        return (check_implied_gate(results, difference),)
    return tuple(
        _fail_for_test_set(result, difference) if difference and gate.is_relative else result
        for gate, result in zip(request.gates, gate_results, strict=True)
    )


def check_implied_gate(results: Results, test_set_difference: str | None) -> GateResult:
    """Return the result of the gate that a baseline implies where `require` is empty.

    Its value and limit are the candidate's and the baseline's value of the metric that decides
    the verdict. It fails if `test_set_difference` is not None, if the verdict is "worse", or if
    no such metric can be compared.
    """
    key = get_deciding_keys(results)[0]
    verdict = get_comparison_outcome(results)
    if change := get_metric_change(key, results):
        passed = verdict != "worse"
        reason = f'The verdict is "{verdict}".'
        result = GateResult(IMPLIED_GATE, change.value, change.baseline, passed, False, reason, key)
    else:
        reason = f"{results.get_metric_title(key)} decides the verdict, and cannot be compared."
        result = GateResult(IMPLIED_GATE, None, None, False, False, reason, key)
    return _fail_for_test_set(result, test_set_difference) if test_set_difference else result


def _fail_for_test_set(result: GateResult, difference: str) -> GateResult:
    """Return `result` as failed, with the test set `difference` as its first reason."""
    reason = (
        f"The test sets differ: {difference}. If that is intended, set "
        "require_same_test_set=False (--no-require-same-test-set)."
    )
    if not result.passed:
        reason += f" The gate also fails on the measured values. {result.reason}"
    return replace(result, passed=False, is_uncertain=False, reason=reason)
