"""Validation of batches into one stream, shared by `Accumulator`, the command and Spark."""

from __future__ import annotations

from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from evalreport.aggregation.stream import Retention, Stream
from evalreport.builder.batch_buffer import BatchBuffer
from evalreport.builder.pipeline import build_source
from evalreport.builder.source import LazySource
from evalreport.diagnostics.request import ReportRequest
from evalreport.metrics.base import Metric, PerClassMetric
from evalreport.metrics.gate_syntax import get_slice_columns
from evalreport.schema.batch import Batch
from evalreport.schema.options import Options
from evalreport.schema.row_columns import COLUMNS_REQUIRING_ALL_ROWS, MULTI_COLUMN_OPTIONS
from evalreport.tasks import get_task
from evalreport.utils import formatting, limits
from evalreport.utils.errors import InputError, mark_argument
from evalreport.validation import sensitive_features
from evalreport.validation.arrays import EmptyInputError, as_floats, unwrap_array_like
from evalreport.validation.columns import validate_nonzero_weight
from evalreport.validation.identifiers import read_row_keys
from evalreport.validation.prepare import InputPlan, RawArguments, prepare_stream_batch
from evalreport.validation.row_sample import RowSample
from evalreport.validation.slices import ColumnSummary, check_value_count, parse_slice_columns


def choose_retention(request: ReportRequest) -> Retention:
    """Return the retention under which a stream gives `request` the results of one call.

    The limit on exact scores is `GATED_EXACT_SCORES` if `depends_on_rows(request)`, and otherwise
    `MAX_EXACT_SCORES`.
    """
    limit = limits.GATED_EXACT_SCORES if depends_on_rows(request) else limits.MAX_EXACT_SCORES
    return Retention(
        limit, keeps_rows=request.needs_rows, gate_columns=get_slice_columns(request.gates)
    )


def depends_on_rows(request: ReportRequest) -> bool:
    """Return whether a gate or the verdict can change if the rows are reduced to sums and bins.

    That is so if the baseline has rows, or if a gate's metric is not computed from sums of
    predictions.
    """
    return (request.baseline is not None and request.baseline.record is not None) or any(
        _needs_rows(request.metric_set.get_definition(gate.key)) for gate in request.gates
    )


def _needs_rows(metric: Metric | PerClassMetric) -> bool:
    """Return whether the value or the interval of `metric` is exact only with the rows."""
    is_from_sums = isinstance(metric, PerClassMetric) or metric.retained_data == "sums"
    return metric.needs != "predictions" or not is_from_sums


