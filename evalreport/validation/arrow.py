"""Convert the columns of an Arrow table to evaluation arguments, for files and Spark."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evalreport.utils.errors import SCORES, InputError, mark_argument, mark_choice
from evalreport.utils.types import Array
from evalreport.validation.arrays import reject_rows, unwrap_array_like
from evalreport.validation.prepare import RawArguments


@dataclass(frozen=True)
class ColumnRoles:
    """The names of the columns that supply each argument."""

    label: str
    prediction: str | None = None
    scores: tuple[str, ...] = ()
    columns: dict[str, str] = field(default_factory=dict)
    """The column name for each option of `ROW_COLUMNS` that is read from the table."""
    slices: tuple[str, ...] = ()
    count: str | None = None
    example: str | None = None
    sensitive_features: tuple[str, ...] = ()

    @property
    def category_columns(self) -> tuple[str, ...]:
        """The columns of both `slices` and `sensitive_features`, which are parsed alike."""
        return (*self.slices, *self.sensitive_features)

    def list_column_names(self) -> list[str]:
        """Return the distinct names of all columns that have a role."""
        names = [
            self.label,
            self.prediction,
            *self.scores,
            *self.columns.values(),
            *self.category_columns,
            self.count,
            self.example,
        ]
        return [name for name in dict.fromkeys(names) if name is not None]


def is_list_type(data_type: pa.DataType) -> bool:
    """Return whether `data_type` is one of Arrow's list types."""
    return bool(
        pa.types.is_list(data_type)
        or pa.types.is_large_list(data_type)
        or pa.types.is_fixed_size_list(data_type)
    )


def extract_arguments(table: pa.Table, roles: ColumnRoles) -> RawArguments:
    """Return the columns of `table` as the arguments that `roles` assigns them to."""

    def convert_column(name: str | None, argument: str) -> Any:
        """Return the column `name` as a series or a matrix, or None if `name` is None."""
        if name is None:
            return None
        if is_list_type(table[name].type):
            return _convert_list_column(table[name], mark_argument(argument))
        return unwrap_array_like(table[name])

    scores: Any = None
    if len(roles.scores) == 1 and is_list_type(table[roles.scores[0]].type):
        scores = _convert_list_column(table[roles.scores[0]], SCORES)
    elif roles.scores:
        scores = pd.DataFrame({name: table[name].to_numpy() for name in roles.scores})
    return RawArguments(
        convert_column(roles.label, "y"),
        convert_column(roles.prediction, "y_pred"),
        scores,
        {name: convert_column(name, "slices") for name in roles.slices},
        {option: convert_column(name, option) for option, name in roles.columns.items()},
        None if roles.example is None else table[roles.example],
        sensitive_features={
            name: convert_column(name, "sensitive_features") for name in roles.sensitive_features
        },
    )


def _convert_list_column(lists: pa.ChunkedArray, argument: str) -> Array:
    """Convert a column of equally long lists to an array of shape (n_rows, list_length)."""
    if pa.types.is_string(lists.type.value_type):
        raise InputError(
            f"{argument} holds lists of strings. If they are the tags of sentences, pass "
            f"{mark_choice('task', 'token_classification')}."
        )
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    width = int(lengths.max(initial=0))
    fix = "Give every row a value for each class."
    reject_rows(lengths == 0, argument, "is missing", fix)
    reject_rows(lengths != width, argument, f"has fewer than {width} values", fix)
    return np.asarray(pc.list_flatten(lists).to_numpy()).reshape(len(lengths), width)
