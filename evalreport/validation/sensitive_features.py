"""Reads the `sensitive_features` option, whose columns follow the rules of slice columns."""

from collections.abc import Mapping
from typing import Any

from evalreport.schema.batch import Batch, ClassPairs, SliceColumn
from evalreport.schema.input_schema import InputSchema
from evalreport.utils import formatting
from evalreport.utils.errors import InputError, mark_argument
from evalreport.validation.identifiers import RowKeys
from evalreport.validation.slices import (
    ColumnSummary,
    RawColumn,
    SliceBinning,
    as_binned_column,
    parse_slice_columns,
    read_slice_column,
)

OPTION = "sensitive_features"


def read_features(features: Any) -> dict[str, RawColumn]:
    """Parse each column of the option's value `features`, which may be None."""
    return {
        name: read_slice_column(column, name, OPTION)
        for name, column in parse_slice_columns(features, OPTION).items()
    }


def validate_task(batch: Batch, schema: InputSchema) -> None:
    """Raise `InputError` unless each row has one of two classes, of which one is positive."""
    argument = mark_argument(OPTION)
    alternative = f"Pass the columns as {mark_argument('slices')} for each group's metrics."
    if not isinstance(batch.outcomes, ClassPairs):
        raise InputError(
            f"{argument} requires binary classification; got "
            f"{mark_argument('task', str(schema.task))}. {alternative}"
        )
    if schema.n_classes > 2:
        raise InputError(
            f"{argument} requires two classes; got {schema.n_classes:,}. Convert the labels to one "
            f"class against the rest for the gaps. {alternative}"
        )
    if schema.pos_label_index is None:
        raise InputError(
            f"{argument} requires a positive class. Set {mark_argument('pos_label')} to one of "
            f"{formatting.join_reprs(schema.labels)}."
        )


def summarize_columns(
    columns: Mapping[str, RawColumn], keys: Mapping[str, RowKeys]
) -> dict[str, ColumnSummary]:
    """Return the summary of each of `columns`, whose rows have the `keys` of `read_row_keys`."""
    return {name: ColumnSummary.from_column(column, keys) for name, column in columns.items()}


def merge_summaries(
    left: Mapping[str, ColumnSummary], right: Mapping[str, ColumnSummary]
) -> dict[str, ColumnSummary]:
    """Return the summaries of the rows of both. `left` may be empty."""
    return {
        name: left[name].merge(summary, name, OPTION) if left else summary
        for name, summary in right.items()
    }


def build_binnings(summaries: Mapping[str, ColumnSummary]) -> dict[str, SliceBinning]:
    """Return the binning of each summarized column."""
    return {name: summary.build_binning() for name, summary in summaries.items()}


def encode_features(
    columns: Mapping[str, RawColumn], binnings: Mapping[str, SliceBinning] | None
) -> dict[str, SliceColumn]:
    """Return the values that the gaps compare: as for a gate on slices, none is pooled.

    `binnings` is None for a stream whose columns are already binned.
    """
    return {
        name: as_binned_column(column, name, OPTION)
        if binnings is None
        else binnings[name].apply_for_gates(column, name)
        for name, column in columns.items()
    }
