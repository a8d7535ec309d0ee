"""The figures of a regression model's errors, and the table of the largest ones."""

from typing import Any

from evalreport.rendering.table import Cell, Table
from evalreport.results.report import Results
from evalreport.utils import formatting


def build_context(results: Results) -> dict[str, Any]:
    """Return the template variables: the percentiles of the error."""
    percentiles = results.residuals.error_percentiles if results.residuals else {}
    return {
        "percentiles": {
            percent: formatting.format_number(value, results.digits, signed=True)
            for percent, value in percentiles.items()
        }
    }


def build_largest_errors_context(results: Results) -> dict[str, Any]:
    """Return the template variables: the table of the largest errors, and their examples."""
    rows = results.residuals.largest_errors if results.residuals else ()
    has_names = any(row.row is not None for row in rows)
    name_headers = ["ID" if results.has_ids else "Row index"] if has_names else []
    table = Table(
        "Largest errors",
        [*name_headers, "True", "Predicted", "Error"],
        results.digits,
        text_columns=(0,) if has_names else (),
    )
    captions = []
    for row in rows:
        name = formatting.truncate(str(row.row), 200)
        truth, predicted = (_format_value(value, results) for value in (row.truth, row.predicted))
        error = table.make_number_cell(row.predicted - row.truth, signed=True)
        table.rows.append(
            [*([Cell(name)] if has_names else []), Cell(truth), Cell(predicted), error]
        )
        short_name = formatting.truncate(name, 40) if results.has_ids else f"#{name}"
        captions.append(f"{short_name} · true {truth} · predicted {predicted}")
    contents = results.examples.largest_errors if results.examples else ()
    return {"largest_errors": table, "cards": list(zip(contents, captions, strict=False))}


def _format_value(value: float, results: Results) -> str:
    """Format a target or a prediction with as many decimals as a typical error has."""
    _, _, decimals = formatting.format_number(results.metric_scale, results.digits).partition(".")
    return f"{value:,.{len(decimals)}f}".replace("-", "−")
