"""Conversion of the arguments of any task to an `InputSchema` and a validated `Batch`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, get_args

import numpy as np
import pandas as pd

from evalreport.schema.batch import Batch, take_rows
from evalreport.schema.input_schema import InputSchema
from evalreport.schema.options import Options, ScoreKind, TaskName
from evalreport.schema.row_columns import (
    COST_COLUMNS,
    MULTI_COLUMN_OPTIONS,
    ROW_COLUMNS_BY_OPTION,
    get_row_columns,
)
from evalreport.schema.task import Task
from evalreport.utils import formatting
from evalreport.utils.errors import SCORES, Y_PRED, InputError, Y, mark_argument
from evalreport.utils.types import Array
from evalreport.validation import arrays, sensitive_features
from evalreport.validation.arrays import EmptyInputError
from evalreport.validation.columns import read_group_keys, read_row_column, validate_nonzero_weight
from evalreport.validation.decision_options import (
    infer_ordinal_labels,
    resolve_decision_options,
    validate_score_column_order,
)
from evalreport.validation.encoder import EncodedRows, ModelOutputs, get_encoder
from evalreport.validation.identifiers import read_row_keys
from evalreport.validation.raw_rows import RawRows
from evalreport.validation.slices import (
    ColumnSummary,
    RawColumn,
    SliceBinning,
    apply_binnings,
    as_binned_column,
    parse_slice_columns,
    read_slice_column,
)
from evalreport.validation.splits import (
    FoldAssignment,
    are_splits,
    assign_folds,
    count_rows,
    materialize_folds,
    select_rows,
)
from evalreport.validation.suggestions import OPTION_SYNONYMS, find_intended_name, format_suggestion


@dataclass(frozen=True)
class RawArguments:
    """The arguments that have one entry per row, before validation."""

    y: Any
    y_pred: Any = None
    scores: Any = None
    slices: Any = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    """The members of `ROW_COLUMNS` that were passed, by option name."""
    examples: Any = None
    gate_columns: frozenset[str] = frozenset()
    """The columns of `slices` that a gate names."""
    spacing: Any = None
    """The `spacing` of this batch of a stream, shape (n_images, n_axes)."""
    sensitive_features: Any = None

    @staticmethod
    def from_options(
        y: Any, y_pred: Any, scores: Any, options: Mapping[str, Any]
    ) -> "RawArguments":
        """Collect `y`, `y_pred`, `scores` and the per-row members of `options`."""
        return RawArguments(
            y,
            y_pred,
            scores,
            options.get("slices"),
            get_row_columns(options),
            options.get("examples"),
            sensitive_features=options.get("sensitive_features"),
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the arguments that are not None, by name."""
        arguments = {
            "y": self.y,
            "y_pred": self.y_pred,
            "scores": self.scores,
            "slices": self.slices,
            "sensitive_features": self.sensitive_features,
            "examples": self.examples,
            "spacing": self.spacing,
        }
        present = {name: value for name, value in arguments.items() if value is not None}
        return {**present, **self.columns}


@dataclass(frozen=True)
class InputPlan:
    """How to read a batch, as determined by an earlier batch or by a schema inference pass."""

    schema: InputSchema
    binnings: dict[str, SliceBinning] | None = None
    """The binning of each slice column, or None if the columns are already binned."""
    sensitive_binnings: dict[str, SliceBinning] | None = None
    """Likewise, of each sensitive feature."""


class PreparedBatch(NamedTuple):
    """A validated batch and the plan that it was read with."""

    plan: InputPlan
    batch: Batch


class PreparedStreamBatch(NamedTuple):
    """A `PreparedBatch` with its labeled rows or pixels before encoding."""

    plan: InputPlan
    batch: Batch
    raw_rows: RawRows | None


def validate_options(options: Options) -> None:
    """Raise `InputError` for an unknown option name, `task` or `score_kind`."""
    for name in options:
        if name not in Options.__annotations__:
            raise InputError(f"There is no option {name!r}.{_suggest_option(name)}")
    for name, choices in (("task", get_args(TaskName)), ("score_kind", get_args(ScoreKind))):
        value = options.get(name)
        if value is not None and (not isinstance(value, str) or value not in choices):
            raise InputError(
                f"{name} must be one of {formatting.join_reprs(choices)}, not {value!r}."
            )


def _suggest_option(name: str) -> str:
    """Return the hint that follows the error for the unknown option `name`, which may be empty."""
    if name.startswith("y_"):
        return " The data goes in y, y_pred and scores."
    logging_options = ("name", "step", "client", "log_predictions", "template_directory")
    match = find_intended_name(name, [*Options.__annotations__, *logging_options], OPTION_SYNONYMS)
    suggestion = format_suggestion(None if match == name else match)
    if match in logging_options:
        suggestion += " It is a parameter of log_evaluation and Report.log."
    return suggestion


def prepare_batch(arguments: RawArguments, options: Options, task: Task) -> PreparedBatch:
    """Validate and encode a complete data set, inferring its schema."""
    prepared = _prepare_batch(arguments, options, None, task, streamed=False)
    return PreparedBatch(prepared.plan, prepared.batch)


