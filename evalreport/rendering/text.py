"""The report as plain text, for a terminal."""

import textwrap

from evalreport.rendering import summary
from evalreport.rendering.class_table import build_class_table, sort_classes_worst_first
from evalreport.rendering.sections import folds, method, slices
from evalreport.rendering.table import Cell, Table
from evalreport.results.report import Results
from evalreport.utils import formatting

_MAX_CLASS_ROWS = 50
# With more classes than that, only this many of the worst are listed.
_WORST_CLASS_COUNT = 20


def render_text(results: Results) -> str:
    """Render the verdict, headline metrics, class table, gates and findings as plain text.

    With more than `_MAX_CLASS_ROWS` classes, only the worst `_WORST_CLASS_COUNT` are listed.
    """
    class_count = results.schema.n_classes
    class_indices = (
        list(range(class_count))
        if class_count <= _MAX_CLASS_ROWS
        else sort_classes_worst_first(results)[:_WORST_CLASS_COUNT]
    )
    paragraphs = [
        wrap_text(", ".join([*filter(None, [results.title]), *summary.list_facts(results)]))
    ]
    if verdict := results.verdict:
        paragraphs.append(wrap_text(" ".join([verdict.summary + ".", *verdict.details])))
    if baseline := summary.describe_baseline(results):
        paragraphs.append(wrap_text(baseline))
    if operating_point := summary.describe_operating_point(results):
        paragraphs.append(wrap_text(operating_point))
    paragraphs.append(render_table(summary.build_headline_table(results)))
    paragraphs.append(wrap_text(summary.describe_headline_columns(results)))
    if (folds_table := folds.build_folds_table(results)).rows:
        paragraphs.append(render_table(folds_table))
    if len(class_indices) < class_count:
        paragraphs.append(f"The worst {len(class_indices)} of {class_count:,}:")
    if class_indices:
        paragraphs.append(render_table(build_class_table(results, class_indices, is_brief=True)))
    if results.gates:
        paragraphs.append(render_table(summary.build_gates_table(results)))
    if results.findings:
        paragraphs.append(
            "\n".join(
                wrap_text(f"{finding.severity.capitalize()}: {finding.message}", "- ")
                for finding in results.findings
            )
        )
    if results.identifier_columns:
        paragraphs.append(wrap_text(slices.describe_identifier_columns(results)))
    score_format = results.schema.score_format
    if score_format is not None and score_format.kind in ("decision", "confidence"):
        paragraphs.append(wrap_text(method.describe_score_format(results)))
    if bound := method.describe_error_bound(results):
        paragraphs.append(wrap_text(bound))
    return "\n\n".join(paragraphs)


def wrap_text(text: str, bullet: str = "") -> str:
    """Escape control characters and wrap to 100 columns, with a hanging indent for `bullet`."""
    return textwrap.fill(
        formatting.escape_control_characters(text),
        100,
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
    )


def _render_cell(cell: Cell) -> str:
    """Join the text, annotation and footnote number of `cell`."""
    footnote = f"[{cell.footnote_number}]" if cell.footnote_number else ""
    parts = formatting.escape_control_characters(cell.text), cell.annotation, footnote
    return " ".join(filter(None, parts))


def render_table(table: Table) -> str:
    """Render `table` in aligned columns, followed by its footnotes."""
    table = table.drop_plot_column()
    rows = [
        table.headers,
        *([_render_cell(cell) for cell in row] for row in (*table.rows, *table.footer_rows)),
    ]
    widths = [
        min(max(map(formatting.get_display_width, column)), 60)
        for column in zip(*rows, strict=True)
    ]
    lines = []
    for row in rows:
        paddings = [
            " " * (width - formatting.get_display_width(cell))
            for cell, width in zip(row, widths, strict=True)
        ]
        cells = (
            cell + padding if index in table.text_columns else padding + cell
            for index, (cell, padding) in enumerate(zip(row, paddings, strict=True))
        )
        lines.append("  ".join(cells).rstrip())
    if table.footer_rows:
        lines.insert(-len(table.footer_rows), "")
    return "\n".join(
        [*lines, *(wrap_text(note, f"[{number}] ") for note, number in table.footnotes.items())]
    )
