"""The most confident errors."""

from typing import Any

from evalreport.rendering.sections.examples import format_caption
from evalreport.rendering.table import Cell, Table
from evalreport.results.report import Results
from evalreport.utils import formatting


def build_context(results: Results) -> dict[str, Any]:
    """Return the template variables: the confident errors as a table and, if read, as cards."""
    examples = results.examples.confident_errors if results.examples else ()
    return {
        "mistakes": _build_mistakes_table(results),
        "cards": [
            (example.content, format_caption(example, results, with_classes=True))
            for example in examples
        ],
        "has_row_indices": not results.has_ids and _has_row_names(results),
    }


def _has_row_names(results: Results) -> bool:
    """Return whether the errors have an id or a row index, which a stream without ids lacks."""
    return any(mistake.row is not None for mistake in results.mistakes)


def _build_mistakes_table(results: Results) -> Table:
    """Build the table of the misclassified rows with the highest scores."""
    schema = results.schema
    has_row_ids = _has_row_names(results)
    score_header = (
        "Confidence" if schema.score_format and schema.score_format.is_probabilistic else "Score"
    )
    headers = ["True class", "Predicted class", score_header]
    if has_row_ids:
        headers.insert(0, "ID" if results.has_ids else "Row index")
    table = Table("Most confident errors", headers, 4, text_columns=tuple(range(len(headers) - 1)))
    for mistake in results.mistakes:
        class_cells = [
            Cell(schema.class_names[class_index])
            for class_index in (mistake.truth, mistake.predicted)
        ]
        score_text = (
            formatting.format_number(mistake.score, 4)
            if abs(mistake.score) < 1e6
            else f"{mistake.score:.4g}"
        )
        id_cells = [Cell(formatting.truncate(str(mistake.row), 200))] if has_row_ids else []
        table.rows.append([*id_cells, *class_cells, Cell(score_text)])
    return table