def prepare_stream_batch(
    arguments: RawArguments, options: Options, plan: InputPlan | None, task: Task
) -> PreparedStreamBatch:
    """Validate and encode one batch of a stream. `plan` is None if it is not yet known."""
    return _prepare_batch(arguments, options, plan, task, streamed=True)


def _prepare_batch(
    arguments: RawArguments, options: Options, plan: InputPlan | None, task: Task, *, streamed: bool
) -> PreparedStreamBatch:
    """Encode the model's outputs with the encoder of `task`, and attach the optional columns.

    A `plan` of None is inferred. `streamed` is whether more batches may follow.
    """
    if arguments.y_pred is None and arguments.scores is None:
        raise InputError(f"There is nothing to evaluate. Pass {Y_PRED}, {SCORES} or both.")
    if isinstance(labels := options.get("labels"), Iterator):  # It is read more than once.
        options = {**options, "labels": list(labels)}
    if arguments.spacing is not None:
        options = {**options, "spacing": arguments.spacing}
    _validate_pandas_indexes(arguments)
    outputs = ModelOutputs(
        arrays.unwrap_array_like(arguments.y),
        arrays.unwrap_array_like(arguments.y_pred),
        arrays.unwrap_array_like(arguments.scores),
    )
    options = infer_ordinal_labels(outputs.y, options)

    tested_rows = source_rows = None
    if "folds" in arguments.columns:
        folds, tested_rows, source_rows = _resolve_folds(arguments.columns["folds"], outputs.y)
        arguments = replace(arguments, columns={**arguments.columns, "folds": folds})

    schema = plan.schema if plan else None
    encoded = _encode_tested_rows(outputs, tested_rows, options, schema, task, streamed=streamed)
    if arguments.examples is not None:
        from evalreport.validation.examples import check_examples

        check_examples(arguments.examples, encoded.row_count, task.unit_noun)
    if plan is None:
        plan = InputPlan(resolve_decision_options(encoded.schema, options, arguments.columns))
    validate_score_column_order(encoded.batch, plan.schema)
    if source_rows is not None and "groups" not in arguments.columns:
        arguments = replace(arguments, columns={**arguments.columns, "groups": source_rows})
        plan = replace(plan, schema=replace(plan.schema, grouped_by="folds"))
    plan, batch = attach_row_columns(
        arguments, encoded.batch, encoded.row_count, plan, streamed=streamed
    )
    return PreparedStreamBatch(plan, batch, encoded.raw_rows)


def _validate_pandas_indexes(arguments: RawArguments) -> None:
    """Raise if the pandas indexes of the arguments disagree.

    This precedes unwrapping, which gives Polars and Arrow columns an artificial index.
    """
    values = arguments.to_dict()
    nested_columns = {
        f"{option}[{name!r}]": column
        for option in MULTI_COLUMN_OPTIONS
        if isinstance(values.get(option), Mapping)
        for name, column in values[option].items()
    }
    arrays.check_indexes(values | nested_columns)


def _resolve_folds(folds: Any, y: Any) -> FoldAssignment:
    """Return the fold of each row from the `folds` option, which is a column or splits."""
    folds = materialize_folds(folds)
    return assign_folds(folds, count_rows(y, Y)) if are_splits(folds) else FoldAssignment(folds)


def _encode_tested_rows(
    outputs: ModelOutputs,
    tested_rows: Array | None,
    options: Options,
    schema: InputSchema | None,
    task: Task,
    *,
    streamed: bool,
) -> EncodedRows:
    """Encode `outputs` at `tested_rows`, or all rows if None. Other rows may hold NaN."""
    encoder = get_encoder(task)
    if tested_rows is None:
        _validate_not_empty(outputs)
        return encoder.encode(outputs, options, schema, streamed=streamed)
    row_count = count_rows(outputs.y, Y)
    tested_outputs = ModelOutputs(
        select_rows(outputs.y, Y, tested_rows, row_count),
        select_rows(outputs.y_pred, Y_PRED, tested_rows, row_count),
        select_rows(outputs.scores, SCORES, tested_rows, row_count),
    )
    if np.ndim(spacing := options.get("spacing", 1)) == 2:
        selected = select_rows(spacing, mark_argument("spacing"), tested_rows, row_count)
        options = {**options, "spacing": selected}
    try:
        encoded = encoder.encode(tested_outputs, options, schema, streamed=streamed)
    except arrays.RowError as error:
        raise error.map_row_indices(tested_rows) from None
    batch = encoded.batch
    positions = tested_rows if batch.input_indices is None else tested_rows[batch.input_indices]
    return encoded._replace(batch=replace(batch, input_indices=positions), row_count=row_count)


