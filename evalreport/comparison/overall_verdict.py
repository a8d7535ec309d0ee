"""Builds the verdict from the gates and the baseline, or else from the constant predictor."""

from evalreport.comparison.constant_verdict import summarize_against_constant_predictor
from evalreport.comparison.verdict import (
    IMPLIED_GATE,
    downgrade_tone,
    get_comparison_outcome,
    summarize_comparison,
)
from evalreport.results.report import Results
from evalreport.results.verdict import GateResult, Verdict
from evalreport.utils import formatting


def build_verdict(results: Results) -> Verdict:
    """Return the report's verdict. A different test set is stated first, as it affects the rest.

    A different test set also downgrades the tone "good" to "unclear".
    """
    verdict = _summarize_checks(results)
    comparison = results.comparison
    if comparison is None or comparison.test_set_difference is None:
        return verdict
    return Verdict(
        downgrade_tone(verdict.tone),
        f"The test sets differ. {verdict.summary}",
        (f"{comparison.test_set_difference}.", *verdict.details),
    )


def _summarize_checks(results: Results) -> Verdict:
    """Combine the gates and the baseline comparison into one verdict.

    With neither, the model is compared with the constant predictor.
    """
    gates, comparison = results.gates, results.comparison
    if not gates and comparison is None:
        return summarize_against_constant_predictor(results)
    baseline_verdict = None if comparison is None else summarize_comparison(results, comparison)
    details = baseline_verdict.details if baseline_verdict else ()
    if baseline_verdict and [gate.gate for gate in gates] == [IMPLIED_GATE]:
        if results.passed or get_comparison_outcome(results) == "worse":
            return baseline_verdict
        return Verdict("bad", "Do not ship: no valid comparison with the baseline", details)
    if not results.passed:
        return _summarize_failed_gates(gates, details)

    clauses_by_count = {1: "the gate passes", 2: "both gates pass"}
    gate_clause = clauses_by_count.get(len(gates), f"all {len(gates)} gates pass")
    tone, summary = "good", gate_clause.capitalize()
    if baseline_verdict:
        tone = baseline_verdict.tone
        conjunction = "and" if tone == "good" else "though"
        summary = f"{baseline_verdict.summary}, {conjunction} {gate_clause}"
    if uncertain := [gate for gate in gates if gate.is_uncertain]:
        details += (f"There is too little data to confirm {_list_gates(uncertain)}.",)
        tone = downgrade_tone(tone)
    return Verdict(tone, summary, details)


def _summarize_failed_gates(gates: tuple[GateResult, ...], details: tuple[str, ...]) -> Verdict:
    """Return the verdict for `gates`, of which at least one failed, followed by `details`."""
    failed = [gate for gate in gates if not gate.passed]
    uncertain = [gate for gate in failed if gate.is_uncertain]
    subject = f"{len(failed)} of {len(gates)} gates" if len(gates) > 1 else "the gate"
    summary = f"Do not ship: {subject} failed"
    detail = f"Failed: {_list_gates(failed)}."
    if passed := [gate for gate in gates if gate.passed]:
        detail += f" Passed: {_list_gates(passed)}."
    if len(uncertain) == len(failed):
        summary += ", but within sampling error"
        detail += " The true value may meet the limit: evaluate on more data to find out."
    elif uncertain:
        detail += f" For {_list_gates(uncertain)}, the failure is within sampling error."
    return Verdict("bad", summary, (detail, *details))


def _list_gates(gates: list[GateResult]) -> str:
    """Name the first two of `gates`, and count the others."""
    return formatting.join_items([formatting.truncate(gate.gate, 60) for gate in gates], 2)
