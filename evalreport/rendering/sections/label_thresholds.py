"""The threshold with the best F1 for each label."""

from typing import Any

import numpy as np

from evalreport.rendering.class_table import MAX_CLASS_ROWS
from evalreport.rendering.table import Cell, Table
from evalreport.results.report import Results
from evalreport.utils import formatting


def build_context(results: Results) -> dict[str, Any]:
    """Return the template variable: the table of thresholds, by descending gain in F1."""
    headers = ["Label", "Threshold used", "F1", "Best threshold", "Best F1"]
    table = Table("Thresholds by label", headers, results.digits)
    best, schema = results.label_thresholds, results.schema
    if best is not None:
        f1 = results.metric_values.per_class["f1"][best.label_indices]
        best_f1 = best.compute_rates()["f1"]
        for index in np.argsort(f1 - best_f1, kind="stable")[:MAX_CLASS_ROWS]:
            label = best.label_indices[index]
            used = schema.label_thresholds[label] if schema.label_thresholds else schema.threshold
            table.rows.append(
                [
                    Cell(formatting.truncate(schema.class_names[label], 200)),
                    Cell("y_pred" if used is None else f"{used:.4g}"),
                    table.make_number_cell(f1[index]),
                    Cell(f"{best.thresholds[index]:.4g}"),
                    table.make_number_cell(best_f1[index]),
                ]
            )
    return {"label_thresholds": table}
