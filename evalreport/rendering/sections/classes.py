"""The class table, and the metrics that no other table shows."""

from typing import Any

from evalreport.metrics.catalog import split_class_key
from evalreport.rendering.class_table import (
    MAX_CLASS_ROWS,
    build_class_table,
    get_class_sort_key,
    get_column_header,
    sort_classes_worst_first,
)
from evalreport.rendering.summary import make_estimate_cells
from evalreport.rendering.table import Cell, Table
from evalreport.results.report import Results


def build_context(results: Results) -> dict[str, Any]:
    """Return the template variables: the class table and the table of other metrics."""
    sort_key = get_class_sort_key(results)
    return {
        "sort_header": sort_key and get_column_header(results, sort_key),
        "classes": build_class_table(results, sort_classes_worst_first(results)[:MAX_CLASS_ROWS]),
        "other_metrics": _build_other_metrics_table(results),
    }


def _build_other_metrics_table(results: Results) -> Table:
    """Build the table of the metrics that are in neither the headline nor the class table."""
    table = Table("Other metrics", ["Metric", "Value", "95% interval"], results.digits)
    for key in results.metric_values.values:
        description = results.metric_values.catalog.metrics[key]
        is_overall = description.average is None and not split_class_key(key)[1]
        if is_overall and key not in results.headline.keys:
            cells = make_estimate_cells(results, table, key)
            table.rows.append([Cell(results.get_metric_title(key)), *cells])
    return table
