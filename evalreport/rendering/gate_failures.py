"""The failed gates as plain text, for an assertion's message."""

from evalreport.results.report import Results
from evalreport.utils import formatting


def render_gate_failures(results: Results) -> str:
    """Return a summary line, and a line for each failed gate with its value and limit."""
    lines = [
        f"- {gate.gate}: value {_format_number(gate.value)}, limit {_format_number(gate.limit)}. "
        f"{gate.reason}"
        for gate in results.gates
        if not gate.passed
    ]
    summary = f"{len(lines)} of {formatting.format_quantity(len(results.gates), 'gate')} failed:"
    return "\n".join([summary, *map(formatting.escape_control_characters, lines)])


def _format_number(value: float | None) -> str:
    """Format `value` with six significant digits, or as "undefined" if it is None."""
    return "undefined" if value is None else f"{value:.6g}"
