"""The results of the weak spot search, by kind."""

from typing import Any

from evalreport.rendering.table import Cell, Table, make_count_cell
from evalreport.results.report import Results
from evalreport.results.slices import CHANGE_METRIC_KEY, WeakSpot
from evalreport.utils import formatting

_MAX_RULE_LENGTH = 300


def build_context(results: Results) -> dict[str, Any]:
    """Return the template variables: a table for each kind of spot, and the metrics searched."""
    weak_spots = results.weak_spots
    spots = weak_spots.spots if weak_spots else ()
    systematic = [spot for spot in spots if spot.kind == "systematic"]
    degraded = [spot for spot in spots if spot.metric == CHANGE_METRIC_KEY]
    high_error = [spot for spot in spots if spot not in (*systematic, *degraded)]
    titles = weak_spots.metric_titles if weak_spots else ()
    has_expected = any(spot.expected_value is not None for spot in systematic)
    reference_header = "Expected" if has_expected else "Elsewhere"
    return {
        "systematic": _build_table(
            "Systematic errors", ("Observed", reference_header), systematic, results
        ),
        "high_error": _build_table("High error", ("Value", "Elsewhere"), high_error, results),
        "degraded": _build_table("Degradations", ("Change", "Elsewhere"), degraded, results),
        "metric_titles": formatting.join_items(titles, 9, "or"),
    }


def _build_table(
    caption: str, value_headers: tuple[str, str], spots: list[WeakSpot], results: Results
) -> Table:
    """Build the table of each spot's value, beside its expected value or else its complement's."""
    count_header = f"{results.schema.task.unit_noun.capitalize()}s"
    table = Table(caption, ["Rule", count_header, *value_headers], results.digits)
    for spot in spots:
        reference = spot.complement_value if spot.expected_value is None else spot.expected_value
        value_cells = (
            table.make_number_cell(value, signed=spot.metric == CHANGE_METRIC_KEY)
            for value in (spot.value, reference)
        )
        count_cell = make_count_cell(spot.support)
        count_cell.annotation = "of that class" if "_by_class/" in spot.metric else ""
        rule = formatting.escape_control_characters(spot.rule)
        rule_cell = Cell(formatting.truncate(rule, _MAX_RULE_LENGTH), spot.metric_title)
        table.rows.append([rule_cell, count_cell, *value_cells])
    return table
