"""The optional per-row columns, declared once for every entry point."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Number
from typing import Any, Literal


@dataclass(frozen=True)
class RowColumn:
    """The declaration of an optional per-row column."""

    option: str
    """Its name in `Options`, in `Accumulator.update`, in the plug-in and on Spark."""
    field: str
    """Its name in a `Batch`."""
    kind: Literal["weights", "costs", "names", "keys"]
    """How it is parsed. Keys are identifiers that are only compared, and never displayed."""
    flag: str
    """The command-line flag, without the dashes."""
    help: str
    """The help text of `flag`."""
    conventional_names: frozenset[str] = frozenset()
    """The column names that the command detects, in lower case and without punctuation."""


ROW_COLUMNS = (
    RowColumn(
        "sample_weight",
        "weights",
        "weights",
        "weight",
        "Each row's sample weight.",
        frozenset({"sampleweight", "sampleweights"}),  # A plain "weight" may be a feature.
    ),
    RowColumn(
        "ids",
        "ids",
        "names",
        "id",
        "Row ids, which pair rows with the baseline's.",
        frozenset({"id", "ids", "rowid", "sampleid"}),
    ),
    RowColumn(
        "groups", "groups", "keys", "group", "Each row's cluster, such as a patient or user."
    ),
    RowColumn("folds", "folds", "names", "fold", "Each row's cross-validation fold."),
    RowColumn(
        "costs['fp']",
        "fp_costs",
        "costs",
        "fp-cost",
        "The cost of a false positive: a column or a number.",
    ),
    RowColumn(
        "costs['fn']",
        "fn_costs",
        "costs",
        "fn-cost",
        "The cost of a false negative: a column or a number.",
    ),
)
ROW_COLUMNS_BY_OPTION = {column.option: column for column in ROW_COLUMNS}
COST_COLUMNS = {"fp": "costs['fp']", "fn": "costs['fn']"}
COLUMNS_REQUIRING_ALL_ROWS = frozenset({"folds", *COST_COLUMNS.values()})
"""A stream that has one of these keeps its rows."""
MULTI_COLUMN_OPTIONS = ("slices", "sensitive_features")
"""The options that are a frame, or a mapping of columns."""
PER_ROW_OPTIONS = (
    *(name for name in ROW_COLUMNS_BY_OPTION if name not in COST_COLUMNS.values()),
    *MULTI_COLUMN_OPTIONS,
)


def get_row_columns(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the per-row columns in `options`, by option name. A scalar cost is not a column."""
    columns = {name: options.get(name) for name in ROW_COLUMNS_BY_OPTION}
    costs = options.get("costs")
    if isinstance(costs, Mapping):
        columns |= {
            name: costs.get(error_type)
            for error_type, name in COST_COLUMNS.items()
            if not is_number(costs.get(error_type))
        }
    return {name: value for name, value in columns.items() if value is not None}


def is_number(value: object) -> bool:
    """Return whether `value` is a number or a 0-dimensional array."""
    return isinstance(value, Number) or getattr(value, "ndim", None) == 0
