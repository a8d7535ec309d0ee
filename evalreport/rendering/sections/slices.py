"""Each slice's metrics, worst first."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from evalreport.diagnostics.headline import list_default_keys
from evalreport.rendering.table import Cell, Table, make_count_cell
from evalreport.results.report import Results
from evalreport.results.slices import WeakSlice
from evalreport.utils import formatting

_MAX_SLICE_ROWS = 400
_DEFAULT_COLUMN_COUNT = 2
_MAX_SECONDARY_COLUMNS = 5


def build_context(results: Results) -> dict[str, Any]:
    """Return the template variables: a table per month column, and one of all other slices."""
    # Imported here so that the text report, which uses this module, does not load matplotlib.
    from evalreport.plotting.months import find_month_columns

    tested_metrics = results.slices.tested_metrics if results.slices else ()
    months = find_month_columns(results)
    month_indices = {index for indices in months.values() for index in indices}
    return {
        "slices": _build_slices_table(
            results,
            [index for index in _sort_slices_worst_first(results) if index not in month_indices],
        ),
        "months": {name: _build_slices_table(results, indices) for name, indices in months.items()},
        "slice_count": len(results.slices.values) - len(month_indices) if results.slices else 0,
        "identifiers_note": describe_identifier_columns(results),
        "tested_metrics": formatting.join_items(tested_metrics, 9, "or"),
        "error_bound": _describe_error_bound(results),
    }


def _describe_error_bound(results: Results) -> str:
    """Describe the error that binning the scores can cause in a slice, or return ""."""
    bound_by_key = results.slices.error_bounds if results.slices else {}
    bounds = [
        f"{results.get_metric_title(key)} within {bound_by_key[key]:.1e}"
        for key in results.headline.keys
        if key in bound_by_key
    ]
    max_bound = max(bound_by_key.values(), default=0)
    if not max_bound:
        return ""
    bounds.append(f"every ranking metric within {max_bound:.1e}")
    joined = formatting.join_items(bounds)
    return f"The scores were streamed into bins, which put {joined} of its exact value."


def _sort_slices_worst_first(results: Results) -> list[int]:
    """Return the slice indices by the primary metric, worst first and undefined last."""
    if (slices := results.slices) is None:
        return []
    oriented_values = results.metric_values.catalog.to_higher_is_better(
        results.primary_metric, slices.metrics[results.primary_metric]
    )
    return [int(index) for index in np.argsort(oriented_values, kind="stable")]


def _limit_row_count(indices: list[int], weak_indices: Collection[int]) -> list[int]:
    """Return at most `_MAX_SLICE_ROWS` of `indices` in order, leaving out weak slices last."""
    kept = set(sorted(indices, key=lambda index: index not in weak_indices)[:_MAX_SLICE_ROWS])
    return [index for index in indices if index in kept]


def _select_secondary_keys(results: Results) -> list[str]:
    """Return the task's leading metrics other than the primary one, then the requested ones.

    Only metrics that the slices have are returned, and at most `_MAX_SECONDARY_COLUMNS`.
    """
    available = results.slices.metrics.keys() - {results.primary_metric} if results.slices else ()
    default_keys = list_default_keys(results.metric_values, results.schema)
    leading_keys = [key for key in default_keys if key in available][:_DEFAULT_COLUMN_COUNT]
    requested_keys = [key for key in results.headline.requested_keys if key in available]
    return list(dict.fromkeys([*leading_keys, *requested_keys]))[:_MAX_SECONDARY_COLUMNS]


def _describe_weak_slice(weak_slice: WeakSlice, digits: int) -> str:
    """Return the annotation of a slice that failed a test."""
    value = f"{weak_slice.metric_title} is {formatting.format_number(weak_slice.value, digits)}"
    if weak_slice.expected_value is not None:
        expected = formatting.format_number(weak_slice.expected_value, digits)
        return f"systematic error: {value}, expected {expected}"
    complement = formatting.format_number(weak_slice.complement_value, digits)
    kind = "systematic error" if weak_slice.kind == "systematic" else "high error"
    return f"{kind}: {value}, against {complement} elsewhere"


def _build_slices_table(results: Results, indices: list[int]) -> Table:
    """Build the table of the primary and the secondary metrics for the slices at `indices`.

    It has at most `_MAX_SLICE_ROWS` rows, of which weak slices are omitted last.
    """
    schema, slices = results.schema, results.slices
    primary_key = results.primary_metric
    secondary_keys = _select_secondary_keys(results)
    headers = [
        "Slice",
        f"{schema.task.unit_noun.capitalize()}s",
        results.get_metric_title(primary_key),
        *(results.get_metric_title(key) for key in secondary_keys),
    ]
    table = Table("Slices", headers, results.digits)
    if slices is None:
        return table
    weak_slices = {weak_slice.index: weak_slice for weak_slice in slices.weak}
    indices = _limit_row_count(indices, weak_slices)
    for index in indices:
        name = Cell(slices.format_name(index))
        if weak_slice := weak_slices.get(index):
            name.annotation = _describe_weak_slice(weak_slice, results.digits)
            is_warning = weak_slice.kind == "systematic" or not slices.has_systematic_tests
            name.tone = "bad" if is_warning else ""
        value, *secondary_cells = (
            table.make_number_cell(slices.metrics[key][index], "undefined on this slice")
            for key in (primary_key, *secondary_keys)
        )
        low, high = slices.intervals[:, index]
        if not math.isnan(low):
            value.text, value.annotation = table.format_estimate(
                slices.metrics[primary_key][index], low, high
            )
        elif not value.footnote_number:
            value.footnote_number = table.add_footnote("too little data for a confidence interval")
        table.rows.append(
            [name, make_count_cell(slices.unit_counts[index]), value, *secondary_cells]
        )
    points = np.vstack([slices.metrics[primary_key], slices.intervals]).T
    overall = results.metric_values.get_value(primary_key, schema)
    table.add_plot_column(3, points[indices].tolist(), None if math.isnan(overall) else overall)
    return table


def describe_identifier_columns(results: Results) -> str:
    """Name the slice columns that were withheld as possible identifiers, or return ""."""
    if not results.identifier_columns:
        return ""
    names = formatting.join_items(
        [formatting.format_quoted(name) for name in results.identifier_columns], 10
    )
    return (
        f"Left out of the slices: {names}. Their values have few rows each, or match the groups "
        "or ids. They could identify people, so they are withheld."
    )
