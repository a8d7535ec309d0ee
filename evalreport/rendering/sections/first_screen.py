"""The verdict, the headline metrics, the findings and the gates."""

from typing import Any

from evalreport.rendering import summary
from evalreport.rendering.provenance import list_baseline_provenance
from evalreport.results.report import Results

_HEADER_FINDING_COUNT = 3
# Longer notes follow the findings, so that the headline metrics stay on the first screen.
_MAX_SHORT_NOTES_LENGTH, _MAX_SHORT_NOTES_LINES = 500, 8


def build_context(results: Results) -> dict[str, Any]:
    """Return the template variables: the facts, headline table, findings and gates."""
    notes, notes_html = results.review.notes or "", ""
    if notes:  # The parser is slow to import.
        from evalreport.rendering.notes import render_notes_html

        notes_html = render_notes_html(notes)
    return {
        "facts": summary.list_facts(results) + list_baseline_provenance(results),
        "notes": notes_html,
        "has_long_notes": len(notes) > _MAX_SHORT_NOTES_LENGTH
        or len(notes.splitlines()) > _MAX_SHORT_NOTES_LINES,
        "operating_point": summary.describe_operating_point(results),
        "headline": summary.build_headline_table(results),
        "constant_predictor": summary.describe_headline_columns(results),
        "first_findings": results.findings[:_HEADER_FINDING_COUNT],
        "more_findings": results.findings[_HEADER_FINDING_COUNT:],
        "gates": summary.build_gates_table(results),
    }
