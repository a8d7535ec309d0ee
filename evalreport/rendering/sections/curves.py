"""The ROC and precision-recall curves, the suggested thresholds and the slider."""

from typing import Any

from evalreport.diagnostics.thresholds import build_operating_point_table, describe_score
from evalreport.metrics.values import COUNT_COLUMNS
from evalreport.rendering.sections.method import describe_error_bound
from evalreport.rendering.table import Cell, Table
from evalreport.results.report import Results
from evalreport.utils import formatting

_HEADER_BY_KEY = {
    "f1": "F1",
    "tp": "TP",
    "fp": "FP",
    "fn": "FN",
    "tn": "TN",
    "flagged": "Selection rate",
}
_TABLE_KEYS = ("threshold", "cost", "precision", "recall", "f1", "flagged", "tp", "fp", "fn")
_SLIDER_KEYS = ("threshold", "tp", "fp", "fn", "tn", "precision", "recall", "cost")


def build_context(results: Results) -> dict[str, Any]:
    """Return the template variables: the table of suggested thresholds and the slider's data."""
    thresholds = results.thresholds
    table = Table("Decision thresholds", [], results.digits)
    slider = None
    if thresholds is not None:
        values = build_operating_point_table(
            thresholds, results.metric_values.per_class["support"], results.schema
        )
        table_keys = [key for key in _TABLE_KEYS if key in values]
        slider_keys = [key for key in _SLIDER_KEYS if key in values]
        slider_columns = [
            [_format_value(key, value, results) for value in values[key].tolist()]
            for key in slider_keys
        ]
        table.headers = ["Objective", *map(_get_header, table_keys)]
        for objective, index in thresholds.index_by_objective.items():
            cells = (
                Cell(_format_value(key, values[key][index].item(), results)) for key in table_keys
            )
            table.rows.append([Cell(objective), *cells])
        # The values are formatted here, so that the script only displays them.
        slider = {
            "headers": list(map(_get_header, slider_keys)),
            "thresholds": list(zip(*slider_columns, strict=True)),
            "initial_index": thresholds.initial_index,
        }
    return {
        "thresholds": table,
        "slider": slider,
        "gains": _build_gains_table(results),
        "is_net_benefit_requested": any(
            key.startswith("net_benefit/") for key in results.headline.requested_keys
        ),
        "score_description": describe_score(results.schema) if thresholds else "",
        "error_bound": describe_error_bound(results),
    }


def _build_gains_table(results: Results) -> Table:
    """Build the table of the positives and the lift in each decile of the scores."""
    headers = ["Decile", "Positives", "Lift", "Cumulative lift", "Cumulative recall"]
    table = Table("Gains by decile", headers, 2)
    if results.gains is not None:
        columns = results.gains.tabulate()
        for index, positives in enumerate(columns["positives"].tolist()):
            cells = (
                table.make_number_cell(columns[key][index])
                for key in ("lift", "cumulative_lift", "cumulative_recall")
            )
            table.rows.append(
                [Cell(str(index + 1)), Cell(formatting.format_count(positives)), *cells]
            )
    return table


def _get_header(key: str) -> str:
    """Return the header of the operating point column `key`."""
    return _HEADER_BY_KEY.get(key, key.capitalize())


def _format_value(key: str, value: float, results: Results) -> str:
    """Format a `value` of the operating point column `key`."""
    if key == "threshold":
        # Every digit is kept, so that the value can be pasted into `threshold=`.
        return repr(float(value)).removesuffix(".0")
    if key == "flagged":
        return formatting.format_percent(value)
    return (
        formatting.format_count(value)
        if key in COUNT_COLUMNS
        else formatting.format_number(value, results.digits)
    )