def _validate_not_empty(outputs: ModelOutputs) -> None:
    """Raise if `y` has no rows: a length error if another argument has some.

    If every argument is empty, the error is `EmptyInputError`.
    """
    y = outputs.y
    is_empty = getattr(y, "shape", ())[:1] == (0,) or (isinstance(y, list | tuple) and not y)
    if not is_empty:
        return
    argument = f"{Y_PRED} or {SCORES}"
    present = [value for value in (outputs.y_pred, outputs.scores) if value is not None]
    arrays.check_length(argument, max(len(arrays.as_array(v, argument)) for v in present), 0)
    raise EmptyInputError(f"{Y} has no rows. Pass at least one.")


def attach_row_columns(
    arguments: RawArguments, batch: Batch, row_count: int, plan: InputPlan, *, streamed: bool
) -> PreparedBatch:
    """Validate the optional columns and the slices, and add them to `batch`.

    Each has `row_count` entries. Those of rows that `batch` ignored are dropped. The returned plan
    records the weighting, the grouping and the slice binnings.
    Unless `streamed`, the binnings are computed from this batch, repeated `ids` become groups if
    there are none, and weights that are all zero raise.
    """
    schema = plan.schema
    binnings = plan.binnings

    def select_labeled_rows(column: Any, argument: str) -> Any:
        """Validate the length of `column` and return its entries for the rows of `batch`."""
        length = len(getattr(column, "codes", column))
        arrays.check_length(argument, length, row_count, schema.task.unit_noun)
        return column if batch.input_indices is None else take_rows(column, batch.input_indices)

    columns = {}
    for option, value in arguments.columns.items():
        value = arrays.unwrap_array_like(value)
        if option in COST_COLUMNS.values():
            value = _fill_unused_costs(value, option, batch, row_count, schema)
        declaration = ROW_COLUMNS_BY_OPTION[option]
        # As in a stream, group keys must not depend on the row order, since they select blocks.
        parsed_column = read_row_column(value, declaration, streamed=True)
        columns[declaration.field] = select_labeled_rows(parsed_column, mark_argument(option))
    if "weights" in columns:
        if not streamed:
            validate_nonzero_weight(columns["weights"].max())
        if not schema.is_weighted:
            schema = replace(schema, is_weighted=True)
    if "groups" in columns:
        if not schema.grouped_by:
            schema = replace(schema, grouped_by="groups")
    elif not streamed and "ids" in columns and not pd.Index(columns["ids"]).is_unique:
        columns["groups"] = read_group_keys(columns["ids"], mark_argument("ids"), streamed=False)
        schema = replace(schema, grouped_by="ids")

    raw_slices: dict[str, RawColumn] = {
        name: select_labeled_rows(read_slice_column(column, name), mark_argument("slices", name))
        for name, column in parse_slice_columns(arguments.slices).items()
    }
    raw_features = sensitive_features.read_features(arguments.sensitive_features)
    if raw_features:
        sensitive_features.validate_task(batch, schema)
    raw_features = {
        name: select_labeled_rows(column, mark_argument(sensitive_features.OPTION, name))
        for name, column in raw_features.items()
    }
    sensitive_binnings = plan.sensitive_binnings
    if not streamed:
        key_columns = arguments.columns if raw_slices or raw_features else {}
        row_keys = read_row_keys(key_columns, batch.input_indices, streamed=False)
        binnings = {
            name: ColumnSummary.from_column(column, row_keys).build_binning()
            for name, column in raw_slices.items()
        }
        summaries = sensitive_features.summarize_columns(raw_features, row_keys)
        sensitive_binnings = sensitive_features.build_binnings(summaries)
    features = sensitive_features.encode_features(raw_features, sensitive_binnings)
    gated_names = [name for name in arguments.gate_columns if name in raw_slices]
    if binnings is None:
        slices = {name: as_binned_column(column, name) for name, column in raw_slices.items()}
        gate_slices = {name: slices[name] for name in gated_names}
    else:
        slices = apply_binnings(raw_slices, binnings)
        gate_slices = {
            name: binnings[name].apply_for_gates(raw_slices[name], name) for name in gated_names
        }
    positions = None if streamed else batch.input_indices
    batch = replace(
        batch,
        slices=slices,
        gate_slices=gate_slices,
        sensitive_features=features,
        input_indices=positions,
        **columns,
    )
    return PreparedBatch(InputPlan(schema, binnings, sensitive_binnings), batch)


def _fill_unused_costs(
    costs: Any, option: str, batch: Batch, row_count: int, schema: InputSchema
) -> Array:
    """Return the cost column `option` with 0 for NaN in rows that cannot incur that cost.

    Only a positive row can be a false negative, and only a negative row a false positive.
    """
    argument = mark_argument(option)
    column = arrays.as_column(arrays.as_floats(costs, argument), argument)
    arrays.check_length(argument, len(column), row_count)
    is_positive = batch.class_pairs.truth == schema.positive_class_index
    labeled_rows = slice(None) if batch.input_indices is None else batch.input_indices
    can_incur_cost = np.zeros(row_count, dtype=bool)
    can_incur_cost[labeled_rows] = is_positive if option == COST_COLUMNS["fn"] else ~is_positive
    return np.where(can_incur_cost | ~np.isnan(column), column, 0)
