"""Options with one entry per row of the validation set, and their alignment with the outputs."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from evalreport.metrics.catalog import GAP_FAMILIES
from evalreport.schema.row_columns import (
    COST_COLUMNS,
    MULTI_COLUMN_OPTIONS,
    PER_ROW_OPTIONS,
    get_row_columns,
)
from evalreport.utils.types import Array
from evalreport.validation.arrays import unwrap_array_like
from evalreport.validation.examples import get_item
from evalreport.validation.slices import parse_slice_columns


def list_row_options(options: Mapping[str, Any]) -> list[str]:
    """Return the names of the `options` that have one entry per row."""
    names = [name for name in (*PER_ROW_OPTIONS, "examples") if options.get(name) is not None]
    has_cost_column = get_row_columns(options).keys() & COST_COLUMNS.values()
    return [*names, "costs"] if has_cost_column else names


def drop_row_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return `options` without the per-row ones, and without the metrics that need them."""
    dropped = list_row_options(options)
    remaining = {name: value for name, value in options.items() if name not in dropped}
    if "costs" in dropped or "sensitive_features" in dropped:
        if requires_row_option(remaining.get("primary_metric"), dropped):
            del remaining["primary_metric"]
        metrics = remaining.get("metrics") or ()
        metrics = [metrics] if isinstance(metrics, str) else metrics
        remaining["metrics"] = [
            metric for metric in metrics if not requires_row_option(metric, dropped)
        ]
    return remaining


def requires_row_option(metric: Any, option_names: Collection[str]) -> bool:
    """Return whether `metric`, a key or a `Metric`, is computed from one of `option_names`.

    Only the "cost" key and fairness gap keys can be. A `Metric` object always gives False.
    """
    if not isinstance(metric, str):
        return False
    if metric.partition("/")[0] in GAP_FAMILIES:
        return "sensitive_features" in option_names
    return metric == "cost" and "costs" in option_names


def align_row_options(
    options: Mapping[str, Any], row_indices: Array, row_count: int | None
) -> dict[str, Any]:
    """Return `options` with each per-row option indexed by `row_indices`.

    Parameters
    ----------
    options : mapping
        A column that does not have one entry per data set row, such as one per token, is
        returned unchanged, and `evaluate` validates its length.
    row_indices : ndarray
        The sorted data set index of each output row.
    row_count : int or None
        The size of the data set, if known.
    """
    aligned = dict(options)
    if np.array_equal(row_indices, np.arange(row_count or len(row_indices))):
        return aligned

    def has_entry_per_row(column: Any) -> bool:
        """Return whether the length of `column` can be that of the data set."""
        if not hasattr(column, "__len__") or getattr(column, "ndim", 1) == 0:
            return False
        if row_count is not None:
            return len(column) == row_count
        return len(column) != len(row_indices) and len(column) > row_indices.max(initial=0)

    def select_rows(column: Any) -> Any:
        """Return `column` at `row_indices`, or unchanged if it has no entry per row."""
        if not has_entry_per_row(column):
            return column
        column = unwrap_array_like(column)
        if isinstance(column, np.ndarray):
            return column[row_indices]
        column = column if isinstance(column, pd.DataFrame) else pd.Series(column)
        return column.take(row_indices).reset_index(drop=True)

    for name in list_row_options(options):
        value = options[name]
        if name == "examples":
            is_row_function = callable(value) and bool((np.diff(row_indices) > 0).all())
            if is_row_function or has_entry_per_row(value):
                aligned[name] = lambda index: get_item(options["examples"], int(row_indices[index]))
        elif name in (*MULTI_COLUMN_OPTIONS, "costs"):
            columns = value if name == "costs" else parse_slice_columns(value, name)
            aligned[name] = {key: select_rows(column) for key, column in columns.items()}
        else:
            aligned[name] = select_rows(value)
    return aligned