class StreamBuilder:
    """A stream, with the input plan and the argument names that all its batches must share."""

    def __init__(
        self, options: Options, retention: Retention, plan: InputPlan | None = None
    ) -> None:
        """Create an empty stream. A schema inference pass can provide the `plan`.

        Without a plan, scores are probabilities unless `options` say otherwise, and the
        checks that need all rows are deferred to the report.
        """
        self._explicit_options = options
        self._plan = plan
        self._retention = retention
        self._options: Options = {
            **options,
            "score_kind": options.get("score_kind") or "probability",
        }
        self._needs_validation = plan is None
        self._sample: RowSample | None = None
        self._batch_count = 0
        self._ignored_count = 0
        self._spacing_sums: list[float] = []  # By axis, if `spacing` is given by image.
        self._spacing_count = 0
        self._stream: Stream | None = None
        self._buffer: BatchBuffer | None = None
        self._argument_names: tuple[str, ...] = ()
        self._slice_summaries: dict[str, ColumnSummary] = {}  # Only without binnings in the plan.
        self._feature_summaries: dict[str, ColumnSummary] = {}  # Likewise.

    def buffer_small_batch(self, y: Any, y_pred: Any, scores: Any) -> bool:
        """Buffer a batch without other columns if it is eligible, and return whether it was.

        It must be certain to be valid, and have the layout of a batch that `update` has validated.
        If False is returned, nothing was added.
        """
        if self._buffer is None or not self._buffer.append_if_valid(y, y_pred, scores):
            return False
        if self._buffer.is_full:
            self._flush_buffer()
        return True

    def _flush_buffer(self) -> None:
        """Add the buffered rows to the stream as one batch."""
        if self._buffer is not None and (arguments := self._buffer.drain()):
            self._add_batch(arguments)

    def update(self, arguments: RawArguments) -> None:
        """Add a batch after the buffered ones, and start buffering batches with its layout.

        Only batches with no arguments other than `y`, `y_pred` and `scores` can be buffered.
        """
        self._flush_buffer()
        self._add_batch(arguments)
        if (
            self._plan is not None
            and self._stream is not None
            and set(self._argument_names) <= {"y", "y_pred", "scores"}
        ):
            self._buffer = (
                BatchBuffer.from_validated_batch(arguments, self._plan.schema) or self._buffer
            )

    def _add_batch(self, arguments: RawArguments) -> None:
        """Validate `arguments` and add their rows. An `InputError` leaves the stream unchanged.

        A batch without labelled rows only increases the count of ignored items.
        """
        column_names = sorted(
            f"{option}[{name!r}]"
            for option in MULTI_COLUMN_OPTIONS
            for name in parse_slice_columns(getattr(arguments, option), option)
        )
        # A frame's columns go by name and an array's by position, so the two cannot be mixed.
        argument_names = [
            f"{name} as a frame" if name == "scores" and hasattr(value, "columns") else name
            for name, value in arguments.to_dict().items()
            if name not in MULTI_COLUMN_OPTIONS
        ]
        argument_names += column_names
        self._check_same_arguments(tuple(argument_names))
        arguments = replace(arguments, gate_columns=self._retention.gate_columns)
        try:
            plan, batch, raw_rows = prepare_stream_batch(
                arguments, self._options, self._plan, get_task(self._options.get("task"))
            )
        except EmptyInputError as error:
            self._ignored_count += error.ignored_count
            return
        summaries, feature_summaries = {}, {}
        if plan.binnings is None and (batch.slices or batch.sensitive_features):
            keys = read_row_keys({"groups": batch.groups, "ids": batch.ids}, streamed=True)
            summaries = {
                name: ColumnSummary.from_column(column, keys)
                for name, column in (batch.slices or {}).items()
            }
            feature_summaries = sensitive_features.summarize_columns(
                batch.sensitive_features or {}, keys
            )
        stream = self._register_input(plan, tuple(argument_names), summaries, feature_summaries)
        stream.add(_copy_scores(batch))
        self._ignored_count += batch.ignored_count
        self._batch_count += 1
        if arguments.spacing is not None:
            spacing = as_floats(unwrap_array_like(arguments.spacing), mark_argument("spacing"))
            self._add_spacing(spacing.sum(axis=0, dtype=np.float64).tolist(), len(spacing))
        if self._needs_validation and raw_rows is not None:
            self._add_sample(
                RowSample.from_rows(raw_rows, self._batch_count, includes_extremes=False)
            )

    def _add_spacing(self, axis_sums: list[float], image_count: int) -> None:
        """Add the sums of `spacing` over `image_count` images to the running totals."""
        pairs = zip_longest(self._spacing_sums, axis_sums, fillvalue=0.0)
        self._spacing_sums = [total + axis_sum for total, axis_sum in pairs]
        self._spacing_count += image_count

    def _add_sample(self, sample: RowSample) -> None:
        """Merge `sample` into the rows that the deferred validation will read."""
        self._sample = sample if self._sample is None else self._sample.merge(sample)

    def merge(self, other: StreamBuilder) -> None:
        """Add the rows of `other`, which must have the same arguments and schema."""
        self._flush_buffer()
        other._flush_buffer()
        if other._stream is None or other._plan is None:
            self._ignored_count += other._ignored_count
            return
        self._check_same_arguments(other._argument_names)
        if self._stream is not None and self._stream.schema != other._stream.schema:
            raise InputError(
                "The accumulators were given different score columns. Give every batch the same "
                "columns."
            )
        stream = self._register_input(
            other._plan, other._argument_names, other._slice_summaries, other._feature_summaries
        )
        stream.merge(other._stream)
        self._add_spacing(other._spacing_sums, other._spacing_count)
        self._ignored_count += other._ignored_count
        if other._sample is not None:
            self._add_sample(other._sample)

    def compress(self) -> None:
        """Flush the buffer and compress the stream, to reduce the size of a pickle."""
        self._flush_buffer()
        if self._stream is not None:
            self._stream.compress()

    def build_source(self, request: ReportRequest) -> LazySource:
        """Aggregate the rows so far, run the deferred validation, and compute the metrics.

        Raise `InputError` if no labelled row was added, or if the weights sum to 0.
        """
        self._flush_buffer()
        if self._stream is None or self._plan is None:
            raise InputError(
                "There is nothing to report: no labelled row was added. Call update() first."
            )
        baseline_record = request.baseline.record if request.baseline else None
        # The row order of a stream is arbitrary, so only ids can pair its rows.
        can_pair = "ids" in self._argument_names and baseline_record is not None
        binnings = self._plan.binnings or {
            name: summary.build_binning() for name, summary in self._slice_summaries.items()
        }
        aggregated = self._stream.aggregate(
            binnings, request.build_ranking_plan(self._plan.schema), keeps_record=can_pair
        )
        validate_nonzero_weight(aggregated.overall.counts.totals.weight_sum)
        aggregated = replace(
            aggregated,
            ignored_count=self._ignored_count,
            sensitive_binnings=self._plan.sensitive_binnings
            or sensitive_features.build_binnings(self._feature_summaries),
        )
        if self._spacing_count:  # The plan's schema has the mean of the first batch only.
            mean_spacing = tuple(total / self._spacing_count for total in self._spacing_sums)
            schema = replace(aggregated.schema, mean_spacing=mean_spacing)
            aggregated = replace(aggregated, schema=schema)
        task = aggregated.schema.task
        if self._sample and (reason := self._sample.validate(self._explicit_options, task)):
            aggregated = aggregated.drop_scores(reason)
        return build_source(aggregated, request)

    def _check_same_arguments(self, argument_names: tuple[str, ...]) -> None:
        """Raise `InputError` if earlier batches had other `argument_names`."""
        if self._stream is not None and argument_names != self._argument_names:
            raise InputError(
                f"Earlier batches had {formatting.join_items(self._argument_names, 9)}, but "
                "this has "
                f"{formatting.join_items(argument_names, 9)}. Give every batch the same arguments."
            )

    def _register_input(
        self,
        plan: InputPlan,
        argument_names: tuple[str, ...],
        summaries: dict[str, ColumnSummary],
        feature_summaries: dict[str, ColumnSummary],
    ) -> Stream:
        """Merge the columns' summaries, and return the stream, which the first call creates.

        A slice column with too many values raises `InputError` before any state changes.
        """
        merged = {
            name: self._slice_summaries[name].merge(summary, name)
            if name in self._slice_summaries
            else summary
            for name, summary in summaries.items()
        }
        for name, summary in merged.items():
            argument = f"{mark_argument('slices', name)} of a stream"
            check_value_count(summary.value_count, argument, limits.MAX_STREAMED_SLICE_VALUES)
        self._feature_summaries = sensitive_features.merge_summaries(
            self._feature_summaries, feature_summaries
        )
        self._slice_summaries = merged
        if self._stream is None:
            self._plan = plan
            self._argument_names = argument_names
            needs_all_rows = not COLUMNS_REQUIRING_ALL_ROWS.isdisjoint(argument_names)
            keeps_rows = self._retention.keeps_rows or needs_all_rows
            retention = replace(self._retention, keeps_rows=keeps_rows)
            self._stream = Stream(plan.schema, "ids" in argument_names, retention)
        return self._stream


def _copy_scores(batch: Batch) -> Batch:
    """Return `batch` with a copy of its scores, which can alias the caller's memory."""
    if batch.scores is None:
        return batch
    return replace(batch, scores=replace(batch.scores, values=np.array(batch.scores.values)))
