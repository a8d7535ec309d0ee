"""The confusion matrix, and the pairs that are confused most."""

from typing import Any

from evalreport.rendering.table import Cell, Table, make_count_cell
from evalreport.results.report import Results
from evalreport.results.task_presentation import get_task_presentation
from evalreport.utils import formatting

_PAIR_COUNT = 6


def build_context(results: Results) -> dict[str, Any]:
    """Return the template variables: the table of most confused pairs."""
    return {"pairs": _build_pairs_table(results)}


def _build_pairs_table(results: Results) -> Table:
    """Build the table of the largest off-diagonal cells, which is empty for a binary task."""
    schema, confusion = results.schema, results.confusion
    presentation = get_task_presentation(schema.task)
    headers = presentation.get_confused_pair_headers()
    table = Table("Most confused pairs", headers, text_columns=(0, 1))
    if schema.is_binary:
        return table
    per_class = results.metric_values.per_class
    pair_count = _PAIR_COUNT if schema.n_classes <= 25 else 2 * _PAIR_COUNT
    for cell_index in confusion.find_largest_errors(pair_count):
        true_class = confusion.truth[cell_index]
        count = confusion.weight_sum[cell_index]
        error_count = presentation.count_reference_errors(per_class["fn"], true_class)
        table.rows.append(
            [
                Cell(schema.class_names[true_class]),
                Cell(schema.class_names[confusion.predicted[cell_index]]),
                make_count_cell(count),
                Cell(formatting.format_percent(count / per_class["support"][true_class])),
                Cell(formatting.format_percent(count / error_count)),
            ]
        )
    return table
