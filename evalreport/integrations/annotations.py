"""Facts that only the training loop knows, added to a finished report."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from evalreport.api.report import Report, wrap_results
from evalreport.results.verdict import Finding, GateResult


def mark_partial(report: Report, evaluated_count: int, row_count: int | None) -> Report:
    """Return `report` with a leading finding that it covers only `evaluated_count` rows."""
    extent = "" if row_count is None else f" of {row_count:,}"
    finding = Finding(
        "partial_data",
        f"This report covers only part of the data set: {evaluated_count:,}{extent} rows. The "
        "evaluation loop limited, dropped or skipped batches.",
    )
    return _replace_results(report, findings=(finding, *report.findings))


def mark_selected(report: Report, step_count: int, monitor: str, is_same_data: bool) -> Report:
    """Return `report` with a leading finding that its model is the best of `step_count` steps.

    `is_same_data` is whether the metric `monitor` is known to come from the report's rows.
    """
    selection = f"This model was selected as the best of {step_count:,} evaluations by {monitor}"
    consequence = (
        f"{selection}, on these same rows, so its metrics are optimistic"
        if is_same_data
        else f"{selection}. If that is computed on these rows, its metrics are optimistic"
    )
    message = (
        f"{consequence} (selection bias), and the intervals do not correct for it. Evaluate it on "
        "a held-out test set."
    )
    finding = Finding("selection_bias", message, "info")
    return _replace_results(report, findings=(finding, *report.findings))


def add_failed_gates(report: Report, gates: Iterable[str], reason: str) -> Report:
    """Return `report` with each expression in `gates` failed for `reason`."""
    failed = {gate: GateResult(gate, None, None, False, False, reason) for gate in gates}
    if not failed:
        return report
    others = [result for result in report._results.gates if result.gate not in failed]
    return _replace_results(report, gates=(*others, *failed.values()))


def _replace_results(report: Report, **changes: Any) -> Report:
    """Return a copy of `report` in which the fields of its results have these `changes`."""
    return wrap_results(
        replace(report._results, **changes), report._evaluation.record, report._images
    )
