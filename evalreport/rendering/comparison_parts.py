"""The cells and tables that the leaderboard and the data set comparison have in common."""

import math
from collections.abc import Mapping

from evalreport.rendering.table import Cell, Table
from evalreport.results.report import Results
from evalreport.utils import formatting


def quote_name(name: str) -> str:
    """Return the name of a model or a data set, truncated and in quotes."""
    return formatting.format_quoted(formatting.truncate(name, 40))


def format_metric_name(reference: Results, key: str) -> str:
    """Return the title of the metric `key` as it is written within a sentence."""
    return formatting.to_sentence_case(reference.get_metric_title(key))


def make_name_cell(name: str, annotation: str = "") -> Cell:
    """Return a cell with a name that the user chose."""
    escape = formatting.escape_control_characters
    return Cell(escape(name), escape(annotation))


def make_estimate_cell(
    table: Table, value: float, low: float, high: float, *, signed: bool = False
) -> Cell:
    """Return a cell with `value`, annotated with its interval if that is known and not empty.

    `signed` prefixes positive numbers with a plus sign.
    """
    cell = table.make_number_cell(value, signed=signed)
    if math.isfinite(low + high) and low < high:
        cell.text, cell.annotation = table.format_estimate(value, low, high, signed=signed)
    return cell


def make_metric_cell(table: Table, value: float) -> Cell:
    """Return a cell with the `value` of a metric that is not tested."""
    return table.make_number_cell(value, "undefined, not computed or defined differently here")


def build_other_metrics_table(
    name_header: str,
    values_by_name: Mapping[str, Mapping[str, float]],
    reference: Results,
    tested_key: str,
) -> Table:
    """Build a table with a row for each name, and a column for each metric but `tested_key`.

    It has no rows if there is no such metric.
    """
    keys = [key for key in next(iter(values_by_name.values())) if key != tested_key]
    headers = [name_header, *map(reference.get_metric_title, keys)]
    table = Table("Other metrics", headers, reference.digits)
    for name, values in values_by_name.items() if keys else ():
        cells = (make_metric_cell(table, values[key]) for key in keys)
        table.rows.append([make_name_cell(name), *cells])
    return table
