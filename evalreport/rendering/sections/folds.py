"""The variation of the headline metrics over the cross-validation folds."""

from typing import Any

import numpy as np

from evalreport.rendering.table import Cell, Table
from evalreport.results.report import Results


def build_context(results: Results) -> dict[str, Any]:
    """Return the template variables: the table of fold statistics."""
    return {"folds": build_folds_table(results)}


def build_folds_table(results: Results) -> Table:
    """Build the table of each headline metric's mean, standard deviation and range over folds.

    Folds where a metric is undefined are skipped, as is a metric with fewer than two values.
    """
    headers = ["Metric by fold", "Mean", "Standard deviation", "Min", "Max"]
    table = Table("Variation across folds", headers, results.digits)
    for key in results.headline.keys:
        values = results.folds.metrics.get(key, np.empty(0)) if results.folds else np.empty(0)
        if len(defined_values := values[~np.isnan(values)]) > 1:
            name = Cell(results.get_metric_title(key))
            if len(defined_values) < len(values):
                name.footnote_number = table.add_footnote(
                    f"of the {len(defined_values)} folds where it is defined"
                )
            statistics = (
                defined_values.mean(),
                defined_values.std(ddof=1),
                defined_values.min(),
                defined_values.max(),
            )
            table.rows.append([name, *map(table.make_number_cell, statistics)])
    return table
