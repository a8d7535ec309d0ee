"""summary.md, ready to paste into a pull request."""

from evalreport.rendering import summary
from evalreport.rendering.environment import escape_markdown
from evalreport.rendering.user_templates import UserTemplates, open_environment
from evalreport.results.report import Results
from evalreport.utils import formatting

_MAX_FINDINGS = 6


def render_markdown(
    results: Results, link: str | None = None, templates: UserTemplates | None = None
) -> str:
    """Render the summary of `results`. `link` is the URL of the full report."""
    if notes := results.review.notes:  # The parser is slow to import.
        from evalreport.rendering.notes import render_notes_markdown

        notes = render_notes_markdown(notes)
    with open_environment(templates, results) as environment:
        return environment.get_template("summary.md.j2").render(
            notes=notes,
            results=results,
            facts=summary.list_facts(results),
            operating_point=summary.describe_operating_point(results),
            headline=summary.build_headline_table(results),
            constant_predictor=summary.describe_headline_columns(results),
            gates=summary.build_gates_table(results),
            findings=results.findings[:_MAX_FINDINGS],
            baseline=summary.describe_baseline(results),
            link=link,
        )


def render_headline(results: Results) -> str:
    """Render the verdict and the first metric as one line, for an MLflow run's description.

    The line includes the number of warnings, if there are any.
    """
    table = summary.build_headline_table(results)
    title, value, interval = (cell.text for cell in table.rows[0][:3])
    metric = f"{title} {value}"
    if interval.strip("–"):
        metric += f" (95% interval {interval})"
    line = escape_markdown(metric, use_entities=True)
    if warning_count := sum(finding.severity == "warning" for finding in results.findings):
        line += f", with {formatting.format_quantity(warning_count, 'warning')}"
    if results.verdict:
        line = f"**{escape_markdown(results.verdict.summary, use_entities=True)}.** {line}"
    return f"{line}."
