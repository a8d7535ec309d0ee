"""The schema inference pass of the command and of Spark, which fixes how every batch is read.

It keeps a `RowSample`, which is then validated like a one-shot call, so the same rules apply.
"""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from evalreport.aggregation.id_checksum import hash_ids
from evalreport.aggregation.stream import count_distinct
from evalreport.builder.stream import StreamBuilder, choose_retention
from evalreport.diagnostics.request import ReportRequest
from evalreport.schema.batch import take_rows
from evalreport.schema.input_schema import InputSchema
from evalreport.schema.options import Options
from evalreport.schema.row_columns import COLUMNS_REQUIRING_ALL_ROWS, ROW_COLUMNS_BY_OPTION
from evalreport.tasks import get_task
from evalreport.utils import limits
from evalreport.utils.errors import InputError, mark_argument
from evalreport.utils.types import Array
from evalreport.validation import sensitive_features
from evalreport.validation.arrays import EmptyInputError, RowError, unwrap_array_like
from evalreport.validation.columns import read_row_column
from evalreport.validation.decision_options import resolve_decision_options
from evalreport.validation.encoder import ModelOutputs, get_encoder
from evalreport.validation.identifiers import read_row_keys
from evalreport.validation.prepare import InputPlan, RawArguments, prepare_batch
from evalreport.validation.raw_rows import RawRows, read_rows
from evalreport.validation.row_sample import RowSample
from evalreport.validation.slices import ColumnSummary, parse_slice_columns, read_slice_column


@dataclass(frozen=True)
class InputSummary:
    """A mergeable summary of the input, from which its schema and slice bins are inferred."""

    row_count: int
    """The number of rows that are not ignored."""
    sample: RowSample | None
    """None for a task whose schema needs no inference."""
    slice_summaries: dict[str, ColumnSummary]
    id_hashes: tuple[Array, ...] = ()
    """The hashed ids of each batch, if there are ids and no groups."""
    feature_summaries: dict[str, ColumnSummary] = field(default_factory=dict)
    """Of the sensitive features."""

    @staticmethod
    def from_batch(
        arguments: RawArguments, options: Options, source_indices: Array, *, hashes_ids: bool = True
    ) -> "InputSummary":
        """Summarize one batch, whose rows are at `source_indices` in the input.

        With `hashes_ids=False`, the caller checks the ids for repeats.
        """
        labeled_rows, labeled_indices = _read_labeled_rows(arguments, options)
        columns = {
            name: read_slice_column(column, name)
            for name, column in parse_slice_columns(arguments.slices).items()
        }
        features = sensitive_features.read_features(arguments.sensitive_features)
        id_hashes: tuple[Array, ...] = ()
        if hashes_ids and "ids" in arguments.columns and "groups" not in arguments.columns:
            ids = read_row_column(
                unwrap_array_like(arguments.columns["ids"]),
                ROW_COLUMNS_BY_OPTION["ids"],
                streamed=True,
            )
            id_hashes = (hash_ids(ids if labeled_indices is None else ids[labeled_indices]),)
        if labeled_indices is not None:
            columns = take_rows(columns, labeled_indices)
            features = take_rows(features, labeled_indices)
            source_indices = source_indices[labeled_indices]
        keys = read_row_keys(
            arguments.columns if columns or features else {}, labeled_indices, streamed=True
        )
        slice_summaries = {
            name: ColumnSummary.from_column(column, keys) for name, column in columns.items()
        }
        seed = int(source_indices[0]) if len(source_indices) else 0
        sample = None
        if labeled_rows is not None:
            sample = RowSample.from_rows(labeled_rows, seed, source_indices, includes_extremes=True)
        return InputSummary(
            len(source_indices),
            sample,
            slice_summaries,
            id_hashes,
            sensitive_features.summarize_columns(features, keys),
        )

    def merge(self, other: "InputSummary") -> "InputSummary":
        """Return the summary of the rows of both summaries."""
        if not self.row_count or not other.row_count:
            return self if self.row_count else other
        slice_summaries = {
            name: summary.merge(other.slice_summaries[name], name)
            for name, summary in self.slice_summaries.items()
        }
        return InputSummary(
            self.row_count + other.row_count,
            self.sample and other.sample and self.sample.merge(other.sample),
            slice_summaries,
            self.id_hashes + other.id_hashes,
            sensitive_features.merge_summaries(self.feature_summaries, other.feature_summaries),
        )

    def create_stream_builder(
        self,
        options: Options,
        request: ReportRequest,
        columns: Collection[str],
        *,
        has_repeated_ids: bool = False,
    ) -> StreamBuilder:
        """Return an empty stream that reads batches with `columns` by the inferred schema.

        `has_repeated_ids` is for a caller that checks the ids itself. Raise `InputError` if there
        are no labelled rows, or if all rows are needed and their scores exceed
        `MAX_RETAINED_SCORES`.
        """
        if not self.row_count:
            raise EmptyInputError("There are no labelled rows. Pass at least one.")
        schema = resolve_decision_options(_infer_schema(self.sample, options), options, columns)
        score_count = self.row_count * max(len(schema.scored_classes), 2)
        needs_all_rows = request.needs_rows or not COLUMNS_REQUIRING_ALL_ROWS.isdisjoint(columns)
        if needs_all_rows and score_count > limits.MAX_RETAINED_SCORES:
            raise InputError(
                f"{mark_argument('prevalence')}, {mark_argument('folds')}, a column of "
                "costs and most of "
                f"{mark_argument('metrics')} need all rows in memory, which is allowed up to "
                f"{limits.MAX_RETAINED_SCORES:,} scores. These are {score_count:,}. Omit those "
                f"options, or evaluate a sample."
            )
        plan = InputPlan(
            schema,
            {name: summary.build_binning() for name, summary in self.slice_summaries.items()},
            sensitive_features.build_binnings(self.feature_summaries),
        )
        if self.id_hashes:
            has_repeated_ids = count_distinct(self.id_hashes) < self.row_count
        retention = choose_retention(request)
        retention = replace(
            retention,
            exceeds_limit=score_count > retention.exact_score_limit,
            has_repeated_ids=has_repeated_ids,
        )
        return StreamBuilder(options, retention, plan)


def _read_labeled_rows(
    arguments: RawArguments, options: Options
) -> tuple[RawRows | None, Array | None]:
    """Return the rows to sample, if the schema needs them, and the indices of those not ignored.

    The indices may be None, which selects every row.
    """
    encoder = get_encoder(get_task(options.get("task")))
    outputs = ModelOutputs(arguments.y, arguments.y_pred, arguments.scores)
    if (schema := encoder.build_fixed_schema(options)) is None:
        return read_rows(*outputs, options).drop_ignored(options)
    try:
        return None, encoder.encode(outputs, options, schema, streamed=True).batch.input_indices
    except EmptyInputError:
        return None, np.arange(0)


def _infer_schema(row_sample: RowSample | None, options: Options) -> InputSchema:
    """Return the schema that one call would infer from `row_sample`, or the task's fixed one."""
    task = get_task(options.get("task"))
    if schema := get_encoder(task).build_fixed_schema(options):
        return schema
    assert row_sample is not None
    sample = row_sample.to_columns()
    y, y_pred, scores = sample["y"], sample["y_pred"], sample["scores"]
    if row_sample.score_names is not None:
        scores = pd.DataFrame(scores, columns=row_sample.score_names)
    try:
        plan, _ = prepare_batch(RawArguments(y, y_pred, scores), {**options, "costs": None}, task)
    except RowError as error:
        raise error.map_row_indices(sample["source_indices"]) from None
    return plan.schema
